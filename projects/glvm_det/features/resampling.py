"""A whole pyramid from one feature map.

A deep feature says what lies at its place at nearly any scale, so resampling one map serves as
well as running the network at each scale, at a fraction of the cost.
"""

from functools import lru_cache
from itertools import count

import numpy as np

from glvm_det.features.pyramid import Pyramid

_INTERVAL = 2
_FEWEST_CELLS = 4
"""The longer side of the coarsest level has at least this many."""
_SPREAD = 0.6
"""The half-width of the triangular filter that shrinks a map, in cells of the result."""


def resampled_pyramid(cells: np.ndarray, image_size: tuple[int, int]) -> Pyramid:
    """Resample an image's ``(rows, columns, channels)`` map in steps of √2, from √2 times its size.

    Cells outside the image are zero.
    """
    rows, columns, channels = cells.shape
    levels = []
    for step in count(-1):
        zoom = 2 ** (-step / _INTERVAL)
        height, width = max(round(rows * zoom), 1), max(round(columns * zoom), 1)
        if max(height, width) < _FEWEST_CELLS:
            break
        stretched = _weights(rows, height) @ cells.reshape(rows, -1)
        levels.append(_weights(columns, width) @ stretched.reshape(height, columns, channels))
    strides = np.divide(image_size, np.reshape([level.shape[:2] for level in levels], (-1, 2)))
    return Pyramid(tuple(levels), strides, _INTERVAL, np.zeros(channels, np.float32), image_size)


@lru_cache(256)
def _weights(old: int, new: int) -> np.ndarray:
    """Give the ``(new, old)`` matrix of linear interpolation, widened where it shrinks."""
    step = old / new
    distances = (np.arange(new)[:, None] + 0.5) * step - (np.arange(old) + 0.5)
    weights = (1 - np.abs(distances) / max(_SPREAD * step, 1)).clip(0)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
