"""What is learned from, and what is minimised (equation 7)."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from glvm_det.glvm.score import Score

Loss = Literal["hinge", "squared_hinge"]


@dataclass(eq=False)
class Example:
    """One labelled input.

    Attributes:
        score: The form of its score.
        features: The float32 vector that the score's leaves read.
        label: 1 for the foreground class, -1 for the background.
        weight: How many times its loss counts.
        duals: The strategies that supported the last solution, each with its dual variable. The
            solver keeps this up to date and starts from it. An empty list means that the example
            could have been left out.
    """

    score: Score
    features: np.ndarray
    label: int
    weight: float = 1.0
    duals: list[tuple[np.ndarray, float]] = field(default_factory=list)

    def bound(self, weights: np.ndarray, strategy: np.ndarray) -> tuple[float, np.ndarray]:
        """Give the score's lower bound for a foreground example, and else its upper bound.

        Either way the loss is at least the true one. The strategy that reaches it comes second.
        """
        bound = self.score.lower_bound if self.label > 0 else self.score.upper_bound
        return bound(weights, self.features, strategy)

    def with_frozen(self, frozen: np.ndarray, free: np.ndarray) -> np.ndarray:
        """Take the choices that ``bound`` holds from one strategy, and the rest from another."""
        return np.where(self.score.is_max == (self.label > 0), frozen, free)


@dataclass(frozen=True, eq=False)
class Objective:
    """``½ Σ penalty · w² + C Σ weight · loss(1 - label · score)``, subject to ``w >= floor``.

    Attributes:
        C: The cost of a unit of loss.
        loss: The positive part of its argument, or the square of that.
        penalty: A positive factor for all weights, or one for each.
        floor: The lowest value of all weights, or of each.
    """

    C: float = 1.0
    loss: Loss = "hinge"
    penalty: float | np.ndarray = 1.0
    floor: float | np.ndarray = -np.inf

    def __post_init__(self) -> None:
        if self.loss not in ("hinge", "squared_hinge"):
            raise ValueError(f"The loss is 'hinge' or 'squared_hinge', not {self.loss!r}.")
        if not (self.C > 0 and np.all(np.asarray(self.penalty) > 0)):
            raise ValueError("C and the penalties must be positive.")

    def __call__(self, weights: np.ndarray, examples: Sequence[Example]) -> float:
        """Give the true objective, with every latent variable free."""
        margins = np.array([e.label * e.score(weights, e.features) for e in examples])
        return self.at_margins(weights, margins, self.costs(examples))

    def costs(self, examples: Sequence[Example]) -> np.ndarray:
        """Give the factor of each example's loss."""
        return self.C * np.array([example.weight for example in examples], float)

    def at_margins(self, weights: np.ndarray, margins: np.ndarray, costs: np.ndarray) -> float:
        """Give the objective, from each example's ``label * score``."""
        losses = np.maximum(1 - margins, 0) ** (1 if self.loss == "hinge" else 2)
        return float(np.sum(self.penalty * weights.astype(float) ** 2) / 2 + np.sum(costs * losses))
