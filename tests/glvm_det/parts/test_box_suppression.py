import numpy as np
import pytest
import torch
from torchvision.ops import nms

from glvm_det.parts import boxes


def random_boxes(count, seed):
    corners, sizes = np.random.default_rng(seed).uniform(5, 60, (2, count, 2))
    return np.c_[corners, corners + sizes]


@pytest.mark.parametrize("overlap", [0.1, 0.3, 0.6])
def test_suppression_by_iou_equals_torchvision(overlap):
    found, scores = random_boxes(200, 0), np.random.default_rng(1).random(200)
    expected = nms(torch.from_numpy(found), torch.from_numpy(scores), overlap).tolist()
    assert boxes.suppress(found, scores, overlap, "iou").tolist() == expected
    assert boxes.suppress(found, scores, overlap, "iou", limit=3).tolist() == expected[:3]


def test_cover_is_the_share_of_the_worse_box():
    nested = np.array([[0, 0, 100, 100], [10, 10, 30, 30]])
    assert boxes.suppress(nested, np.array([2, 1])).tolist() == [0]
    assert boxes.suppress(nested, np.array([1, 2])).tolist() == [1, 0]


def test_moving_edges_by_the_targets_reaches_the_truth():
    windows, truths = random_boxes(20, 0), random_boxes(20, 1)
    moved = boxes.move_edges(windows, boxes.regression_targets(windows, truths))
    np.testing.assert_allclose(moved, truths)
