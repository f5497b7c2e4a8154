"""How much boxes overlap."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def box_iou(first: ArrayLike, second: ArrayLike) -> NDArray[np.float64]:
    """(N, M) intersection over union of (N, 4) and (M, 4) boxes, given by their edges."""
    shared, first_areas, second_areas = _areas(first, second)
    return shared / np.maximum(first_areas + second_areas - shared, 1e-12)


def box_cover(first: ArrayLike, second: ArrayLike) -> NDArray[np.float64]:
    """(N, M) the share of each of (N, 4) boxes that lies inside each of (M, 4) others."""
    shared, first_areas, _ = _areas(first, second)
    return shared / np.maximum(first_areas, 1e-12)


def _areas(first: ArrayLike, second: ArrayLike) -> tuple[NDArray[np.float64], ...]:
    """The (N, M) areas that the boxes share, and their own: (N, 1) and (1, M)."""
    a = np.asarray(first, np.float64).reshape(-1, 1, 4)
    b = np.asarray(second, np.float64).reshape(1, -1, 4)
    width = np.minimum(a[..., 2], b[..., 2]) - np.maximum(a[..., 0], b[..., 0])
    height = np.minimum(a[..., 3], b[..., 3]) - np.maximum(a[..., 1], b[..., 1])
    return width.clip(0) * height.clip(0), _area(a), _area(b)


def _area(boxes: NDArray[np.float64]) -> NDArray[np.float64]:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])
