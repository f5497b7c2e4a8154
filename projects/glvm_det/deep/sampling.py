"""Drawing the cells that a class's projection is fitted to."""

from collections.abc import Callable, Sequence

import numpy as np

from glvm_det.datasets.labelled import LabelledImage
from mmfauna_data.errors import UserError
from mmfauna_data.images import read_image

CellsOf = Callable[[np.ndarray], np.ndarray]
"""Gives the ``(rows, columns, channels)`` map of an RGB image."""

_CELLS = 20
"""How many are drawn from each box, and from each image's background."""
_MOST_BOXES = 15
_RIM = 0.15
"""The share of a box's width and height, on each side, that is mostly not its object."""


def sample_cells(
    name: str, images: Sequence[LabelledImage], cells_of: CellsOf, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Give ``(N, channels)`` cells on the class's objects, and others on all else."""
    own: list[np.ndarray] = []
    others: list[np.ndarray] = []
    for image in images:
        pixels = read_image(image.path)
        cells = cells_of(pixels)
        boxes = image.boxes * np.tile(np.divide(cells.shape[:2], pixels.shape[:2])[::-1], 2)
        is_own = image.is_of(name)
        outside = ~_covered(boxes[is_own], cells.shape, rim=0).any(axis=0)
        cores = _covered(boxes, cells.shape, _RIM)
        for drawn, masks in (
            (own, cores[is_own & ~image.difficult]),
            (others, [outside, *(cores[~is_own] & outside)]),
        ):
            drawn += [
                random.choice(cells[mask], _CELLS) for mask in masks[:_MOST_BOXES] if mask.any()
            ]
    if not own:
        raise UserError(f"The boxes of {name!r} lie outside their images. Check the labels.")
    if not others:
        raise UserError(f"{name!r} fills every image. Add images that show some background.")
    return np.concatenate(own), np.concatenate(others)


def mirrored_cells(
    images: Sequence[LabelledImage], cells_of: CellsOf
) -> tuple[np.ndarray, np.ndarray]:
    """Give all cells of the images, and the same cells as computed in their mirror images."""
    plain, flipped = [], []
    for image in images:
        pixels = read_image(image.path)
        plain += list(cells_of(pixels))
        flipped += list(np.fliplr(cells_of(np.fliplr(pixels))))
    return np.concatenate(plain), np.concatenate(flipped)


def _covered(boxes: np.ndarray, shape: tuple[int, ...], rim: float) -> np.ndarray:
    """Give ``(N, rows, columns)`` masks of the cells that boxes touch, less their rims."""
    inset = rim * (boxes[:, 2:] - boxes[:, :2])
    left, top, right, bottom = (boxes + np.c_[inset, -inset]).T[..., None, None]
    y, x = np.ogrid[: shape[0], : shape[1]]
    return (x + 1 > left) & (x < right) & (y + 1 > top) & (y < bottom)
