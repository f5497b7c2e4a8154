"""The feature pyramid that part models are scored on, and what produces one."""

from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from mmfauna_data.boxes import clip_boxes


@dataclass(frozen=True, eq=False)
class Pyramid:
    """The features of one image at many scales.

    Cell ``(y, x)`` of level ``l`` covers the pixels from ``(y, x) * strides[l]`` up to
    ``(y + 1, x + 1) * strides[l]``. Positions may be negative or past the end of a level: every
    cell that is not stored has the value ``padding``.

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
        return np.concatenate([np.flip(starts, -1), np.flip(ends, -1)], axis=-1)

    def clip(self, boxes: np.ndarray) -> np.ndarray:
        """Cut ``(..., 4)`` pixel boxes to the image."""
        height, width = self.image_size
        return clip_boxes(boxes, width=width, height=height)


class Features(Protocol):
    """Turns images into pyramids. Training needs only ``mirror`` and ``pyramid``.

    Attributes:
        kind: What a detector file calls these features.
        channels: How many channels a pyramid has, if that is known without computing one.
        uses_torch: Whether ``pyramid`` runs a network, which can use all cores or a GPU.
    """

    kind: ClassVar[str] = "custom"
    channels: ClassVar[int | None] = None
    uses_torch: ClassVar[bool] = False

    @property
    def mirror(self) -> np.ndarray | None:
        """The channel permutation of a flipped cell, if there is one."""

    def pyramid(self, image: np.ndarray) -> Pyramid:
        """Compute the pyramid of a ``(height, width, 3)`` RGB image in 0-255."""

    def to(self, device: str) -> Self:
        """Move the network, if there is one, and give the features that use it there."""
        return self

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Give the plain settings, with the ``kind``, and the tensors for a detector file."""
        raise ValueError("its features cannot be stored")

    def filter_picture(self, weights: np.ndarray, cell: int) -> np.ndarray:
        """Show a ``(rows, columns, channels)`` filter as brightness, at ``cell`` pixels a cell."""
        return np.kron(np.linalg.norm(weights, axis=2), np.ones((cell, cell)))
