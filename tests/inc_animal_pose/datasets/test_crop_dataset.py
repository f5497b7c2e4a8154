from dataclasses import replace

import numpy as np
import pytest

import inc_animal_pose.plugin  # noqa: F401
from inc_animal_pose.datasets.crop_dataset import AnimalCrops, CropDataset, Entry

FLIP = {"type": "mmpose.RandomFlip", "prob": 1.0}
PIPELINE = [
    {"type": "mmpose.GetBBoxCenterScale"},
    {"type": "mmpose.TopdownAffine", "input_size": (32, 32)},
    {"type": "mmpose.PackPoseInputs"},
]


@pytest.mark.parametrize("as_copy", [False, True])
@pytest.mark.parametrize("pairs_known", [False, True])
def test_nothing_is_flipped_unless_the_pairs_are_known(quadrupeds, pairs_known, as_copy):
    animals = AnimalCrops(PIPELINE, labels=quadrupeds / "val.json")
    skeleton = animals.skeleton if pairs_known else replace(animals.skeleton, flip_pairs=None)
    (crop, *_) = animals.exact_crops(["fox"], skeleton)
    dataset = CropDataset([], skeleton, PIPELINE if as_copy else [FLIP, *PIPELINE], [FLIP])
    view = dataset.view(Entry(crop, augmentation=0 if as_copy else None))
    assert np.array_equal(view["keypoints"][0], crop.keypoints) != pairs_known


def test_exemplars_are_repeated_up_to_their_share(quadrupeds):
    animals = AnimalCrops(PIPELINE, [FLIP], replay_share=0.4, labels=quadrupeds / "train.json")
    old, *new = animals.exact_crops(["fox", "zebra"], animals.skeleton)[:13]
    copies = [entry.augmentation for entry in animals.epoch(new, [old]) if entry.exemplar]
    assert copies == [None, 0] * 4
