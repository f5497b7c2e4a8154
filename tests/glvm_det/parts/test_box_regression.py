import numpy as np

from glvm_det.parts import boxes


def random_boxes(count, seed):
    corners, sizes = np.random.default_rng(seed).uniform(5, 60, (2, count, 2))
    return np.c_[corners, corners + sizes]


def test_moving_edges_by_the_targets_reaches_the_truth():
    windows, truths = random_boxes(20, 0), random_boxes(20, 1)
    moved = boxes.move_edges(windows, boxes.regression_targets(windows, truths))
    np.testing.assert_allclose(moved, truths)
