"""Turning, scaling and shifting points and images.

A point is the complex number x + iy, so that one product turns and scales it. NaN is a point that
is not labelled.
"""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.complexfloating]
#: Grey (H, W) or RGB (H, W, 3).
Image = NDArray[np.uint8]
#: Width and height in pixels.
Size = tuple[int, int]

#: Bilinear sampling shows no aliasing until it shrinks an image to about this scale.
_SMALLEST_SCALE = 0.55


def to_complex(xy: NDArray[np.floating]) -> Points:
    """From (..., 2) coordinates."""
    return xy[..., 0] + 1j * xy[..., 1]


def to_xy(points: Points) -> NDArray[np.float32]:
    """As (..., 2) coordinates."""
    return np.array(points, np.complex64, order="C")[..., None].view(np.float32)


def channels_first(image: Image) -> NDArray[np.uint8]:
    """(C, H, W), as the networks take it."""
    return np.atleast_3d(image).transpose(2, 0, 1)


def centre_of(size: Size) -> complex:
    """The middle of an image."""
    return complex(size[0] - 1, size[1] - 1) / 2


def are_inside(points: Points, size: Size) -> NDArray[np.bool_]:
    """Whether each point is labelled, and in an image."""
    offsets = points - centre_of(size)
    return (abs(offsets.real) <= size[0] / 2) & (abs(offsets.imag) <= size[1] / 2)


def spans(poses: Points) -> NDArray[np.float64]:
    """(N,) the greatest distance between two labelled points of each of (N, K) poses."""
    return np.array([np.nanmax(abs(pose[:, None] - pose), initial=0) for pose in poses], float)


@dataclass(frozen=True)
class Similarity:
    """The map from z to `factor * z + shift`. If it is `mirrored`, z is conjugated first."""

    factor: complex
    shift: complex
    mirrored: bool = False

    @classmethod
    def taking(
        cls, source: complex, target: complex, factor: complex, mirrored: bool = False
    ) -> "Similarity":
        """The one with this `factor` that takes `source` to `target`."""
        return cls(factor, target - factor * (source.conjugate() if mirrored else source), mirrored)

    def __call__(self, points: Any) -> Any:
        return self.factor * (np.conj(points) if self.mirrored else points) + self.shift

    def undo(self, points: Any) -> Any:
        """The points that are mapped to `points`."""
        before = (points - self.shift) / self.factor
        return np.conj(before) if self.mirrored else before


def halvings(scale: float) -> int:
    """How often an image is halved before it is sampled at `scale`."""
    count = 0
    while scale * 2**count < _SMALLEST_SCALE:
        count += 1
    return count


class ImagePyramid:
    """An image and its halvings, each made when it is first needed."""

    def __init__(self, image: Image) -> None:
        self.size: Size = (image.shape[1], image.shape[0])
        self._levels = [image]

    def warp(self, transform: Similarity, size: Size, background: int) -> Image:
        """The view of `size` into which `transform` maps the image, on a `background` level."""
        level = halvings(abs(transform.factor))
        step = 2**level
        # A level's first pixel is the mean of the image's first `step` rows and columns.
        shift = transform(complex(step - 1, step - 1) / 2)
        x_axis = transform.factor * step
        y_axis = x_axis * (-1j if transform.mirrored else 1j)
        matrix = np.array([x_axis, y_axis, shift]).view(float).reshape(3, 2).T
        view: Any = cv2.warpAffine(self.level(level), matrix, size, borderValue=(background,) * 3)
        return view

    def level(self, index: int) -> Image:
        """The image after `index` halvings. An odd last row or column is dropped."""
        while len(self._levels) <= index:
            last = self._levels[-1]
            height, width = max(last.shape[0] // 2, 1), max(last.shape[1] // 2, 1)
            even = last[: 2 * height, : 2 * width]
            half: Any = cv2.resize(even, (width, height), interpolation=cv2.INTER_AREA)
            self._levels.append(half)
        return self._levels[index]
