"""The paper's score forms, as functions from the shape of a bag of candidates to a score tree.

A bag is an array whose last axis holds features. Leaves index it flattened in C order.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod

from glvm_det.glvm.tree import Leaf, Max, Min, Node, Sum

Form = Callable[[tuple[int, ...]], Node]


@dataclass(frozen=True)
class Simple:
    """Equation 4: templates that each pick their best candidate, for or against.

    The score is the sum of the ``positive`` templates' best responses, minus that of the
    ``negative`` templates. The weights are the templates one after another, positive ones first.

    - ``Simple(1, 0)`` is a latent SVM (equation 3).
    - ``Simple(1, 1)`` is the binary latent structural SVM (equation 15).
    - ``Simple(p, n)`` is the mid-level parts classifier of section 5. A part's weight in that
      classifier is the length of its template, and its sign the side that the template is on.
    """

    positive: int = 1
    negative: int = 1

    def __call__(self, shape: tuple[int, ...]) -> Node:
        size = shape[-1]
        best = [
            Max(Leaf(template * size, start, size) for start in range(0, prod(shape), size))
            for template in range(self.positive + self.negative)
        ]
        return Sum([*best[: self.positive], *(-node for node in best[self.positive :])])


@dataclass(frozen=True)
class Canonical:
    """Equation 6: a game on a bag of shape ``(a1, b1, ..., aK, bK, features)``.

    The axes are maximised and minimised in turn, over one weight vector. ``K = 1`` is the
    dependent form of equation 5.
    """

    def __call__(self, shape: tuple[int, ...]) -> Node:
        def subgame(axis: int, start: int) -> Node:
            if axis == len(shape) - 1:
                return Leaf(0, start, shape[-1])
            step = prod(shape[axis + 1 :])
            player = Min if axis % 2 else Max
            return player(subgame(axis + 1, start + move * step) for move in range(shape[axis]))

        return subgame(0, 0)
