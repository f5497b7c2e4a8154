"""A species' mean shape, which gives any pose a centre and a heading."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from inc_animal_pose.footage.geometry import Points

_ROUNDS = 10
_MOST_POSES = 500
#: A point is steady if it has this share of the mean weight.
_STEADY = 0.3
_TINY = 1e-9


@dataclass(frozen=True, eq=False)
class Template:
    """A mean shape about the origin. Its unit is the length of an animal.

    Attributes:
        points: (K,).
        weights: (K,) each point's say in a fit. Points of the trunk have more than those of limbs.
    """

    points: Points
    weights: NDArray[np.float64]

    @classmethod
    def of(cls, poses: Points, flips: Sequence[int] | None) -> "Template":
        """The generalised Procrustes mean of (N, K) poses, and of their mirror images if known.

        Its long axis is the x axis. Its origin is halfway along the steady points, so that an
        animal has the same centre whichever end is taken for its head.
        """
        if flips is not None:
            poses = np.concatenate([poses, np.conj(poses)[:, flips]])
        labelled = np.isfinite(poses)
        counts = labelled.sum(axis=0).clip(1)
        fullest = labelled.sum(axis=1).argmax()
        template = cls(np.nan_to_num(poses[fullest]), labelled[fullest] * _rigidity(poses))
        for _ in range(_ROUNDS):
            aligned = template.align(poses)
            mean = np.nansum(aligned, axis=0) / counts
            variances = np.nansum(abs(aligned - mean) ** 2, axis=0) / counts
            weights = labelled.any(axis=0) * _inverse(variances)
            template = cls(mean - np.average(mean, weights=weights), weights / weights.sum())
        long_axis = np.exp(0.5j * np.angle((template.points**2).sum()))
        points = template.points / long_axis
        along = points.real[template.weights > _STEADY * template.weights.mean()]
        return cls(points - (along.min() + along.max()) / 2, template.weights)

    def fit(
        self, poses: Points, trust: NDArray[np.floating] | float = 1.0
    ) -> tuple[Points, Points]:
        """The centres and the unit headings that lay the template on (..., K) poses best.

        The poses are in the template's unit. `trust` weighs each of their points.
        """
        weights = np.isfinite(poses) * (self.weights * trust + _TINY)
        weights = weights / (weights.sum(axis=-1, keepdims=True) + _TINY**2)
        poses = np.where(weights > 0, poses, 0)
        own_mean = (weights * self.points).sum(axis=-1, keepdims=True)
        covariance = (weights * poses * np.conj(self.points - own_mean)).sum(axis=-1)
        headings = np.exp(1j * np.angle(covariance + _TINY))
        return (weights * poses).sum(axis=-1) - headings * own_mean[..., 0], headings

    def align(self, poses: Points) -> Points:
        """(N, K) poses, each moved and turned onto the template."""
        centres, headings = self.fit(poses)
        return (poses - centres[:, None]) / headings[:, None]


def _rigidity(poses: Points) -> NDArray[np.float64]:
    """(K,) first weights, which need no alignment: how steady each point's distances to others are.

    From equal weights, a long tail would turn the fit by its leverage, and then seem steady.
    """
    distances = np.ma.masked_invalid(abs(poses[:_MOST_POSES, :, None] - poses[:_MOST_POSES, None]))
    return _inverse(np.ma.median(distances.var(axis=0), axis=1).filled(1))


def _inverse(variances: NDArray[np.float64]) -> NDArray[np.float64]:
    """Weights by inverse variance, with a floor so that no single point decides a fit."""
    return 1 / (variances + np.median(variances) / 2 + _TINY)
