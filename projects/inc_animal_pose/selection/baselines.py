"""The selectors that the paper compares k-DPP with. Each returns `k` rows in the order picked."""

import numpy as np
from numpy.typing import ArrayLike

from .rows import Indices, checked_rows, squared_norms, typical_first


def random_subset(features: ArrayLike, k: int, seed: int = 0) -> Indices:
    """Draw `k` rows uniformly, without replacement."""
    return np.random.default_rng(seed).permutation(len(checked_rows(features, k)))[:k]


def nearest_to_mean(features: ArrayLike, k: int) -> Indices:
    """Take the `k` rows nearest the mean row: what the pose paper calls herding."""
    return typical_first(checked_rows(features, k))[:k]


def herding(features: ArrayLike, k: int) -> Indices:
    """iCaRL's herding: each pick brings the mean of the picks closest to the mean of all rows."""
    rows = checked_rows(features, k)
    order = typical_first(rows)
    picks = np.empty(k, dtype=np.intp)
    if k == 0:
        return picks
    offsets = rows[order] - rows[order].mean(axis=0)
    norms = squared_norms(offsets)
    drift = np.zeros(rows.shape[1])  # The sum of the picks' offsets from the mean.
    for count in range(k):
        best = np.argmin(norms + 2 * (offsets @ drift))  # |drift + offset|², less |drift|².
        picks[count] = best
        drift += offsets[best]
        norms[best] = np.inf
    return order[picks]
