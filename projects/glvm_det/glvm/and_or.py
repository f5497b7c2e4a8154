"""And-Or-Nor trees over a map of features (the paper's equations 19 and 20).

A bag is one ``(rows, columns, channels)`` map, such as the HOG of a crop.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from glvm_det.glvm.tree import Branch, Leaf, Max, Min, Node, Sum

And, Or, Nor = Sum, Max, Min
"""And sums its children, Or takes the best, and Nor the worst: it collects counter-evidence."""


@dataclass(frozen=True)
class Region:
    """A rectangle of cells."""

    top: int
    left: int
    rows: int
    columns: int

    def cuts(self) -> Iterator[tuple["Region", "Region"]]:
        """Yield its top and bottom halves, then its left and right ones, where it has them."""
        top, left, rows, columns = self.top, self.left, self.rows, self.columns
        if half := rows // 2:
            yield Region(top, left, half, columns), Region(top + half, left, rows - half, columns)
        if half := columns // 2:
            yield Region(top, left, rows, half), Region(top, left + half, rows, columns - half)


class Templates:
    """Hands out the weights of templates on a map, one template after another."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._rows, self._columns, self._channels = shape
        self._used = 0

    def terminals(self, region: Region, shift: int = 0) -> list[Leaf]:
        """Make a template, and give its terminal at each place within ``shift`` of ``region``."""
        length, stride = region.columns * self._channels, self._columns * self._channels
        start, self._used = self._used, self._used + region.rows * length
        moves = range(-shift, shift + 1)
        return [
            Leaf(start, y * stride + x * self._channels, length, region.rows, stride)
            for y, x in product((region.top + m for m in moves), (region.left + m for m in moves))
            if 0 <= y <= self._rows - region.rows and 0 <= x <= self._columns - region.columns
        ]


@dataclass(frozen=True)
class AndOrNor:
    """A grammar that explains a window by cutting it in halves, as in Song et al. (2013).

    The window is the And of a fixed template and its decomposition. A decomposition is an Or over
    the two ways to cut, each the And of its halves. After ``depth`` cuts, a region is the And of
    ``evidence`` Or nodes and ``counter_evidence`` Nor nodes, each over the places of one template.
    A region that two orders of cuts lead to has the same templates in both.

    Attributes:
        evidence: The Or nodes of each region.
        counter_evidence: Its Nor nodes. With 0 this is an ordinary And-Or tree.
        depth: How many times the window is cut.
        shift: How far a template moves, in cells. The window is the map less this much a side.
    """

    evidence: int = 1
    counter_evidence: int = 1
    depth: int = 2
    shift: int = 1

    def __call__(self, shape: tuple[int, ...]) -> Node:
        if len(shape) != 3 or min(shape[:2]) - 2 * self.shift < 2**self.depth:
            raise ValueError(f"A bag of shape {shape} is not a map that is large enough to cut.")
        templates = Templates(shape)
        kinds = [Or] * self.evidence + [Nor] * self.counter_evidence
        ends: dict[Region, Branch] = {}

        def explain(region: Region, depth: int) -> Node:
            if depth:
                return Or(And(explain(half, depth - 1) for half in cut) for cut in region.cuts())
            if region not in ends:
                ends[region] = And(kind(templates.terminals(region, self.shift)) for kind in kinds)
            return ends[region]

        window = Region(self.shift, self.shift, *(side - 2 * self.shift for side in shape[:2]))
        return And([*templates.terminals(window), explain(window, self.depth)])
