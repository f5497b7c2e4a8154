"""Bound minimisation (section 4): freeze a strategy, solve the convex problem, and repeat."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from glvm_det.glvm.dual import WorkingSet
from glvm_det.glvm.problem import Example, Objective

_MAX_CUTS = 200


@dataclass(frozen=True, eq=False)
class BoundMinimum:
    """The result of minimising one bound.

    Attributes:
        weights: The minimiser.
        before: The true objective at the starting weights, where the bound touches it.
        after: The bound at ``weights``: no more than ``before``, no less than the true objective.
        margins: Each example's ``label * bound`` at ``weights``.
    """

    weights: np.ndarray
    before: float
    after: float
    margins: np.ndarray


def minimise_bound(
    examples: Sequence[Example], weights: np.ndarray, objective: Objective, tolerance: float = 1e-3
) -> BoundMinimum:
    """Minimise the convex bound of equation 8 that touches the objective at ``weights``.

    In foreground examples the positive latent variables are frozen and the negative ones stay
    free; in background examples it is the reverse. The free ones are handled by cutting planes.
    The search ends when the duality gap is under ``tolerance`` times the bound.
    """
    weights = np.maximum(weights, objective.floor).astype(np.float32)
    costs = objective.costs(examples)
    planes = WorkingSet(examples, objective, len(weights))
    margins, frozen = np.empty(len(examples)), []
    for index, example in enumerate(examples):
        score, strategy = example.score.play(weights, example.features)
        margins[index] = example.label * score
        frozen.append(strategy)
        for earlier, alpha in example.duals:
            planes.add(index, example.with_frozen(strategy, earlier), alpha)
        if margins[index] < 1:
            planes.add(index, strategy)
    before = objective.at_margins(weights, margins, costs)
    if not np.isfinite(before):
        raise ValueError("The objective is not finite: the features or weights hold NaN or inf.")
    best = BoundMinimum(weights, before, before, margins.copy())

    def add_planes(chosen: np.ndarray) -> float:
        """Add the chosen examples' most violated planes, and give the bound at ``weights``.

        The other examples count with the margins that they had when they were last chosen.
        """
        for index in np.flatnonzero(chosen).tolist():
            score, strategy = examples[index].bound(weights, frozen[index])
            margins[index] = margin = examples[index].label * score
            if margin < 1:
                planes.add(index, strategy)
        return objective.at_margins(weights, margins, costs)

    value = before
    for cuts_left in reversed(range(_MAX_CUTS)):
        # While planes are still missing, a precise solution on the known ones would be wasted.
        lowest = max(planes.value(), 0)
        final_gap, interim_gap = tolerance * lowest / 2, min(value - lowest, value / 4) / 8
        weights = planes.solve(max(final_gap, interim_gap))
        lowest = planes.value()
        # Examples far beyond the margin are looked at again only to confirm a solution.
        last_near = min(2 * planes.n_supporting, len(margins) - 1)
        near = margins <= np.sort(margins)[last_near]
        value = add_planes(near)
        if value - lowest <= tolerance * value or not cuts_left:
            value = add_planes(~near)
            if value < best.after:
                best = BoundMinimum(weights, before, value, margins.copy())
            if value - lowest <= tolerance * value:
                break
    for example, duals in zip(examples, planes.duals(), strict=True):
        example.duals = [(strategy, alpha) for strategy, alpha in duals if alpha > 0]
    return best


def minimise(
    examples: Sequence[Example],
    weights: np.ndarray,
    objective: Objective,
    tolerance: float = 1e-3,
    max_bounds: int = 50,
) -> Iterator[BoundMinimum]:
    """Minimise one bound after another, until one gains less than ``tolerance`` of its value."""
    for _ in range(max_bounds):
        step = minimise_bound(examples, weights, objective, tolerance)
        yield step
        if step.before - step.after <= tolerance * step.before:
            return
        weights = step.weights
