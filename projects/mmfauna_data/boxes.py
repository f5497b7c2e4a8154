"""Boxes: conversion, overlap and suppression.

A box is four pixel edges, xmin, ymin, xmax, ymax, so that its width is xmax minus xmin.
"""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

#: A box derived from keypoints reaches this share of its longer side beyond them.
KEYPOINT_MARGIN = 0.1
_SMALLEST_BOX = 16.0
_TINY = 1e-12

_Floats = NDArray[np.float64]


def xywh_to_xyxy(boxes: ArrayLike) -> _Floats:
    """The edges of (..., 4) boxes that are given as in COCO: xmin, ymin, width, height."""
    corner, size = _halves(boxes)
    return np.concatenate([corner, corner + size], axis=-1)


def xyxy_to_xywh(boxes: ArrayLike) -> _Floats:
    """(..., 4) boxes as in COCO: xmin, ymin, width, height."""
    low, high = _halves(boxes)
    return np.concatenate([low, high - low], axis=-1)


def cxcywh_to_xyxy(boxes: ArrayLike) -> _Floats:
    """The edges of (..., 4) boxes that are given as in YOLO: centre x and y, width, height."""
    centre, size = _halves(boxes)
    return np.concatenate([centre - size / 2, centre + size / 2], axis=-1)


def enclosing_box(points: ArrayLike) -> _Floats:
    """The tightest box around (N, 2) points."""
    values = np.asarray(points, np.float64)
    return np.concatenate([values.min(axis=0), values.max(axis=0)])


def distance_outside(points: ArrayLike, box: ArrayLike) -> _Floats:
    """(...,) how many pixels each of (..., 2) points lies outside a box. Inside, it is zero."""
    (low, high), values = _halves(box), np.asarray(points, np.float64)
    return np.asarray(np.linalg.norm(values - np.clip(values, low, high), axis=-1))


def box_around(points: NDArray[np.floating], at_least: float = 0.0) -> NDArray[np.float32]:
    """Derive a box from (N, 2) points. Its longer side is `at_least` pixels or more."""
    low, high = points.min(axis=0), points.max(axis=0)
    side = float((high - low).max())
    margin = max(KEYPOINT_MARGIN * side, (max(at_least, _SMALLEST_BOX) - side) / 2)
    return np.concatenate([low - margin, high + margin]).astype(np.float32)


def clip_boxes(boxes: np.ndarray, *, width: float, height: float) -> np.ndarray:
    """Cut (..., 4) boxes to an image."""
    return np.clip(boxes, 0, [width, height, width, height])


def box_area(boxes: ArrayLike) -> _Floats:
    """(...,) the areas of (..., 4) boxes. A box that is inside out has none."""
    low, high = _halves(boxes)
    size = np.maximum(high - low, 0)
    return size[..., 0] * size[..., 1]


def paired_iou(first: ArrayLike, second: ArrayLike) -> _Floats:
    """(...,) intersection over union of (..., 4) boxes, each with its counterpart."""
    shared = _intersection(first, second)
    union = box_area(first) + (box_area(second) - shared)
    return shared / np.maximum(union, _TINY)


def box_iou(first: ArrayLike, second: ArrayLike) -> _Floats:
    """(N, M) intersection over union of (N, 4) and (M, 4) boxes."""
    return paired_iou(np.reshape(first, (-1, 1, 4)), np.reshape(second, (1, -1, 4)))


def box_cover(first: ArrayLike, second: ArrayLike) -> _Floats:
    """(N, M) the share of each of (N, 4) boxes that lies inside each of (M, 4) others."""
    inner, outer = np.reshape(first, (-1, 1, 4)), np.reshape(second, (1, -1, 4))
    return _intersection(inner, outer) / np.maximum(box_area(inner), _TINY)


def suppress(
    boxes: ArrayLike,
    scores: ArrayLike,
    overlap: float = 0.5,
    measure: Literal["iou", "cover"] = "iou",
    limit: int | None = None,
) -> NDArray[np.intp]:
    """Greedy non-maximum suppression: the indices of up to `limit` of (N, 4) boxes, best first.

    A box goes if it overlaps a better, kept one by more than `overlap`. With "cover", the overlap
    is the share of the worse box that lies inside the better.
    """
    overlaps = {"iou": box_iou, "cover": box_cover}[measure]
    edges = np.asarray(boxes, np.float64).reshape(-1, 4)
    waiting = np.argsort(-np.asarray(scores), kind="stable")
    kept: list[int] = []
    while len(waiting) and len(kept) != limit:
        best, worse = waiting[0], waiting[1:]
        kept.append(best)
        waiting = worse[overlaps(edges[worse], edges[best])[:, 0] <= overlap]
    return np.array(kept, np.intp)


def _halves(boxes: ArrayLike) -> tuple[_Floats, _Floats]:
    values = np.asarray(boxes, np.float64)
    return values[..., :2], values[..., 2:]


def _intersection(first: ArrayLike, second: ArrayLike) -> _Floats:
    a, b = np.asarray(first, np.float64), np.asarray(second, np.float64)
    width = np.minimum(a[..., 2], b[..., 2]) - np.maximum(a[..., 0], b[..., 0])
    height = np.minimum(a[..., 3], b[..., 3]) - np.maximum(a[..., 1], b[..., 1])
    return np.maximum(width, 0) * np.maximum(height, 0)
