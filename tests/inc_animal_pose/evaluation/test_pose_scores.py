from dataclasses import replace
from itertools import permutations

import mmfauna_runtime.openmmlab  # noqa: F401

import numpy as np
import pytest
from mmpose.evaluation.functional import keypoint_pck_accuracy

from inc_animal_pose.evaluation.comparison import (
    MATCH_DISTANCE,
    change_interval,
    match_poses,
    mean_change_interval,
)
from inc_animal_pose.evaluation.scores import Extra, ScoredAnimal, oks_ap, score
from mmfauna_data.labels import Animal, Skeleton


def animal(errors, labelled=None, species="cat", box=(0, 0, 100, 40), key="", scale=1.0):
    count = len(errors)
    truth = np.full((count, 2), 20.0)
    guess = truth + np.outer(errors, [0.6, 0.8])
    flags = np.ones(count, bool) if labelled is None else np.array(labelled, bool)
    skeleton = Skeleton(tuple("abcdefghij"[:count]))
    box = np.float32(box)
    return ScoredAnimal(key, species, guess, np.ones(count), truth, flags, box, skeleton, scale)


def test_pck_pools_labelled_points_and_errors_are_in_the_pictures_pixels():
    cow = animal([9, 0, 0], [1, 0, 0], "cow", (0, 0, 9, 200), scale=0.5)
    scores = score([animal([4.9, 5.1, 0], [1, 1, 0]), cow])
    assert scores.pck == pytest.approx(200 / 3)
    assert (scores.per_keypoint, scores.per_species) == (
        {"a": 100, "b": 0},
        {"cat": 50, "cow": 100},
    )
    assert (scores.error_px, scores.median_error_px) == pytest.approx((28 / 3, 5.1))
    assert scores.error_px_per_keypoint == pytest.approx({"a": 11.45, "b": 5.1})


def test_pck_is_mmposes():
    rng = np.random.default_rng(0)
    animals = [animal(rng.uniform(0, 10, 5), rng.random(5) < 0.8) for _ in range(40)]
    arrays = [
        np.array([getattr(a, n) for a in animals]) for n in ("predicted", "keypoints", "labelled")
    ]
    shares, _, _ = keypoint_pck_accuracy(*arrays, 0.05, np.full((40, 2), 100.0))
    assert list(score(animals).per_keypoint.values()) == pytest.approx(100 * shares)


def test_a_missed_animal_is_wrong_and_an_extra_one_costs_ap():
    found = replace(animal([1, 1]), scores=np.full(2, 0.5))
    scores = score([found, animal([np.nan, np.nan])], [Extra("cat", 0.9)])
    assert (scores.pck, scores.error_px) == pytest.approx((50, 1))
    assert [scores.found, scores.missed, scores.extra] == [{"cat": 1}] * 3
    assert scores.ap == pytest.approx(25, abs=0.5)


def test_ap_is_the_share_of_thresholds_that_the_oks_passes():
    error = np.sqrt(-np.log(0.77) * 2 * 4000 * 0.2**2)  # An OKS of 0.77 passes 0.5 to 0.75.
    assert oks_ap([animal([error])], np.array([0.1])) == pytest.approx(60)


@pytest.mark.parametrize("seed", range(20))
def test_matching_is_the_best_of_all_pairings(seed):
    rng = np.random.default_rng(seed)
    shape = np.array([[0.0, 0], [30, 0], [15, 10]])
    animals = [Animal.from_points(None, "a", shape + rng.uniform(0, 50, 2)) for _ in range(3)]
    poses = shape + rng.uniform(0, 50, (rng.integers(5), 1, 2))

    def cost(row, column):
        if column >= len(poses):
            return MATCH_DISTANCE
        distance = np.linalg.norm(poses[column] - animals[row].keypoints, axis=1).mean()
        return min(distance / 36, MATCH_DISTANCE)

    best = min(sum(map(cost, range(3), order)) for order in permutations(range(7), 3))
    pairs = match_poses(animals, poses)
    assert sum(cost(row, pairs.get(row, 9)) for row in range(3)) == pytest.approx(best)
    assert all(cost(*pair) < MATCH_DISTANCE for pair in pairs.items())


@pytest.mark.parametrize("pictures", [2, 5, 17])
def test_chance_is_seldom_called_worse_and_a_real_loss_is(pictures):
    rng = np.random.default_rng(0)

    def model(share):
        return [animal(9.0 * (rng.random(10) > share), key=str(n)) for n in range(pictures)]

    by_chance = [change_interval(model(0.8), model(0.8))[1] < 0 for _ in range(200)]
    assert np.mean(by_chance) <= 0.05
    assert change_interval(model(1.0), model(0.0))[1] < 0


def test_animals_of_one_picture_are_not_independent():
    assert change_interval([animal([0])] * 30, [animal([9])] * 30) is None


@pytest.mark.parametrize("by_seed, by_picture", [(0.1, 0.0), (0.0, 0.2), (0.05, 0.1)])
def test_an_interval_over_seeds_covers_both_kinds_of_luck(by_seed, by_picture):
    rng = np.random.default_rng(0)

    def interval(gain):
        pictures = rng.normal(0, by_picture, 12)

        def model(shares):
            return [animal(9.0 * (rng.random(20) > s), key=str(n)) for n, s in enumerate(shares)]

        seeds = rng.normal(0.5 + gain, by_seed, 3)
        return mean_change_interval([(model([0.5] * 12), model(s + pictures)) for s in seeds])

    assert np.mean([low < 0 < high for low, high in map(interval, [0] * 100)]) >= 0.9
    assert np.mean([low > 0 for low, _ in map(interval, [0.45] * 10)]) >= 0.8
