"""A scikit-learn estimator for any GLVM over bags of candidates."""

from collections.abc import Iterable
from math import prod
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.validation import check_is_fitted

from glvm_det.glvm.forms import Form, Simple
from glvm_det.glvm.problem import Example, Loss, Objective
from glvm_det.glvm.score import Score
from glvm_det.glvm.solver import minimise
from glvm_det.glvm.tree import Leaf, Sum


class GLVMClassifier(ClassifierMixin, BaseEstimator):
    """A binary classifier that weighs evidence against counter-evidence.

    ``X`` is a sequence of bags. A bag is an array of candidates with features on its last axis,
    and bags may differ in their number of candidates. The second of ``classes_`` is the foreground.

    Args:
        form: Turns a bag's shape into its score tree: ``Simple``, ``Canonical`` or your own.
        C: The cost of a unit of loss.
        loss: ``"hinge"`` or ``"squared_hinge"``.
        intercept_scaling: A constant feature whose weight is penalised like the others, as in
            ``LinearSVC``. With 0 there is no intercept.
        n_init: How many random starts to try. The objective is not convex; the lowest wins.
        tol: The relative precision of each bound's minimum, and the gain at which to stop.
        max_iter: The most bounds to minimise from each start.
        random_state: Seeds the starts.

    Attributes:
        coef_: The weights, as ``form`` lays them out.
        intercept_: The constant in the score.
        objectives_: The true objective at the winning start, then after each of its bounds.
    """

    def __init__(
        self,
        form: Form = Simple(),  # noqa: B008 (frozen)
        *,
        C: float = 1.0,
        loss: Loss = "hinge",
        intercept_scaling: float = 1.0,
        n_init: int = 3,
        tol: float = 1e-3,
        max_iter: int = 50,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.form = form
        self.C = C
        self.loss = loss
        self.intercept_scaling = intercept_scaling
        self.n_init = n_init
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: Iterable[ArrayLike], y: ArrayLike, coef_init: ArrayLike | None = None) -> Self:
        """Learn from bags and their labels, starting at ``coef_init`` alone if it is given."""
        bags = _checked(X)
        check_consistent_length(bags, y)
        self.classes_, classes = np.unique(column_or_1d(y), return_inverse=True)
        if len(self.classes_) != 2:
            raise ValueError(f"y must hold two classes, but it holds {len(self.classes_)}.")
        self.n_features_in_ = bags[0].shape[-1]
        size = max(Score(self.form(shape)).n_weights for shape in {bag.shape for bag in bags})
        examples = [
            Example(score, features, 2 * int(label) - 1)
            for (score, features), label in zip(self._inputs(bags, size), classes, strict=True)
        ]
        if coef_init is None:
            random = check_random_state(self.random_state)
            starts = [_random_start(examples, size + 1, random) for _ in range(self.n_init)]
        elif np.size(coef_init) == size:
            starts = [np.append(np.asarray(coef_init), 0)]
        else:
            raise ValueError(f"coef_init has {np.size(coef_init)} values; the form takes {size}.")

        runs = [self._descend(examples, start) for start in starts]
        weights, self.objectives_ = min(runs, key=lambda run: run[1][-1])
        self.coef_, self.intercept_ = weights[:-1], float(weights[-1] * self.intercept_scaling)
        self._weights = weights
        return self

    def decision_function(self, X: Iterable[ArrayLike]) -> np.ndarray:
        """Give each bag's score: positive for the foreground class."""
        check_is_fitted(self)
        inputs = self._inputs(_checked(X), len(self.coef_))
        return np.array([score(self._weights, features) for score, features in inputs])

    def predict(self, X: Iterable[ArrayLike]) -> np.ndarray:
        """Give each bag's class."""
        is_foreground = self.decision_function(X) > 0
        return self.classes_[is_foreground.astype(int)]

    def _inputs(self, bags: list[np.ndarray], size: int) -> list[tuple[Score, np.ndarray]]:
        """Pair each bag with its score. The intercept is the last weight and the last feature."""
        if wrong := {bag.shape[-1] for bag in bags} - {self.n_features_in_}:
            raise ValueError(f"A bag has {wrong.pop()} features, not {self.n_features_in_}.")
        scores = {
            shape: Score(Sum([self.form(shape), Leaf(size, prod(shape), 1)]))
            for shape in {bag.shape for bag in bags}
        }
        constant = np.float32(self.intercept_scaling)
        return [(scores[bag.shape], np.append(bag, constant)) for bag in bags]

    def _descend(self, examples: list[Example], start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        for example in examples:
            example.duals = []
        objective = Objective(self.C, self.loss)
        steps = list(minimise(examples, start, objective, self.tol, self.max_iter))
        weights = steps[-1].weights
        return weights, np.array([*(step.before for step in steps), objective(weights, examples)])


def _checked(bags: Iterable[ArrayLike]) -> list[np.ndarray]:
    return [check_array(bag, dtype=np.float32, ensure_2d=False, allow_nd=True) for bag in bags]


def _random_start(examples: list[Example], size: int, random: np.random.RandomState) -> np.ndarray:
    """The difference between the class means, with every latent variable drawn at random."""
    means = {1: np.zeros(size), -1: np.zeros(size)}
    for label, mean in means.items():
        members = [example for example in examples if example.label == label]
        for example in members:
            strategy = random.randint(example.score.n_options).astype(np.int32)
            mean += example.score.gradient(example.features, strategy, size) / len(members)
    return means[1] - means[-1]
