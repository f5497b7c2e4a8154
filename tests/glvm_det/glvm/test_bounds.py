"""Scores, bounds and the solver on random trees, against plain recursion and SciPy."""

import itertools

import numpy as np
import pytest
from scipy.optimize import minimize

from glvm_det.glvm.problem import Example, Objective
from glvm_det.glvm.score import Score
from glvm_det.glvm.solver import minimise, minimise_bound
from glvm_det.glvm.tree import Leaf, Max, Min, Sum

N_WEIGHTS, N_FEATURES = 12, 30
LOSSES = ["hinge", "squared_hinge"]


def random_tree(rng, depth, width=3):
    if depth == 0 or rng.random() < 0.1:
        length, rows = rng.integers(1, 3, 2).tolist()
        places = rng.integers([N_WEIGHTS - 3, N_FEATURES - 8]).tolist()
        return Leaf(*places, length, rows, int(rng.integers(6)), int(rng.choice([-1, 1])))
    kind = [Sum, Max, Min][rng.integers(3)]
    node = kind(random_tree(rng, depth - 1, width) for _ in range(rng.integers(1, width + 1)))
    return -node if rng.random() < 0.3 else node


def recursive_score(node, weights, features):
    if isinstance(node, Leaf):
        runs = [
            features[node.features + r * node.stride :][: node.length] for r in range(node.rows)
        ]
        return node.sign * np.concatenate(runs) @ weights[node.weights :][: node.rows * node.length]
    combine = {Sum: sum, Max: max, Min: min}[type(node)]
    return combine(recursive_score(child, weights, features) for child in node.children)


def vector(rng, size):
    return rng.normal(size=size).astype(np.float32)


def random_examples(rng, count, depth, width=3):
    scores = [Score(random_tree(rng, depth, width)) for _ in range(3)]
    return [
        Example(scores[i % 3], vector(rng, N_FEATURES), (-1) ** i, weight=rng.uniform(0.5, 2))
        for i in range(count)
    ]


@pytest.mark.parametrize("seed", range(40))
def test_score_and_its_negation_match_recursion(seed):
    rng = np.random.default_rng(seed)
    tree, weights, features = random_tree(rng, 4), vector(rng, N_WEIGHTS), vector(rng, N_FEATURES)
    expected = pytest.approx(recursive_score(tree, weights, features), abs=1e-4)
    value, strategy = Score(tree).play(weights, features)
    assert value == expected
    assert -Score(-tree)(weights, features) == expected
    assert Score(tree).gradient(features, strategy, N_WEIGHTS) @ weights == expected


@pytest.mark.parametrize("seed", range(100))
def test_bounds_touch_stay_on_their_side_and_are_convex_or_concave(seed):
    rng = np.random.default_rng(seed)
    score, features = Score(random_tree(rng, 5)), vector(rng, N_FEATURES)
    current = vector(rng, N_WEIGHTS)
    value, strategy = score.play(current, features)
    for side, bound in [(1, score.upper_bound), (-1, score.lower_bound)]:
        assert bound(current, features, strategy)[0] == pytest.approx(value, abs=1e-5)
        for a, b in vector(rng, (20, 2, N_WEIGHTS)):
            at_a, at_b, between = (bound(w, features, strategy)[0] for w in (a, b, (a + b) / 2))
            assert side * (at_a - score(a, features)) >= -1e-4
            assert side * ((at_a + at_b) / 2 - between) >= -1e-4


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("seed", range(10))
def test_the_true_objective_never_rises(seed, loss):
    rng = np.random.default_rng(seed)
    examples, start = random_examples(rng, 20, depth=4), vector(rng, N_WEIGHTS)
    objective = Objective(0.3, loss)
    values = [objective(start, examples)]
    for step in minimise(examples, start, objective):
        assert step.before == pytest.approx(values[-1])
        values.append(objective(step.weights, examples))
        assert values[-1] <= step.after + 1e-5 <= step.before + 1e-5
    assert values[-1] < values[0]


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("seed", range(5))
def test_a_bound_reaches_the_minimum_that_scipy_finds_on_all_its_planes(seed, loss):
    rng = np.random.default_rng(seed)
    examples = random_examples(rng, 10, depth=3, width=2)
    floor = np.where(np.arange(N_WEIGHTS) < 3, 0.1, -np.inf)
    objective = Objective(0.5, loss, rng.uniform(0.2, 3, N_WEIGHTS), floor)
    start = np.maximum(vector(rng, N_WEIGHTS), floor).astype(np.float32)

    constraints = set()
    for slack, example in zip(np.eye(len(examples)), examples, strict=True):
        frozen = example.score.play(start, example.features)[1]
        for free in itertools.product(*map(range, example.score.n_options)):
            strategy = example.with_frozen(frozen, np.array(free, np.int32))
            plane = example.score.gradient(example.features, strategy, N_WEIGHTS)
            constraints.add((*(example.label * plane), *slack))
    matrix, costs = np.array(sorted(constraints)), objective.costs(examples)
    reference = minimize(
        lambda z: objective.at_margins(z[:N_WEIGHTS], 1 - z[N_WEIGHTS:], costs),
        np.concatenate([start, np.full(len(examples), 20)]),
        method="SLSQP",
        bounds=[(low, None) for low in [*floor, *np.zeros(len(examples))]],
        constraints={"type": "ineq", "fun": lambda z: matrix @ z - 1, "jac": lambda z: matrix},
        options={"maxiter": 500},
    )

    cold = minimise_bound(examples, start, objective, 1e-4)
    warm = minimise_bound(examples, start, objective, 1e-4)
    assert [cold.after, warm.after] == pytest.approx([reference.fun] * 2, rel=1e-3)
    assert np.all(cold.weights >= floor - 1e-7)


def test_bad_input_is_refused():
    score = Score(Leaf(0, 0, 4))
    with pytest.raises(ValueError, match="4 features"):
        score(np.zeros(4, np.float32), np.zeros(3, np.float32))
    with pytest.raises(ValueError, match="at least one child"):
        Max([])
    with pytest.raises(ValueError, match="not finite"):
        minimise_bound([Example(score, np.full(4, np.nan, np.float32), 1)], np.ones(4), Objective())
