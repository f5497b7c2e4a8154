"""The paper's "k-DPP w/ clustering": a linear kernel (equation 6) inside k-means clusters."""

import math
from collections.abc import Iterator
from itertools import islice, zip_longest

import numpy as np
from numpy.typing import ArrayLike

from .rows import Floats, Indices, checked_rows, squared_norms, typical_first


def clustered_kdpp(features: ArrayLike, k: int, seed: int = 0) -> Indices:
    """Return exactly `k` distinct rows of `features` (N, D), in the order picked.

    A linear kernel has rank D at most, so one k-DPP yields no more than D rows. We make
    ceil(k / D) clusters, which take turns to pick, so that any prefix draws on all of them. When a
    cluster is small or of low rank the others go on, and a cluster whose picks span it starts a
    new k-DPP on the rows that it has left.
    """
    from scipy.cluster.vq import kmeans  # SciPy is slow to import, and only this needs it.
    from scipy.spatial.distance import cdist

    rows = checked_rows(features, k)
    if k == 0:
        return np.empty(0, dtype=np.intp)
    order = typical_first(rows)
    rows = rows[order]
    centres, _ = kmeans(rows, math.ceil(k / rows.shape[1]), iter=3, rng=seed)
    cluster_of = cdist(rows, centres).argmin(axis=1)
    clusters = [np.flatnonzero(cluster_of == cluster) for cluster in np.unique(cluster_of)]
    queues = [_linear_greedy(rows, members) for members in clusters]
    in_turn = (pick for turn in zip_longest(*queues) for pick in turn if pick is not None)
    return order[list(islice(in_turn, k))]


def _linear_greedy(rows: Floats, members: Indices) -> Iterator[int]:
    """Yield all `members`, each the one farthest from the span of those before: greedy MAP."""
    while len(members):
        residual = rows[members]
        noise = 1e-12 * squared_norms(residual).max()
        while len(members):
            gains = squared_norms(residual)
            best = int(gains.argmax())
            if gains[best] < noise:
                break
            yield int(members[best])
            if gains[best] > 0:
                residual -= np.outer(residual @ residual[best], residual[best] / gains[best])
            members = np.delete(members, best)
            residual = np.delete(residual, best, axis=0)
