"""Poses as rows of numbers, which is what the selectors compare."""

import numpy as np
from numpy.typing import ArrayLike

from .rows import Floats


def pose_features(keypoints: ArrayLike, labelled: ArrayLike, boxes: ArrayLike) -> Floats:
    """Return (N, 3K) rows of x, y and a labelled flag for each keypoint (equation 1).

    `keypoints` is (N, K, 2) in pixels, `labelled` (N, K) and `boxes` (N, 4) as x0, y0, x1, y1.
    Coordinates run from 0 to 1 across the square about each box, so an animal's size and place in
    the picture do not count. An unlabelled point is all zeros, whatever its coordinates were.
    """
    points = np.asarray(keypoints, dtype=np.float64)
    flags = np.asarray(labelled)[..., None] > 0
    corners = np.asarray(boxes, dtype=np.float64).reshape(-1, 2, 2)
    sides = (corners[:, 1] - corners[:, 0]).max(axis=1)[:, None, None]
    if not (sides > 0).all():
        raise ValueError("boxes must be x0, y0, x1, y1 with a positive width or height")
    inside = (points - corners.mean(axis=1, keepdims=True)) / sides + 0.5
    triples = np.concatenate([np.where(flags, inside, 0.0), flags], axis=2)
    return triples.reshape(len(points), 3 * points.shape[1])
