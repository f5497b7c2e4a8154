"""Greedy MAP inference for a k-DPP with an RBF kernel (equations 4, 5 and 8).

Adding row i to the chosen set S multiplies det(L_S) by q_i² (1 - e_i), where q_i is the row's
quality and e_i = K_iS K_SS⁻¹ K_Si is the share of it that S already explains. We keep e_i itself:
for distant poses 1 - e_i rounds to 1, every row ties, and the textbook greedy returns file order.

This is the fast greedy search of Chen, Zhang and Zhou (2018), with kernel rows computed only when
they are needed, so memory is O(Nk).
"""

import numpy as np
from numpy.typing import ArrayLike

from .rows import Floats, Indices, checked_rows, squared_norms, typical_first

#: How many likely picks get their kernel rows from one matrix product. It changes no pick.
BLOCK = 24
#: A row with less than this left unexplained is a copy of the picks, to rounding error.
MIN_UNEXPLAINED = 1e-11
#: While log e_i is below this, it is kept as a logarithm.
LOG_UNDERFLOW = -460.0
#: Smaller kernel values change nothing, and their products are subnormal numbers, which are slow.
LOG_FLOOR = -280.0


def rbf_kdpp(
    features: ArrayLike,
    k: int,
    gamma: float | None = None,
    quality: ArrayLike | None = None,
) -> Indices:
    """Return exactly `k` distinct, diverse rows of `features` (N, D), in the order picked.

    The kernel is exp(-gamma |x - y|²), with `default_gamma` unless given. `quality` is a positive
    weight for each row, which trades against diversity. The first pick is the row nearest the
    mean (of those with the highest quality), the picks for a smaller `k` are a prefix, and the
    order of the rows does not matter. A large gamma gives farthest-point sampling, which also
    fills the places that remain once every row is explained.
    """
    rows = checked_rows(features, k)
    weights = np.ones(len(rows)) if quality is None else np.asarray(quality, dtype=np.float64)
    if weights.shape != (len(rows),) or not (np.isfinite(weights) & (weights > 0)).all():
        raise ValueError(f"quality must be {len(rows)} positive, finite numbers, one for each row")
    if gamma is not None and not 0 <= gamma < np.inf:
        raise ValueError(f"gamma must be finite and not negative, not {gamma}")
    if k == 0:
        return np.empty(0, dtype=np.intp)

    by_quality = np.argsort(-weights, kind="stable")  # Of two equal rows, the better comes first.
    order = by_quality[typical_first(rows[by_quality])]
    rows, weights = rows[order], weights[order]
    kernel = _Kernel(rows, default_gamma(rows) if gamma is None else gamma)
    penalties = -2 * np.log(weights / weights.max())
    picks = _pick_in_logs(kernel, penalties, k)
    picks = _pick_by_gain(kernel, penalties, k, picks)
    return order[_pick_farthest(kernel, k, picks)]


def default_gamma(features: ArrayLike) -> float:
    """Return one over the mean squared distance between rows, which suits any unit of length."""
    spread = 2 * float(np.var(np.asarray(features, dtype=np.float64), axis=0).sum())
    return 1 / spread if spread > 0 else 1.0


def typicality(features: ArrayLike) -> Floats:
    """The density at each row: its mean similarity to all rows, at twice the default gamma."""
    rows = checked_rows(features, 0)
    kernel = _Kernel(rows, 2 * default_gamma(rows))
    blocks = np.array_split(np.arange(len(rows)), len(rows) // BLOCK + 1)
    return np.concatenate([kernel.rows(block).mean(axis=1) for block in blocks])


class _Kernel:
    """Rows of the N x N kernel matrix, on demand."""

    def __init__(self, rows: Floats, gamma: float) -> None:
        # |x - y|² is the dot product of (-2x, |x|², 1) and (y, 1, |y|²).
        rows = rows - rows.mean(axis=0)
        norms, ones = squared_norms(rows), np.ones(len(rows))
        self._left = np.column_stack([-2 * rows, norms, ones])
        self._right = np.vstack([rows.T, ones, norms])
        self.gamma = gamma

    def squared_distances(self, row: int) -> Floats:
        """(N,), from `row` to every row."""
        return self._left[row] @ self._right

    def rows(self, some: Indices) -> Floats:
        """(len(some), N) kernel values."""
        logs = (-self.gamma * self._left[some]) @ self._right
        return np.exp(np.clip(logs, LOG_FLOOR, 0, out=logs), out=logs)


def _pick_in_logs(kernel: _Kernel, penalties: Floats, k: int) -> list[int]:
    """The first picks, while e_i would underflow. K_SS is then the identity, so e_i = Σ_j K_ij²."""
    picks: list[int] = []
    log_explained = np.where(penalties == 0, -np.inf, np.inf)  # Only the best quality can win.
    while len(picks) < k and log_explained.min() < LOG_UNDERFLOW:
        best = int(log_explained.argmin())
        picks.append(best)
        added = -2 * kernel.gamma * kernel.squared_distances(best)
        changed = added > log_explained - 40  # A smaller term is lost in rounding.
        log_explained[changed] = np.logaddexp(log_explained[changed], added[changed])
        log_explained[best] = np.inf
    return picks


def _pick_by_gain(kernel: _Kernel, penalties: Floats, k: int, first: list[int]) -> list[int]:
    """Extend the `first` picks until there are `k`, or until no row adds anything.

    Row j of `factor` is the j-th step of an incremental Cholesky factorisation of the kernel, so
    e_i is the squared length of column i. `penalties` is -log q_i².
    """
    picks = list(first)
    if len(picks) == k:
        return picks
    factor = np.empty((k, len(penalties)))
    factor[: len(picks)] = kernel.rows(np.array(picks))
    explained = squared_norms(factor[: len(picks)].T)
    explained[picks] = 1
    # Kernel rows of likely picks, less the part that the first `start` picks explain.
    residuals: dict[int, Floats] = {}
    for count in range(len(picks), k):
        costs = penalties - np.log1p(-np.minimum(explained, 1 - MIN_UNEXPLAINED))
        costs[explained >= 1 - MIN_UNEXPLAINED] = np.inf
        best = int(costs.argmin())
        if costs[best] == np.inf:
            break
        if best not in residuals:
            start = count
            likely = np.union1d(best, np.argpartition(costs, min(BLOCK, len(costs) - 1))[:BLOCK])
            block = kernel.rows(likely) - factor[:start, likely].T @ factor[:start]
            residuals = dict(zip(likely.tolist(), block, strict=True))
        residual = residuals[best] - factor[start:count, best] @ factor[start:count]
        factor[count] = residual / np.sqrt(1 - explained[best])
        explained += factor[count] ** 2
        explained[best] = 1
        picks.append(best)
    return picks


def _pick_farthest(kernel: _Kernel, k: int, first: list[int]) -> list[int]:
    """Extend the `first` picks to `k`, each time with the row farthest from all picks."""
    picks = list(first)
    if len(picks) == k:
        return picks
    distances = kernel.squared_distances(picks[0])
    for count in range(k):
        if count == len(picks):
            picks.append(int(distances.argmax()))
        distances = np.minimum(distances, kernel.squared_distances(picks[count]))
        distances[picks[count]] = -np.inf
    return picks
