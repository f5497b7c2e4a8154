"""Greedy MAP inference for a k-DPP with an RBF kernel (equations 4, 5 and 8).

Adding row i to the chosen set S multiplies det(L_S) by q_i² (1 - e_i), where q_i is the row's
quality and e_i = K_iS K_SS⁻¹ K_Si is the share of it that S already explains. We keep e_i itself:
for distant poses 1 - e_i rounds to 1, every row ties, and the textbook greedy returns file order.

e_i only grows, so an out-of-date value bounds a row's gain. Each round therefore picks among a
shortlist for as long as its best row beats every outsider's bound, then brings the others up to
date with one matrix product. Rows that are far behind sleep through those updates, until their
bound is in the way. The picks are those of plain greedy search, and memory is O(Nk).
"""

import numpy as np
from numpy.typing import ArrayLike

from .rows import Floats, Indices, checked_rows, squared_norms, typical_first

SHORTLIST = 192
MARGIN = 1.6  # With a share s of the picks to come, MARGIN * s of the rows stay awake.
SPENT = 1e-11  # A row with less than this left unexplained is a copy, to rounding error.
LOG_UNDERFLOW = -460.0  # Below this, e_i is kept as a logarithm.
LOG_FLOOR = -280.0  # Smaller kernel values change nothing, and their products are slow subnormals.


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

    by_quality = np.argsort(-weights, kind="stable")  # So that copies differ in a fixed way.
    order = by_quality[typical_first(rows[by_quality])]
    rows, weights = rows[order], weights[order]
    kernel = _Kernel(rows, default_gamma(rows) if gamma is None else gamma)
    search = _Search(kernel, -2 * np.log(weights / weights.max()), k)
    search.pick_far_apart()
    search.pick_by_gain()
    search.pick_farthest()
    return order[search.picks]


def default_gamma(features: ArrayLike) -> float:
    """Return one over the mean squared distance between rows, which suits any unit of length."""
    spread = 2 * float(np.var(np.asarray(features, dtype=np.float64), axis=0).sum())
    return 1 / spread if spread > 0 else 1.0


class _Kernel:
    """Blocks of the kernel matrix on demand. -|x - y|² is one product of lengthened rows."""

    def __init__(self, rows: Floats, gamma: float) -> None:
        rows = rows - rows.mean(axis=0)
        norms, ones = squared_norms(rows), np.ones(len(rows))
        self.left = np.column_stack([2 * rows, -norms, -ones])
        self.right = np.column_stack([rows, ones, norms])
        self.gamma = gamma

    def closeness(self, row: int) -> Floats:
        """Return minus the squared distance from `row` to every row."""
        return self.right @ self.left[row]

    def __call__(self, some: Indices, others: Indices | list[int]) -> Floats:
        block = self.right.take(some, axis=0) @ (self.gamma * self.left[others]).T
        return np.exp(np.clip(block, LOG_FLOOR, 0, out=block), out=block)


