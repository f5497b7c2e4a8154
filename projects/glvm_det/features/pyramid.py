"""The feature pyramid that part models are scored on, and what produces one."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np


@dataclass(frozen=True, eq=False)
class Pyramid:
    """The features of one image at many scales.

    Cell ``(y, x)`` of level ``l`` covers the pixels from ``(y, x) * strides[l]`` up to
    ``(y + 1, x + 1) * strides[l]``. A level goes on for ever in each direction, with
    ``padding`` in every cell that is not stored, so positions may be negative.

    Attributes:
        levels: ``(rows, columns, channels)`` float32 maps, finest first.
        strides: ``(levels, 2)`` image pixels per cell, as (y, x).
        interval: Levels per octave: level ``l + interval`` has twice the stride of ``l``.
        padding: ``(channels,)`` value of the cells outside the image.
        image_size: The image's (height, width).
    """

    levels: tuple[np.ndarray, ...]
    strides: np.ndarray
    interval: int
    padding: np.ndarray
    image_size: tuple[int, int]

    def window(self, level: int, y: int, x: int, shape: tuple[int, int]) -> np.ndarray:
        """Copy the ``(*shape, channels)`` cells whose top left one is ``(y, x)``."""
        cells = self.levels[level]
        window = np.empty((*shape, len(self.padding)), np.float32)
        window[:] = self.padding
        inside = cells[max(y, 0) : max(y + shape[0], 0), max(x, 0) : max(x + shape[1], 0)]
        top, left = max(-y, 0), max(-x, 0)
        window[top : top + inside.shape[0], left : left + inside.shape[1]] = inside
        return window

    def boxes(
        self, level: int | np.ndarray, positions: np.ndarray, shape: tuple[int, int] | np.ndarray
    ) -> np.ndarray:
        """Turn ``(..., 2)`` (y, x) cells into ``(..., 4)`` x1, y1, x2, y2 pixel boxes.

        ``level`` and ``shape`` may be given once, or for each position.
        """
        starts = positions * self.strides[level]
        ends = starts + shape * self.strides[level]
        return np.concatenate([starts[..., ::-1], ends[..., ::-1]], axis=-1)


class Features(Protocol):
    """Turns images into pyramids, and can be stored in a detector file."""

    @property
    def mirror(self) -> np.ndarray | None:
        """The channel permutation of a flipped cell, if there is one."""

    def pyramid(self, image: np.ndarray) -> Pyramid:
        """Compute the pyramid of a ``(height, width, 3)`` RGB image in 0-255."""

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Give plain settings, with a ``kind``, and tensors, that ``from_state`` takes back."""
