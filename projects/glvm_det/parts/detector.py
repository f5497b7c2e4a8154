"""From an image to detections, each with the evidence for and against it."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from glvm_det.features.pyramid import Features, Pyramid
from glvm_det.parts import boxes
from glvm_det.parts.evidence import Evidence, explain
from glvm_det.parts.model import PartModel
from glvm_det.parts.placement import responses
from glvm_det.parts.scoring import ScoreMap, Scorer
from mmfauna_data.boxes import suppress

_FILTERED_PER_DETECTION = 10
"""With a limit on detections, ``PartModel.box_filters`` refine this many times as many windows."""
_REFINED_PER_DETECTION = 3
"""And ``PartModel.refiner`` this many times as many boxes."""
LOOSE_OVERLAP = 0.65
"""The boxes that a refiner is given may overlap this much, as they may yet move apart."""


@dataclass(frozen=True, eq=False)
class Detection:
    """One object found.

    Attributes:
        label: The index of its class among the detector's.
        name: The name of its class.
        box: Its zero-based x1, y1, x2, y2 edges, in pixels.
        score: A probability if the class is calibrated, else the margin.
        margin: ``evidence.score``, less ``rival.score``.
        evidence: The component that fired.
        rival: The strongest negative component there, if the model has any.
    """

    label: int
    name: str
    box: np.ndarray
    score: float
    margin: float
    evidence: Evidence
    rival: Evidence | None


@dataclass(frozen=True, eq=False)
class Detector:
    """The models of several classes, which share one pyramid. Threads may share a detector."""

    features: Features
    models: tuple[PartModel, ...]
    device: str = field(default="cpu", kw_only=True)

    @property
    def names(self) -> list[str]:
        """The classes, in the order of their labels."""
        return [model.name for model in self.models]

    @cached_property
    def _scorers(self) -> list[Scorer]:
        return [Scorer(model, self.device) for model in self.models]

    def score(self, pyramid: Pyramid) -> list[list[ScoreMap]]:
        """Give each class's margins at every root position."""
        return [
            scorer.score(model.projected(pyramid))
            for model, scorer in zip(self.models, self._scorers, strict=True)
        ]

    def detect(
        self,
        image: np.ndarray,
        threshold: float | None = None,
        box_regression: bool = True,
        limit: int | None = 100,
    ) -> list[Detection]:
        """Find the objects in a ``(height, width, 3)`` RGB image in 0-255, best first.

        Args:
            image: The picture.
            threshold: The lowest score to report, in place of each class's own.
            box_regression: False reports the root window, clipped to the image.
            limit: The most detections of each class, or None for all.
        """
        return self.detect_in(self.features.pyramid(image), threshold, box_regression, limit)

    def detect_in(
        self,
        pyramid: Pyramid,
        threshold: float | None = None,
        box_regression: bool = True,
        limit: int | None = 100,
    ) -> list[Detection]:
        """As ``detect``, on a pyramid that is already computed."""
        found: list[Detection] = []
        for label, (model, scorer) in enumerate(zip(self.models, self._scorers, strict=True)):
            if _fits(model, pyramid):
                lowest = model.threshold if threshold is None else threshold
                own = model.projected(pyramid)
                maps = scorer.score(own)
                found += _detections(label, model, own, maps, lowest, box_regression, limit)
        return sorted(found, key=lambda detection: -detection.score)


def _fits(model: PartModel, pyramid: Pyramid) -> bool:
    """Tell whether the image is as large as any of the model's windows."""
    finest = model.part_octave * pyramid.interval
    return finest < len(pyramid.levels) and any(
        (pyramid.strides[finest] * view.shape < np.add(pyramid.image_size, 1)).all()
        for view in model.views
    )


def _candidates(
    model: PartModel, maps: list[ScoreMap], threshold: float
) -> tuple[np.ndarray, np.ndarray]:
    """Give the (view, level, y, x) and margin of each position's best view, best first."""
    roots, margins = [np.empty((0, 4), np.int64)], [np.empty(0, np.float32)]
    for scored in maps:
        if model.reported(scored.scores.max()) >= threshold:
            y, x = np.nonzero(model.reported(scored.scores) >= threshold)
            top, left = scored.origin
            columns = np.broadcast_arrays(scored.view, scored.level, y + top, x + left)
            roots.append(np.stack(columns, axis=1))
            margins.append(scored.scores[y, x])
    all_margins = np.concatenate(margins)
    order = np.argsort(-all_margins, kind="stable")
    ranked = np.concatenate(roots)[order]
    positions = ranked[:, 1:] @ [1 << 40, 1 << 20, 1]  # (level, y, x) as one number
    _, first = np.unique(positions, return_index=True)
    first.sort()
    return ranked[first], all_margins[order[first]]


def _windows(model: PartModel, pyramid: Pyramid, roots: np.ndarray, refine: bool) -> np.ndarray:
    """Give the clipped box of each root, moved by the model's box filters if ``refine``."""
    shapes = np.array([view.shape for view in model.views])[roots[:, 0]]
    windows = pyramid.boxes(roots[:, 1], roots[:, 2:], shapes)
    if refine and model.box_filters:
        for view, level in np.unique(roots[:, :2], axis=0):
            chosen = (roots[:, 0] == view) & (roots[:, 1] == level)
            filters, biases = model.box_filters[view]
            moves = [responses(f, pyramid, level, roots[chosen, 2:]).ravel() for f in filters]
            windows[chosen] = boxes.move_edges(windows[chosen], np.transpose(moves) + biases)
    return pyramid.clip(windows)


def _survivors(
    model: PartModel, found: np.ndarray, margins: np.ndarray, limit: int | None
) -> np.ndarray:
    """Give the indices of the boxes that have an area and that no better one suppresses."""
    (real,) = np.nonzero(boxes.has_area(found))
    return real[suppress(found[real], margins[real], model.overlap, model.suppression, limit)]


def _detections(
    label: int,
    model: PartModel,
    pyramid: Pyramid,
    maps: list[ScoreMap],
    threshold: float,
    refine: bool,
    limit: int | None,
) -> list[Detection]:
    """Turn one class's score maps into detections: threshold, move the boxes, and suppress."""

    roots, margins = _candidates(model, maps, threshold)
    if refine and model.box_filters and limit is not None:
        count = _FILTERED_PER_DETECTION * limit
        roots, margins = roots[:count], margins[:count]
    found = _windows(model, pyramid, roots, refine)
    if refine and model.box_refiner and len(found):
        most = None if limit is None else _REFINED_PER_DETECTION * limit
        kept = _survivors(replace(model, overlap=LOOSE_OVERLAP), found, margins, most)
        roots, margins, finest = roots[kept], margins[kept], pyramid.levels[0]
        moved = model.box_refiner.refine(finest, pyramid.image_size, found[kept], model.mirror)
        found = pyramid.clip(moved)
    kept = _survivors(model, found, margins, limit)
    roots, margins, found = roots[kept], margins[kept], found[kept]
    reasons = explain(model, pyramid, roots)
    if refine and model.box_regression:
        for box, (evidence, _) in zip(found[:, None], reasons, strict=True):
            filters = np.array([[evidence.window, *(part.box for part in evidence.parts)]])
            moves = boxes.regression_inputs(box, filters) @ model.box_regression[evidence.view]
            box[:] = pyramid.clip(boxes.move_edges(box, moves))
    scores = model.reported(margins)
    return [
        Detection(label, model.name, found[i], float(scores[i]), float(margins[i]), *reasons[i])
        for i in _survivors(model, found, margins, limit)
    ]