class _Search:
    """The picks so far, and an incremental Cholesky factor that says what they explain.

    The rows that are `awake` fill the first slots, and the sleepers follow, the latest first.
    """

    def __init__(self, kernel: _Kernel, handicap: Floats, k: int) -> None:
        self.kernel, self.k = kernel, k
        self.picks: list[int] = []
        self.cholesky = np.eye(k)  # Of K_SS.
        self.awake = len(handicap)
        self.naps: list[tuple[int, int]] = []  # Where a group ends, and the picks that it knows.
        # These have one entry for each slot.
        self.rows = np.arange(len(handicap))
        self.handicap = handicap  # -log q², zero for the best rows and infinite once picked.
        self.factor = np.empty((len(handicap), k))  # chol(K_SS)⁻¹ K_Si
        self.explained = np.zeros(len(handicap))

    def pick_far_apart(self) -> None:
        """Pick while e_i would underflow. K_SS is then the identity, so e_i = Σ_j K_ij²."""
        log_explained = np.where(self.handicap == 0, -np.inf, np.inf)
        while len(self.picks) < self.k and log_explained.min() < LOG_UNDERFLOW:
            self.picks.append(best := int(log_explained.argmin()))
            added = 2 * self.kernel.gamma * self.kernel.closeness(best)
            matters = np.flatnonzero(added > log_explained - 40)
            log_explained[matters] = np.logaddexp(log_explained[matters], added[matters])
            log_explained[best] = self.handicap[best] = np.inf

    def pick_by_gain(self) -> None:
        """Pick in rounds, until there are enough or no row adds anything."""
        known = 0
        while len(self.picks) < self.k:
            self._update(slice(self.awake), known)
            known = len(self.picks)
            self._wake_those_in_the_way()
            self._put_laggards_to_sleep()
            costs = _costs(self.explained, self.handicap)
            if costs.min() == np.inf:
                return
            shortlist = np.argsort(costs[: self.awake])[:SHORTLIST]
            costs[shortlist] = np.inf
            self._play_round(shortlist[np.argsort(self.rows[shortlist])], bound=costs.min())

    def pick_farthest(self) -> None:
        """Fill the remaining places, each with the row farthest from all picks."""
        if len(self.picks) == self.k:
            return
        closeness = np.full(len(self.rows), -np.inf)
        for count in range(self.k):
            if count == len(self.picks):
                self.picks.append(int(closeness.argmin()))
            np.maximum(closeness, self.kernel.closeness(self.picks[count]), out=closeness)
            closeness[self.picks[count]] = np.inf

    def _play_round(self, slots: Indices, bound: float) -> None:
        rows, start = self.rows[slots], len(self.picks)
        earlier = self.factor[slots, :start]
        residual = self.kernel(rows, rows) - earlier @ earlier.T
        explained, handicap = self.explained[slots], self.handicap[slots]
        factor = np.empty_like(residual)
        won: list[int] = []
        for count in range(min(len(slots), self.k - start)):
            costs = _costs(explained, handicap)
            best = int(costs.argmin())
            if costs[best] > bound or costs[best] == np.inf:
                break
            pivot = (1 - explained[best]) ** 0.5
            factor[count] = (residual[best] - factor[:count, best] @ factor[:count]) / pivot
            factor[count, best] = pivot
            explained += factor[count] ** 2
            handicap[best] = np.inf
            won.append(best)

        self.picks += rows[won].tolist()
        self.handicap[slots] = handicap
        added = np.hstack([earlier[won], np.tril(factor[: len(won), won].T)])
        self.cholesky[start : len(self.picks), : len(self.picks)] = added

    def _update(self, slots: slice, known: int) -> None:
        """Tell `slots` of all picks after the first `known`, by forward substitution in blocks."""
        for start in range(known, len(self.picks), SHORTLIST):
            new = slice(start, min(start + SHORTLIST, len(self.picks)))
            block = self.kernel(self.rows[slots], self.picks[new])
            block -= self.factor[slots, :start] @ self.cholesky[new, :start].T
            # SciPy has a triangular solver, but its threads and NumPy's fight: ten times slower.
            self.factor[slots, new] = block = block @ np.linalg.inv(self.cholesky[new, new].T)
            self.explained[slots] += squared_norms(block)

    def _put_laggards_to_sleep(self) -> None:
        """Keep rows awake in proportion to the picks that remain. A wrong guess only costs time."""
        known = len(self.picks)
        kept = int(MARGIN * len(self.rows) * (1 - known / self.k)) + SHORTLIST
        if kept > self.awake - SHORTLIST:
            return
        costs = _costs(self.explained[: self.awake], self.handicap[: self.awake])
        best, worst = np.split(np.argpartition(costs, kept), [kept])
        swapped = np.concatenate([best[best >= kept], worst[worst < kept]])
        for values in (self.rows, self.handicap, self.explained, self.factor[:, :known]):
            values[swapped] = values[swapped[::-1]]
        self.naps.append((self.awake, known))
        self.awake = kept

    def _wake_those_in_the_way(self) -> None:
        while self.naps:
            costs = _costs(self.explained, self.handicap)
            if costs[: self.awake].min() < costs[self.awake :].min():
                return
            end, known = self.naps.pop()
            self._update(slice(self.awake, end), known)
            self.awake = end


def _costs(explained: Floats, handicap: Floats) -> Floats:
    """Return -log(q² (1 - e)), which keeps every digit of a tiny e; infinite for spent rows."""
    costs = handicap - np.log1p(-np.minimum(explained, 1 - SPENT))
    costs[explained >= 1 - SPENT] = np.inf
    return costs
