from collections import Counter

import numpy as np
import pytest

from inc_animal_pose.selection import (
    clustered_kdpp,
    greedy_balance,
    herding,
    nearest_to_mean,
    pose_features,
    random_subset,
    rbf_kdpp,
    reservoir,
)

SELECTORS = [rbf_kdpp, clustered_kdpp, herding, nearest_to_mean, random_subset]
ROWS = np.random.default_rng(0).random((40, 6))


@pytest.mark.parametrize("select", SELECTORS)
def test_exactly_k_distinct_rows_from_any_data(select):
    rng = np.random.default_rng(0)
    for _ in range(60):
        rows = rng.integers(rng.integers(1, 4), size=(rng.integers(30), rng.integers(1, 5)))
        k = rng.integers(len(rows) + 1)
        picks = select(rows, k)
        assert len(picks) == len(set(picks) & set(range(len(rows)))) == k


@pytest.mark.parametrize("select", [rbf_kdpp, herding, nearest_to_mean, random_subset])
def test_fewer_picks_are_a_prefix(select):
    np.testing.assert_array_equal(select(ROWS, 7), select(ROWS, 25)[:7])


@pytest.mark.parametrize("select", SELECTORS)
@pytest.mark.parametrize(
    ("rows", "k", "words"),
    [(ROWS, 41, "40 rows"), (ROWS, 2.5, "whole"), (ROWS[0], 1, "shape"), ([[np.nan]], 1, "NaN")],
)
def test_bad_input_is_explained(select, rows, k, words):
    with pytest.raises(ValueError, match=words):
        select(rows, k)


def test_the_two_herdings_differ_as_defined():
    mean, running = ROWS.mean(axis=0), []
    for _ in range(12):
        gaps = {i: np.linalg.norm(ROWS[[*running, i]].mean(axis=0) - mean) for i in range(40)}
        running.append(min(set(gaps) - set(running), key=gaps.get))
    nearest = np.linalg.norm(ROWS - mean, axis=1).argsort()[:12].tolist()
    assert herding(ROWS, 12).tolist() == running != nearest
    assert nearest_to_mean(ROWS, 12).tolist() == nearest


def test_one_cluster_is_greedy_map_with_a_linear_kernel():
    picks = []
    for _ in range(6):
        volumes = [np.linalg.det(ROWS[[*picks, i]] @ ROWS[[*picks, i]].T) for i in range(40)]
        picks.append(np.argmax(volumes))
    assert clustered_kdpp(ROWS, 6).tolist() == picks


def test_clusters_take_turns():
    rows = np.concatenate([ROWS, ROWS[:3] + 50])
    assert (clustered_kdpp(rows, 12) >= 40).nonzero()[0].tolist() in ([0, 2, 4], [1, 3, 5])


def test_a_reservoir_holds_every_animal_equally_often():
    counts = np.zeros(30)
    for seed in range(1500):
        first = reservoir(0, 20, 0, 6, seed)
        numbers = np.concatenate([first, np.arange(20, 30)])
        counts[numbers[reservoir(6, 10, 20, 6, seed + 1500)]] += 1
    np.testing.assert_allclose(counts / 1500, 6 / 30, atol=0.04)


@pytest.mark.parametrize(
    ("arriving", "expected"),
    [("b" * 50, {"a": 6, "b": 6}), ("bb", {"a": 10, "b": 2}), ("bc" * 30, dict.fromkeys("abc", 4))],
)
def test_greedy_balancing_evens_out_the_species(arriving, expected):
    species = "a" * 12 + arriving
    assert Counter(species[i] for i in greedy_balance("a" * 12, arriving, 12)) == expected


def test_poses_are_normalised_to_the_square_about_the_box():
    features = pose_features([[[10, 20], [50, 40], [np.nan, 7]]], [[1, 2, 0]], [[10, 20, 50, 40]])
    assert features.tolist() == [[0, 0.25, 1, 1, 0.75, 1, 0, 0, 0]]
