"""The selectors that the paper compares k-DPP with.

The first three return `k` rows in the order picked. The last two see each animal once, in a stream,
and ignore its pose. They number the `stored` animals first and the arriving ones after them, and
return the numbers of those that the memory holds at the end.
"""

from collections import defaultdict
from collections.abc import Sequence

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


def reservoir(stored: int, arriving: int, seen: int, size: int, seed: int = 0) -> Indices:
    """Reservoir sampling, as in DER++: all animals so far are equally likely to be held.

    `seen` counts the animals that arrived earlier, of which `stored` remain.
    """
    rng = np.random.default_rng(seed)
    held = rng.permutation(stored)[:size].tolist()
    for count in range(arriving):
        if len(held) < size:
            held.append(stored + count)
        elif (slot := rng.integers(seen + count + 1)) < size:
            held[slot] = stored + count
    return np.sort(np.array(held, dtype=np.intp))


def greedy_balance(
    stored: Sequence[str], arriving: Sequence[str], size: int, seed: int = 0
) -> Indices:
    """GDumb's sampler, given each animal's species. The new animals arrive in a random order.

    While there is room every animal is held. After that, one is held only if its species has less
    than an equal share, and it displaces a random animal of the largest species.
    """
    rng = np.random.default_rng(seed)
    species = [*stored, *arriving]
    held: dict[str, list[int]] = defaultdict(list)
    arrivals = len(stored) + rng.permutation(len(arriving))
    for count, index in enumerate([*range(len(stored)), *arrivals]):
        own = held[species[index]]
        if count >= size:
            if len(own) >= size / len(held):
                continue
            largest = max(held.values(), key=len)
            largest.pop(rng.integers(len(largest)))
        own.append(index)
    return np.array(sorted(index for group in held.values() for index in group), dtype=np.intp)
