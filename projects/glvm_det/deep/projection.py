"""Choosing the few channels through which one class reads the backbone's many.

All cells here are ``(N, channels)`` rows of ``BackboneFeatures.cells``, which end in a one.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg
from sklearn.linear_model import LogisticRegression

from glvm_det.parts.model import Component, PartModel

_WHITENING = 0.125
"""Principal components are divided by their variance to this power: a half would whiten them."""
_CLASS_CHANNEL = 0.5
_INSIDE_CHANNEL = 0.5


class Projection(NamedTuple):
    """A ``(backbone's channels, few)`` matrix, and how a flipped image permutes its channels."""

    matrix: np.ndarray
    mirror: np.ndarray


def fit_projection(
    own: np.ndarray, others: np.ndarray, pairs: tuple[np.ndarray, np.ndarray], channels: int
) -> Projection:
    """Keep the principal components, the direction that tells the class apart, and the one.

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


def translated(model: PartModel, matrix: np.ndarray, cells: np.ndarray) -> PartModel:
    """Give filters on the channels of ``matrix`` that respond to ``cells`` most like a model's."""
    mapping = np.linalg.lstsq(cells @ matrix, cells @ model.projection)[0].T.astype(np.float32)

    def moved(view: Component) -> Component:
        parts = tuple(replace(part, filter=part.filter @ mapping) for part in view.parts)
        return replace(view, root=view.root @ mapping, parts=parts)

    return PartModel(model.name, tuple(map(moved, model.views)), part_octave=model.part_octave)


def _principal_axes(own: np.ndarray, others: np.ndarray, count: int) -> np.ndarray:
    """Weigh the class as much as all else, and scale its cells to unit length on average."""
    moments = own.T @ own / len(own) + others.T @ others / len(others)
    size = len(moments)
    variances, axes = linalg.eigh(moments, subset_by_index=(max(size - count, 0), size - 1))
    axes /= variances.clip(1e-8) ** _WHITENING
    return axes / max(np.linalg.norm(own @ axes) / np.sqrt(len(own)), 1e-8)


def _class_axis(own: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Look-alikes often differ along directions of low variance, which this one gathers."""
    labels = np.repeat([1, 0], [len(own), len(others)])
    axis = LogisticRegression(class_weight="balanced").fit(np.r_[own, others], labels).coef_[0]
    return axis * _CLASS_CHANNEL / max(float(np.mean(own @ axis)), 1e-8)
