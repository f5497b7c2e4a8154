"""Coordinate ascent on the dual of an SVM in which each example has several linear pieces.

An example's margin is the least of its *planes'* dot products with the weights. Each plane has a
dual variable α >= 0, and ``w = max(floor, Σ α · plane / penalty)``. With the hinge, an example's
variables sum to at most its cost. This is LIBLINEAR's method, extended to planes that share a
slack variable, to lower limits on weights, and to warm starts.
"""

from collections.abc import Sequence

import numpy as np
from numba import uint64

from glvm_det.compiling import compiled
from glvm_det.glvm.problem import Example, Objective

_MAX_SWEEPS = 2000


class WorkingSet:
    """The planes found so far for one bound, and their dual variables.

    Planes are rows of one array. Row 0 is all zeros, and stands for each example's slack.
    """

    def __init__(self, examples: Sequence[Example], objective: Objective, n_weights: int) -> None:
        self._examples, self._objective = examples, objective
        self._costs = objective.costs(examples)
        self._inverse_penalty = np.full(n_weights, 1 / objective.penalty, np.float32)
        self._floor = np.full(n_weights, objective.floor, np.float32)
        self._unclipped = np.zeros(n_weights, np.float32)
        self._weights = np.maximum(self._unclipped, self._floor)
        self._random = np.random.default_rng(0)

        runs = max(len(example.score.support) for example in examples)
        self._supports = np.zeros((len(examples), runs, 2), np.int64)
        for support, example in zip(self._supports, examples, strict=True):
            support[: len(example.score.support)] = example.score.support
        width = int(np.diff(self._supports).sum(axis=1).max())

        rows = 1 + 3 * len(examples)  # Rows take no memory until they are written.
        self._planes = np.empty((rows, width), np.float32)
        self._planes[0] = 0
        self._alphas = np.zeros(rows)
        self._rows: dict[tuple[int, bytes], int] = {}
        self._spare = list(range(rows - 1, 0, -1))

    def add(self, index: int, strategy: np.ndarray, alpha: float = 0.0) -> None:
        """Give example ``index`` the plane of ``strategy``, and add ``alpha`` to its variable."""
        key = (index, strategy.tobytes())
        if key not in self._rows:
            example = self._examples[index]
            row = self._rows[key] = self._spare_row()
            example.score.plane(example.features, strategy, example.label, self._planes[row])
        if alpha:
            row = self._rows[key]
            self._alphas[row] += alpha
            _move(self._planes, row, 0, alpha, self._supports[index], self._state)

    def solve(self, gap: float) -> np.ndarray:
        """Ascend until the duality gap on these planes is under ``gap``, and give the weights."""
        owners = np.array([index for index, _ in self._rows], np.int64)
        rows = np.array(list(self._rows.values()), np.int64)[np.argsort(owners, kind="stable")]
        counts = np.bincount(owners, minlength=len(self._examples))
        starts = np.concatenate([[0], np.cumsum(counts)])
        squared = self._objective.loss == "squared_hinge"
        problem = (self._planes, self._alphas, rows, starts, self._supports, self._costs, squared)

        # Sweeps skip the examples that have no gap. The last one checks all of them.
        everyone = active = np.flatnonzero(counts)
        for _ in range(_MAX_SWEEPS):
            order = self._random.permutation(active)
            gaps = _sweep(order, *problem, self._state)
            if gaps.sum() > gap:
                active = order[gaps > 0]
            elif len(active) < len(everyone):
                active = everyone
            else:
                break
        for key in [key for key, row in self._rows.items() if self._alphas[row] == 0]:
            self._spare.append(self._rows.pop(key))
        return self._weights.copy()

    def value(self) -> float:
        """Give the dual objective, which is a lower limit on the minimum of the bound."""
        weights = self._weights.astype(float)
        conjugate = np.sum(self._objective.penalty * weights * (self._unclipped - weights / 2))
        value = self._alphas.sum() - conjugate
        if self._objective.loss == "squared_hinge":
            totals = np.array([sum(alpha for _, alpha in duals) for duals in self.duals()])
            value -= np.sum(totals**2 / (4 * self._costs))
        return float(value)

    def duals(self) -> list[list[tuple[np.ndarray, float]]]:
        """Give each example's strategies, with their dual variables."""
        duals: list[list[tuple[np.ndarray, float]]] = [[] for _ in self._examples]
        for (index, strategy), row in self._rows.items():
            duals[index].append((np.frombuffer(strategy, np.int32), float(self._alphas[row])))
        return duals

    @property
    def n_supporting(self) -> int:
        """How many examples have a plane."""
        return len({index for index, _ in self._rows})

    @property
    def _state(self) -> tuple[np.ndarray, ...]:
        return self._weights, self._unclipped, self._inverse_penalty, self._floor

    def _spare_row(self) -> int:
        if not self._spare:
            old = len(self._alphas)
            new = old + max(256, old // 8)
            # Resizing in place spares a copy of what may be the largest array in the process.
            self._planes.resize((new, self._planes.shape[1]), refcheck=False)
            self._alphas.resize(new, refcheck=False)
            self._spare = list(range(new - 1, old - 1, -1))
        return self._spare.pop()


@compiled(fastmath={"reassoc", "contract"})
def _sweep(
    order: np.ndarray,
    planes: np.ndarray,
    alphas: np.ndarray,
    rows: np.ndarray,
    starts: np.ndarray,
    supports: np.ndarray,
    costs: np.ndarray,
    squared: bool,
    state: tuple[np.ndarray, ...],
) -> np.ndarray:
    """In each example, move dual mass from its least to its most violated plane.

    Gives the duality gap that each example had before its step.
    """
    gaps = np.zeros(len(order))
    for visit, example in enumerate(order):
        own, support = rows[starts[example] : starts[example + 1]], supports[example]
        cost, total = costs[example], 0.0
        for row in own:
            total += alphas[row]
        slack_mass = np.inf if squared else cost - total
        slack_level = total / (2 * cost) if squared else 0.0

        up, highest = 0, slack_level
        down, lowest = 0, slack_level if slack_mass > 1e-9 * cost else np.inf
        worst, earned = 0.0, 0.0
        for row in own:
            violation = 1.0 - _dot(planes[row], support, state[0])
            worst = max(worst, violation)
            earned += alphas[row] * violation
            if violation > highest:
                up, highest = row, violation
            if violation < lowest and alphas[row] > 0:
                down, lowest = row, violation
        if highest <= lowest:
            continue
        loss = cost * worst**2 + total**2 / (4 * cost) if squared else cost * worst
        gaps[visit] = loss - earned

        curvature = _squared_distance(planes[up], planes[down], support, state[2])
        if squared and (up == 0 or down == 0):
            curvature += 1 / (2 * cost)
        step = min((highest - lowest) / max(curvature, 1e-30), alphas[down] if down else slack_mass)
        alphas[up] += step
        alphas[down] -= step
        alphas[0] = 0
        _move(planes, up, down, step, support, state)
    return gaps


@compiled(fastmath=True)
def _dot(plane: np.ndarray, support: np.ndarray, weights: np.ndarray) -> np.float32:
    total, p = np.float32(0), uint64(0)
    for run in range(len(support)):
        w, length = uint64(support[run, 0]), uint64(support[run, 1] - support[run, 0])
        for i in range(length):
            total += plane[p + i] * weights[w + i]
        p += length
    return total


@compiled(fastmath=True)
def _squared_distance(
    a: np.ndarray, b: np.ndarray, support: np.ndarray, scale: np.ndarray
) -> np.float32:
    total, p = np.float32(0), uint64(0)
    for run in range(len(support)):
        w, length = uint64(support[run, 0]), uint64(support[run, 1] - support[run, 0])
        for i in range(length):
            difference = a[p + i] - b[p + i]
            total += difference * difference * scale[w + i]
        p += length
    return total


@compiled(fastmath={"contract", "nnan"})
def _move(
    planes: np.ndarray,
    up: int,
    down: int,
    step: float,
    support: np.ndarray,
    state: tuple[np.ndarray, ...],
) -> None:
    """Update the weights for ``step`` of dual mass moved from row ``down`` to row ``up``."""
    weights, unclipped, inverse_penalty, floor = state
    a, b, size, p = planes[up], planes[down], np.float32(step), uint64(0)
    for run in range(len(support)):
        w, length = uint64(support[run, 0]), uint64(support[run, 1] - support[run, 0])
        for i in range(length):
            value = unclipped[w + i] + size * (a[p + i] - b[p + i]) * inverse_penalty[w + i]
            unclipped[w + i] = value
            weights[w + i] = value if value > floor[w + i] else floor[w + i]
        p += length
