"""Slips that are planted in sound labels are found, and sound labels raise no alarm."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from mmfauna_data.labels import Animal, Labels, Picture, Skeleton, read_labels
from mmfauna_data.labels.notes import Notes
from mmfauna_data.labels.plausibility import note_implausible

NAMES = ("nose", "left_ear", "right_ear", "tail")


def mice(seed, count=12):
    """(count, 4, 2) mice from above, at any heading, with some play in each point."""
    rng = np.random.default_rng(seed)
    body = np.array([30, 18 - 8j, 18 + 8j, -30]) + rng.normal(0, 1.2, (count, 4, 2)) @ (1, 1j)
    turns = rng.uniform(0.8, 1.2, (count, 1)) * np.exp(1j * rng.uniform(0, 7, (count, 1)))
    points = body * turns + rng.uniform(50, 400, (count, 1, 2)) @ (1, 1j)
    return np.stack([points.real, points.imag], axis=-1)


def labels_of(poses, names=NAMES, box=None):
    pictures = tuple(Picture(Path("x"), f"{number}.png") for number in range(len(poses)))
    animals = (
        Animal.from_points(*pair, box)
        for pair in zip(pictures, ["mouse"] * len(poses), poses, strict=True)
    )
    return Labels(Path("x"), Skeleton.from_names(names), pictures, tuple(animals))


def findings(labels):
    notes = Notes()
    note_implausible(labels.keeping(a for a in labels.animals if a.labelled.any()), notes)
    return notes.sentences()


@pytest.mark.parametrize("count", [4, 30])
def test_planted_slips_are_found_and_nothing_else(count):
    for seed in range(10):
        poses = mice(seed, count)
        assert findings(labels_of(poses)) == ()
        swapped, stray = poses.copy(), poses.copy()
        swapped[2, [1, 2]] = poses[2, [2, 1]]
        assert findings(labels_of(swapped)) == (
            "Animals whose left and right look mirrored (1): 2.png (left_ear/right_ear).",
        )
        stray[1, seed % 4] += 200
        assert findings(labels_of(stray))[0] == (
            f"Points far from the rest of their animal (1): {NAMES[seed % 4]} in 1.png."
        )


def test_a_point_far_from_its_box():
    poses = np.array([[[10, 10], [20, 20], [45, 20], [90, 20]]], float)
    (finding,) = findings(labels_of(poses, box=np.array([0, 0, 40, 40])))
    assert finding == "Points far outside their box (1): tail in 0.png."


def test_a_collapsed_animal_and_one_that_is_labelled_twice():
    poses = mice(0)
    poses[3] = 77
    labels = labels_of(poses)
    labels = replace(labels, animals=(*labels.animals, replace(labels.animals[5])))
    collapsed, twice = findings(labels)
    assert "one spot (1): 3.png" in collapsed and "twice (1): 5.png" in twice


@pytest.mark.parametrize(
    ("other", "found"),
    [("Tail", True), ("tial", True), ("taill", True), ("tail2", False), ("nail", False)],
)
def test_one_name_spelled_two_ways(other, found):
    poses = mice(0)[:, [0, 1, 2, 3, 3]]
    poses[:6, 3] = poses[6:, 4] = np.nan
    expected = (f"Names that may be one name spelled two ways (1): 'tail' and '{other}'.",)
    assert findings(labels_of(poses, (*NAMES, other))) == (expected if found else ())


def test_a_species_spelled_two_ways_and_flip_pairs_against_the_names():
    labels = labels_of(mice(0, 2))
    labels = replace(
        labels,
        skeleton=Skeleton(NAMES, flip_pairs=(("nose", "left_ear"),)),
        animals=(labels.animals[0], replace(labels.animals[1], species="mose")),
    )
    species, flips = findings(labels)
    assert "'mouse' and 'mose'" in species and "nose/left_ear" in flips


@pytest.mark.parametrize(
    "name",
    [
        "animalpose/train.json",
        "animalpose/val.json",
        "birds/train.json",
        "bees/train.json",
        "flies/train.slp",
        "mirror-mouse/CollectedData.csv",
    ],
)
def test_published_labels_raise_no_alarm(data_root, name):
    assert findings(read_labels(data_root / name)) == ()


def test_the_swapped_ears_in_the_open_field_example_are_found(data_root):
    (finding,) = findings(read_labels(data_root / "openfield"))
    assert "mirrored (1): labeled-data/m4s1/img0102.jpg" in finding
