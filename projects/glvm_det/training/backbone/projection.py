"""Choosing the few channels through which one class reads the backbone's many.

All cells here are ``(N, channels)`` rows of ``BackboneFeatures.cells``, whose last channel is 1.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg
from sklearn.linear_model import LogisticRegression

from glvm_det.datasets.labelled import LabelledImage
from glvm_det.parts.model import Component, PartModel
from mmfauna_data.errors import UserError

CellsOf = Callable[[np.ndarray], np.ndarray]
"""Gives the ``(rows, columns, channels)`` map of an RGB image."""

_CELLS = 20
"""How many are drawn from each box, and from each image's background."""
_MOST_BOXES = 15
_RIM = 0.15
"""The share of a box's width and height, on each side, that is mostly not its object."""
_WHITENING = 0.125
"""Principal components are divided by their variance to this power: a half would whiten them."""
_CLASS_CHANNEL = 0.5
_INSIDE_CHANNEL = 0.5


class Projection(NamedTuple):
    """A ``(backbone's channels, few)`` matrix, and how a flipped image permutes its channels."""

    matrix: np.ndarray
    mirror: np.ndarray


def sample_cells(
    name: str, images: Sequence[LabelledImage], cells_of: CellsOf, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Give ``(N, channels)`` cells on the class's objects, and others on all else."""

    def draw(cells: np.ndarray, masks: np.ndarray) -> list[np.ndarray]:
        return [random.choice(cells[mask], _CELLS) for mask in masks[:_MOST_BOXES] if mask.any()]

    own: list[np.ndarray] = []
    others: list[np.ndarray] = []
    for image in images:
        pixels = image.picture.read()
        cells = cells_of(pixels)
        down, across = np.divide(cells.shape[:2], pixels.shape[:2])
        boxes = image.boxes * np.array([across, down, across, down])
        is_own = image.is_of(name)
        outside = ~_covered(boxes[is_own], cells.shape, rim=0).any(axis=0)
        cores = _covered(boxes, cells.shape, _RIM)
        own += draw(cells, cores[is_own & ~image.difficult])
        others += draw(cells, np.array([outside, *(cores[~is_own] & outside)]))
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
        pixels = image.picture.read()
        plain += list(cells_of(pixels))
        flipped += list(np.fliplr(cells_of(np.fliplr(pixels))))
    return np.concatenate(plain), np.concatenate(flipped)


def _covered(boxes: np.ndarray, shape: tuple[int, ...], rim: float) -> np.ndarray:
    """Give ``(N, rows, columns)`` masks of the cells that boxes touch, less their rims."""
    inset = rim * (boxes[:, 2:] - boxes[:, :2])
    left, top, right, bottom = (boxes + np.c_[inset, -inset]).T[..., None, None]
    y, x = np.ogrid[: shape[0], : shape[1]]
    return (x + 1 > left) & (x < right) & (y + 1 > top) & (y < bottom)


def fit_projection(
    own: np.ndarray, others: np.ndarray, pairs: tuple[np.ndarray, np.ndarray], channels: int
) -> Projection:
    """Keep the principal components, a direction that separates the class, and the constant.

    Args:
        own: Cells on the class's objects.
        others: Cells on other objects and on the background.
        pairs: Cells of some images, and the same cells as computed in their mirror images.
        channels: How many to keep, at most.
    """
    mean = others.mean(axis=0)
    own, others = (own - mean)[:, :-1], (others - mean)[:, :-1]
    axes = np.c_[_principal_axes(own, others, channels - 2), _class_axis(own, others)]
    centring = np.vstack([axes, -mean[:-1] @ axes])
    rotation, mirror = mirror_basis(pairs[0] @ centring, pairs[1] @ centring)
    inside = np.zeros(len(centring))
    inside[-1] = _INSIDE_CHANNEL
    matrix = np.c_[centring @ rotation, inside].astype(np.float32)
    return Projection(matrix, np.append(mirror, len(mirror)))


def mirror_basis(cells: np.ndarray, flipped: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give a rotation of the channels after which a flip nearly permutes them, and the permutation.

    Flipping an image keeps most directions of a feature ("fur") and negates a few ("left edge").
    They are the eigenvectors of the correlation between ``cells`` and their ``flipped`` selves.
    The sum and the difference of a kept and a negated direction swap places, as HOG's bins do.
    """
    correlation = cells.T @ flipped
    values, axes = np.linalg.eigh(correlation + correlation.T)
    count = min(int((values < 0).sum()), len(values) // 2)
    negated, kept, rest = np.split(axes, [count, 2 * count], axis=1)
    mirror = np.r_[count : 2 * count, :count, 2 * count : len(values)]
    return np.c_[(kept + negated) / np.sqrt(2), (kept - negated) / np.sqrt(2), rest], mirror


def reprojected(model: PartModel, matrix: np.ndarray, cells: np.ndarray) -> PartModel:
    """Move a model's filters to the channels of another projection ``matrix``.

    The new filters are the least-squares match of the old ones' responses to ``cells``.
    """
    mapping = np.linalg.lstsq(cells @ matrix, cells @ model.projection)[0].T.astype(np.float32)

    def moved(view: Component) -> Component:
        parts = tuple(replace(part, filter=part.filter @ mapping) for part in view.parts)
        return replace(view, root=view.root @ mapping, parts=parts)

    return PartModel(model.name, tuple(map(moved, model.views)), part_octave=model.part_octave)


def _principal_axes(own: np.ndarray, others: np.ndarray, count: int) -> np.ndarray:
    """Give ``(channels, count)`` principal axes, with both sets of cells weighted equally.

    They are scaled so that the class's projected cells have unit length on average.
    """
    moments = own.T @ own / len(own) + others.T @ others / len(others)
    size = len(moments)
    variances, axes = linalg.eigh(moments, subset_by_index=(max(size - count, 0), size - 1))
    axes /= variances.clip(1e-8) ** _WHITENING
    return axes / max(np.linalg.norm(own @ axes) / np.sqrt(len(own)), 1e-8)


def _class_axis(own: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Give the direction in which logistic regression separates the class from all else.

    Look-alikes often differ along directions of low variance, which the principal axes miss.
    """
    labels = np.repeat([1, 0], [len(own), len(others)])
    axis = LogisticRegression(class_weight="balanced").fit(np.r_[own, others], labels).coef_[0]
    return axis * _CLASS_CHANNEL / max(float(np.mean(own @ axis)), 1e-8)
