"""Why a window scored as it did: the box and the contribution of every filter."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from glvm_det.features.pyramid import Pyramid
from glvm_det.parts.model import Component, PartModel
from glvm_det.parts.placement import place


class PartEvidence(NamedTuple):
    """Where a part went (x1, y1, x2, y2), and what it added to its component's score."""

    box: np.ndarray
    contribution: float
    negative: bool


@dataclass(frozen=True, eq=False)
class Evidence:
    """What one component found.

    Attributes:
        view: Its index among the model's views, or negative views.
        window: The root's box, unclipped.
        root: The root filter's response, with the bias and the scale prior.
        parts: Its parts, in the model's order.
    """

    view: int
    window: np.ndarray
    root: float
    parts: tuple[PartEvidence, ...]

    @property
    def score(self) -> float:
        """The component's score."""
        return self.root + sum(part.contribution for part in self.parts)


def explain(
    model: PartModel, pyramid: Pyramid, roots: np.ndarray
) -> list[tuple[Evidence, Evidence | None]]:
    """For each (view, level, y, x), give its evidence and the best negative component's."""
    reasons = {}
    for index, level in sorted({(index, level) for index, level in roots[:, :2].tolist()}):
        (chosen,) = np.nonzero((roots[:, 0] == index) & (roots[:, 1] == level))
        view, positions = model.views[index], roots[chosen, 2:]
        own = _evidence(model, index, view, pyramid, level, positions)
        rivals = [
            _evidence(model, number, rival, pyramid, level, positions + view.centred(rival))
            for number, rival in enumerate(model.negative_views)
        ]
        for row, evidence, *against in zip(chosen, own, *rivals, strict=True):
            reasons[row] = evidence, max(against, key=lambda rival: rival.score, default=None)
    return [reasons[row] for row in range(len(roots))]


def _evidence(
    model: PartModel,
    index: int,
    view: Component,
    pyramid: Pyramid,
    level: int,
    positions: np.ndarray,
) -> list[Evidence]:
    placed = place(model, view, pyramid, level, positions)
    shapes = np.array([part.shape for part in view.parts]).reshape(-1, 2)
    part_boxes = pyramid.boxes(model.part_level(level, pyramid.interval), placed.positions, shapes)
    negative = [part.negative for part in view.parts]
    return [
        Evidence(index, window, root, tuple(map(PartEvidence, boxes, values, negative)))
        for window, root, boxes, values in zip(
            pyramid.boxes(level, positions, view.shape),
            (placed.scores - placed.contributions.sum(axis=1)).tolist(),
            part_boxes,
            placed.contributions.tolist(),
            strict=True,
        )
    ]
