import mmfauna_runtime.openmmlab  # noqa: F401

import numpy as np
import pytest
from mmpose.datasets import TopdownAffine

from inc_animal_pose.transforms.stretching import StretchAffine


def record(size, turn=0.0):
    """A blob at the one keypoint, in a box of `size` about (100, 90)."""
    ys, xs = np.mgrid[:200, :220]
    return {
        "img": np.exp(-((xs - 108) ** 2 + (ys - 85) ** 2) / 8).astype(np.float32),
        "keypoints": np.array([[[108, 85]]], np.float32),
        "bbox_center": np.array([[100, 90]], np.float32),
        "bbox_scale": np.array([size], np.float32),
        "bbox_rotation": np.array([turn]),
    }


@pytest.mark.parametrize("seed", range(8))
def test_the_label_follows_the_pixels(seed):
    random = np.random.default_rng(seed)
    warped = StretchAffine((96, 128))(record(random.uniform(40, 120, 2), random.uniform(-40, 40)))
    image = warped["img"]
    centroid = [(image * places).sum() / image.sum() for places in np.mgrid[:128, :96][::-1]]
    assert warped["transformed_keypoints"][0, 0] == pytest.approx(centroid, abs=0.1)


@pytest.mark.parametrize(("box", "seen"), [((90, 60), (90, 60)), ((20, 120), (60, 120))])
def test_a_box_fills_the_input_unless_it_is_very_thin(box, seen):
    assert StretchAffine((64, 64))(record(box))["input_scale"] == pytest.approx(seen)


def test_with_no_stretch_it_is_mmposes_warp():
    ours = StretchAffine((48, 64), max_stretch=1)(record((90, 60), 25))
    theirs = TopdownAffine((48, 64))(record((90, 60), 25))
    for key in ("img", "transformed_keypoints", "input_center", "input_scale", "input_size"):
        np.testing.assert_allclose(ours[key], theirs[key], atol=1e-3)
