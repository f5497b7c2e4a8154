"""The selectors' input: poses as rows of numbers, checked and put in a fixed order."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]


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


def checked_rows(features: ArrayLike, k: int) -> Floats:
    """Return `features` as a finite (N, D) array from which `k` rows can be drawn."""
    rows = np.asarray(features, dtype=np.float64)
    if rows.ndim != 2 or rows.shape[1] == 0:
        raise ValueError(f"features must have shape (rows, columns), not {rows.shape}")
    if not np.isfinite(rows).all():
        raise ValueError("features contain NaN or infinity; zero the unlabelled coordinates")
    if not isinstance(k, int | np.integer) or not 0 <= k <= len(rows):
        raise ValueError(f"k must be a whole number from 0 to the {len(rows)} rows, not {k!r}")
    return rows


def typical_first(rows: Floats) -> Indices:
    """Order rows by distance from their mean, in a way that depends on their values alone.

    A selector that works in this order and gives ties to the earlier row does the same
    arithmetic, bit for bit, however its input was shuffled.
    """
    if len(rows) == 0:
        return np.empty(0, dtype=np.intp)
    values = np.ascontiguousarray(rows + 0.0)  # Adding zero turns -0.0 into 0.0.
    by_bytes = np.argsort(values.view(f"V{values[0].nbytes}").ravel(), kind="stable")
    values = values[by_bytes]
    return by_bytes[np.argsort(squared_norms(values - values.mean(axis=0)), kind="stable")]


def squared_norms(rows: Floats) -> Floats:
    """Return the squared length of each row."""
    return np.einsum("ij,ij->i", rows, rows)
