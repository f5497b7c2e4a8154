"""A GLVM score as a tree of sums, maxima and minima over linear leaves (equations 4 to 6).

A tree describes the *form* of a score. It refers to places in a weight vector and in a feature
vector, so one tree serves every example of the same shape, and leaves that overlap share their
features. A :class:`Max` is a positive latent variable and a :class:`Min` a negative one.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Leaf:
    """The dot product of a run of weights with some of an example's features, times ``sign``.

    Attributes:
        weights: Where the ``rows * length`` weights start.
        features: Where the features start.
        length: How many features follow one another.
        rows: How many such runs there are: more than one for a window of a feature map.
        stride: The distance from the start of one run to the start of the next.
        sign: 1 or -1.
    """

    weights: int
    features: int
    length: int
    rows: int = 1
    stride: int = 0
    sign: int = 1

    def __neg__(self) -> Leaf:
        return replace(self, sign=-self.sign)


class Branch:
    """A node that combines the scores of its children."""

    def __init__(self, children: Iterable[Node]) -> None:
        self.children = tuple(children)
        if not self.children:
            raise ValueError(f"A {type(self).__name__} node needs at least one child.")

    def __neg__(self) -> Branch:
        return _OPPOSITE[type(self)](-child for child in self.children)


class Sum(Branch):
    """The sum of its children."""


class Max(Branch):
    """The highest score of its children: a positive latent variable."""


class Min(Branch):
    """The lowest score of its children: a negative latent variable, such as ``-Max(...)``."""


Node = Leaf | Branch

_OPPOSITE: dict[type[Branch], type[Branch]] = {Sum: Sum, Max: Min, Min: Max}
