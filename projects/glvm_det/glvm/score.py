"""Score trees compiled for evaluation, and the bounds that training minimises.

A *strategy* gives the chosen child of every max and min node. Freezing the min nodes' choices
leaves sums and maxima of linear terms: a convex upper bound on the score. Freezing the max
nodes' gives a concave lower bound. If the strategy is the best play at some weights, both bounds
touch the score there. This replaces the paper's equations 9 to 12, which are not bounds.
"""

from collections import defaultdict

import numpy as np
from numba import uint64

from glvm_det.compiling import compiled
from glvm_det.glvm.tree import Leaf, Max, Min, Node, Sum
from glvm_det.simd import LANES, element, load, splat, total

_LEAF, _SUM, _MAX, _MIN, _NONE = range(5)
_KINDS = {Leaf: _LEAF, Sum: _SUM, Max: _MAX, Min: _MIN}

# A program is the tree as an array, with one row for each node and parents before children.
# These are its columns. The first six are the fields of a Leaf.
_WEIGHTS, _FEATURES, _LENGTH, _ROWS, _STRIDE, _SIGN = range(6)
_KIND, _FIRST_CHILD, _CHILDREN, _CHOICE, _PACKED = range(6, 11)


class Score:
    """A score tree, ready to evaluate on float32 weights and features.

    Attributes:
        n_weights: The shortest weight vector that it can take.
        n_features: The shortest feature vector.
        support: ``(runs, 2)`` starts and stops of the weights that it uses, in order.
        is_max: For each entry of a strategy, whether it belongs to a max node.
        n_options: For each entry of a strategy, how many children there are to choose from.
    """

    def __init__(self, tree: Node) -> None:
        program = self._program = _flatten(tree)
        is_leaf = program[:, _KIND] == _LEAF
        leaves = program[is_leaf]
        starts, sizes = leaves[:, _WEIGHTS], leaves[:, _ROWS] * leaves[:, _LENGTH]
        last_runs = leaves[:, _FEATURES] + (leaves[:, _ROWS] - 1) * leaves[:, _STRIDE]
        self.n_weights = int((starts + sizes).max())
        self.n_features = int((last_runs + leaves[:, _LENGTH]).max())

        used = np.zeros(self.n_weights, bool)
        for start, size in set(zip(starts.tolist(), sizes.tolist(), strict=True)):
            used[start : start + size] = True
        self.support = np.flatnonzero(np.diff(used, prepend=False, append=False)).reshape(-1, 2)
        program[is_leaf, _PACKED] = np.cumsum(used)[starts] - 1

        self._quartets = _quartets(program)

        chooses = program[:, _KIND] >= _MAX
        program[chooses, _CHOICE] = np.arange(chooses.sum())
        self.is_max = program[chooses, _KIND] == _MAX
        self.n_options = program[chooses, _CHILDREN]

    def __call__(self, weights: np.ndarray, features: np.ndarray) -> float:
        """Give the score."""
        return self.play(weights, features)[0]

    def play(self, weights: np.ndarray, features: np.ndarray) -> tuple[float, np.ndarray]:
        """Give the score, and the strategy in which every node makes its best choice."""
        return self._evaluate(weights, features, np.zeros(len(self.is_max), np.int32), _NONE)

    def allows(self, strategy: np.ndarray) -> bool:
        """Tell whether a strategy is one of this tree's. The other methods take that on trust."""
        shaped = strategy.shape == self.n_options.shape
        return shaped and bool(np.all((strategy >= 0) & (strategy < self.n_options)))

    def upper_bound(
        self, weights: np.ndarray, features: np.ndarray, strategy: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """Give the score with the min nodes held to ``strategy``, and the play that reaches it."""
        return self._evaluate(weights, features, strategy.copy(), _MIN)

    def lower_bound(
        self, weights: np.ndarray, features: np.ndarray, strategy: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """Give the score with the max nodes held to ``strategy``, and the play that reaches it."""
        return self._evaluate(weights, features, strategy.copy(), _MAX)

    def plane(
        self, features: np.ndarray, strategy: np.ndarray, scale: float, out: np.ndarray
    ) -> None:
        """Write ``scale`` times the gradient under ``strategy``, on ``support`` alone, to ``out``.

        With every choice fixed the score is linear: the dot product of this plane with the weights.
        """
        _plane(self._program, features, strategy, np.float32(scale), out)

    def gradient(self, features: np.ndarray, strategy: np.ndarray, n_weights: int) -> np.ndarray:
        """Give the plane of ``strategy`` as a whole vector of ``n_weights``."""
        indices = np.concatenate([np.arange(*run) for run in self.support])
        packed = np.empty(len(indices), np.float32)
        self.plane(features, strategy, 1, packed)
        gradient = np.zeros(n_weights, np.float32)
        gradient[indices] = packed
        return gradient

    def _evaluate(
        self, weights: np.ndarray, features: np.ndarray, strategy: np.ndarray, frozen: int
    ) -> tuple[float, np.ndarray]:
        if len(weights) < self.n_weights or len(features) < self.n_features:
            raise ValueError(
                f"The score takes {self.n_weights} weights and {self.n_features} features, "
                f"but got {len(weights)} and {len(features)}."
            )
        weights = np.ascontiguousarray(weights, np.float32)
        features = np.ascontiguousarray(features, np.float32)
        value = _evaluate(self._program, self._quartets, weights, features, strategy, frozen)
        return value, strategy


def _flatten(tree: Node) -> np.ndarray:
    """List the nodes breadth first, so that each one's children follow one another."""
    nodes, rows = [tree], []
    for node in nodes:
        if isinstance(node, Leaf):
            rows.append((*vars(node).values(), _LEAF, 0, 0, 0, 0))
        else:
            rows.append((*[0] * 6, _KINDS[type(node)], len(nodes), len(node.children), 0, 0))
            nodes.extend(node.children)
    program = np.array(rows, np.int32)
    if program[:, :_SIGN].min() < 0:
        raise ValueError("A leaf's offsets and sizes cannot be negative.")
    return program


def _quartets(program: np.ndarray) -> np.ndarray:
    """Give ``(N, 4)`` groups of leaves that share their weights, to be evaluated together.

    A group of fewer than four repeats its last leaf.
    """
    alike = defaultdict(list)
    for node, row in enumerate(program.tolist()):
        if row[_KIND] == _LEAF:
            alike[row[_WEIGHTS], row[_LENGTH], row[_ROWS], row[_STRIDE]].append(node)
    filled = [nodes + nodes[-1:] * (-len(nodes) % 4) for nodes in alike.values()]
    return np.concatenate(filled).reshape(-1, 4)


@compiled()
def _reached(program: np.ndarray, strategy: np.ndarray, held: tuple[int, int]) -> np.ndarray:
    """Mark the nodes that still count when nodes of the ``held`` kinds follow ``strategy``."""
    reached = np.zeros(len(program), np.bool_)
    reached[0] = True
    for node in range(len(program)):
        if reached[node]:
            first = program[node, _FIRST_CHILD]
            if program[node, _KIND] in held:
                reached[first + strategy[program[node, _CHOICE]]] = True
            else:
                for child in range(first, first + program[node, _CHILDREN]):
                    reached[child] = True
    return reached


@compiled()
def _leaf_values(
    program: np.ndarray,
    quartets: np.ndarray,
    reached: np.ndarray,
    weights: np.ndarray,
    features: np.ndarray,
) -> np.ndarray:
    """Give the reached leaves' dot products, four at a time so that each weight is read once."""
    values = np.empty(len(program), np.float32)
    for index in range(len(quartets)):
        a, b, c, d = quartets[index, 0], quartets[index, 1], quartets[index, 2], quartets[index, 3]
        if not (reached[a] or reached[b] or reached[c] or reached[d]):
            continue
        fa, fb = program[a, _FEATURES], program[b, _FEATURES]
        fc, fd = program[c, _FEATURES], program[d, _FEATURES]
        length = program[a, _LENGTH]
        whole = length - length % LANES
        va = vb = vc = vd = splat(0, LANES)
        sa = sb = sc = sd = np.float32(0)
        for row in range(program[a, _ROWS]):
            w, f = program[a, _WEIGHTS] + row * length, row * program[a, _STRIDE]
            for i in range(0, whole, LANES):
                vector = load(weights, w + i, LANES)
                va = va + vector * load(features, fa + f + i, LANES)
                vb = vb + vector * load(features, fb + f + i, LANES)
                vc = vc + vector * load(features, fc + f + i, LANES)
                vd = vd + vector * load(features, fd + f + i, LANES)
            for i in range(whole, length):
                weight = element(weights, w + i)
                sa += weight * element(features, fa + f + i)
                sb += weight * element(features, fb + f + i)
                sc += weight * element(features, fc + f + i)
                sd += weight * element(features, fd + f + i)
        values[a], values[b] = sa + total(va), sb + total(vb)
        values[c], values[d] = sc + total(vc), sd + total(vd)
    return values


@compiled()
def _evaluate(
    program: np.ndarray,
    quartets: np.ndarray,
    weights: np.ndarray,
    features: np.ndarray,
    strategy: np.ndarray,
    frozen: int,
) -> float:
    """Give the root's value, and put the choices of the free nodes into ``strategy``."""
    reached = _reached(program, strategy, (frozen, frozen))
    values = _leaf_values(program, quartets, reached, weights, features)
    for node in range(len(program) - 1, -1, -1):
        if not reached[node]:
            continue
        kind, first = program[node, _KIND], program[node, _FIRST_CHILD]
        value = np.float32(0)
        if kind == _LEAF:
            value = values[node] * np.float32(program[node, _SIGN])
        elif kind == _SUM:
            for child in range(first, first + program[node, _CHILDREN]):
                value += values[child]
        else:
            if kind != frozen:
                options = values[first : first + program[node, _CHILDREN]]
                best = options.argmax() if kind == _MAX else options.argmin()
                strategy[program[node, _CHOICE]] = best
            value = values[first + strategy[program[node, _CHOICE]]]
        values[node] = value
    return values[0]


@compiled(fastmath=True)
def _plane(
    program: np.ndarray, features: np.ndarray, strategy: np.ndarray, scale: float, out: np.ndarray
) -> None:
    out[:] = 0
    for node in np.flatnonzero(_reached(program, strategy, (_MAX, _MIN))):
        # Unsigned indices cannot wrap round, which lets the compiler vectorise the loop.
        w, f = uint64(program[node, _PACKED]), uint64(program[node, _FEATURES])
        length, factor = uint64(program[node, _LENGTH]), scale * np.float32(program[node, _SIGN])
        for _ in range(program[node, _ROWS]):
            for i in range(length):
                out[w + i] += factor * features[f + i]
            w += length
            f += uint64(program[node, _STRIDE])
