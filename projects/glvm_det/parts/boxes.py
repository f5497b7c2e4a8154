"""Box regression, on ``(N, 4)`` boxes of x1, y1, x2, y2 pixel edges."""

import numpy as np


def has_area(boxes: np.ndarray) -> np.ndarray:
    """Tell which boxes are at least a pixel wide and high."""
    return (boxes[:, 2:] - boxes[:, :2] >= 1).all(axis=1)


def regression_inputs(windows: np.ndarray, filter_boxes: np.ndarray) -> np.ndarray:
    """Describe where the filters lie in each clipped window, as ``(N, 2F + 1)`` inputs.

    ``filter_boxes`` is ``(N, F, 4)``: the root, unclipped, then the parts. Each gives the x and y
    of its centre from the window's centre, in window sizes. The last input is 1.
    """
    centres = (filter_boxes[..., :2] + filter_boxes[..., 2:]) / 2
    starts, ends = windows[:, None, :2], windows[:, None, 2:]
    offsets = (centres - (starts + ends) / 2) / (ends - starts)
    return np.c_[offsets.reshape(len(windows), 2 * filter_boxes.shape[1]), np.ones(len(windows))]


def regression_targets(windows: np.ndarray, truths: np.ndarray) -> np.ndarray:
    """Give the ``(N, 4)`` moves, in window sizes, that take each window's edges to the truth's."""
    return (truths - windows) / _sizes(windows)


def move_edges(windows: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """Undo ``regression_targets``."""
    return windows + moves * _sizes(windows)


def _sizes(boxes: np.ndarray) -> np.ndarray:
    return np.tile(boxes[:, 2:] - boxes[:, :2], 2)
