"""Clipping, suppressing and refining ``(N, 4)`` boxes of x1, y1, x2, y2 pixel edges."""

import numpy as np

from glvm_det.simd import kernel


def clip(boxes: np.ndarray, image_size: tuple[int, int]) -> np.ndarray:
    """Cut boxes to an image of (height, width)."""
    height, width = image_size
    return np.clip(boxes, 0, [width, height, width, height])


def has_area(boxes: np.ndarray) -> np.ndarray:
    """Tell which boxes are at least a pixel wide and high."""
    return (boxes[:, 2:] - boxes[:, :2] >= 1).all(axis=1)


def suppress(
    boxes: np.ndarray,
    scores: np.ndarray,
    overlap: float = 0.5,
    measure: str = "cover",
    limit: int | None = None,
) -> np.ndarray:
    """Give the indices, best first, of up to ``limit`` boxes that no better kept one overlaps.

    The ``measure`` is ``"iou"``, or ``"cover"`` for the share of the worse box that the better one
    covers.
    """
    order = np.argsort(-np.asarray(scores), kind="stable")
    ranked = np.ascontiguousarray(boxes[order], np.float64)
    return order[_greedy(ranked, overlap, measure == "iou", len(order) if limit is None else limit)]


@kernel
def _greedy(boxes: np.ndarray, overlap: float, by_union: bool, limit: int) -> np.ndarray:
    kept = np.empty(min(limit, len(boxes)), np.int64)
    count = 0
    for index in range(len(boxes)):
        if count == len(kept):
            break
        x1, y1, x2, y2 = boxes[index]
        for better in kept[:count]:
            left, top, right, bottom = boxes[better]
            common = max(min(x2, right) - max(x1, left), 0) * max(min(y2, bottom) - max(y1, top), 0)
            whole = (x2 - x1) * (y2 - y1)
            if by_union:
                whole += (right - left) * (bottom - top) - common
            if common / whole > overlap:
                break
        else:
            kept[count] = index
            count += 1
    return kept[:count]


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
