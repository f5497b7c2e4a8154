"""Adapting a backbone's features to one class before training, and finishing its model after."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.optimize import minimize

from glvm_det.datasets.labelled import LabelledImage
from glvm_det.evaluation.voc_ap import ScoredBoxes, match_detections
from glvm_det.features.pyramid import Features, Pyramid
from glvm_det.features.resampling import resampled_pyramid
from glvm_det.parts.boxes import has_area
from glvm_det.parts.detector import LOOSE_OVERLAP, Detector
from glvm_det.parts.model import PartModel
from glvm_det.training.backbone.box_filters import fit_box_filters
from glvm_det.training.backbone.projection import (
    CellsOf,
    Projection,
    fit_projection,
    mirrored_cells,
    reprojected,
    sample_cells,
)
from glvm_det.training.backbone.refiner import LEAST_OVERLAP, Source, Start, fit_refiner
from glvm_det.training.backbone.unlabelled import with_unlabelled
from glvm_det.training.class_images import ClassImage, images_for_class
from glvm_det.training.pyramids import Pyramids
from glvm_det.training.recipe import Recipe
from glvm_det.training.trainer import ClassInputs, train_class
from mmfauna_data.boxes import box_iou
from mmfauna_data.progress import progress

THRESHOLD = 0.3
"""The lowest probability that a class reports by default."""

_LOG_ODDS_SHRINKAGE = 0.7
"""Calibration is fitted on the training images, where a model is too sure. This corrects it."""
_PRIOR_MEAN = np.array([6.0, 0.0])
"""The slope and offset that a class is expected to have, and keeps if it has few detections."""
_PRIOR_PRECISION = 0.5
_LEAST_SLOPE = 0.5
OVERLAP, _CROWDED_OVERLAP = 0.35, 0.45
"""Of two boxes with a higher IoU, one is dropped. The second is for a class that crowds."""
_MOST_IMAGES = 500
"""How many images each of the projection, box filters, refiner and calibration learns from."""
_MIRRORED_IMAGES = 8
_LOWEST_MARGIN = -0.8
_DETECTIONS = 30


@dataclass(frozen=True, eq=False)
class ProjectedFeatures(Features):
    """The backbone's features in one class's channels.

    Projecting before resampling gives the same pyramid as projecting after it, and is faster.
    """

    cells_of: CellsOf
    projection: Projection

    @property
    def mirror(self) -> np.ndarray:
        """The channel permutation of a flipped cell."""
        return self.projection.mirror

    def pyramid(self, image: np.ndarray) -> Pyramid:
        """Give what ``PartModel.projected`` makes of the backbone's pyramid."""
        cells = np.tensordot(self.cells_of(image), self.projection.matrix, 1)
        return resampled_pyramid(cells, image.shape[:2])


class BackboneAdapter(ClassInputs):
    """Prepares the inputs of ``ClassTrainer`` on a backbone, and finishes its result.

    The ``pyramids`` are in the class's own channels, and the ``known`` classes' filters are moved
    to those channels. In the ``images``, likely unlabelled objects are marked as difficult.
    """

    def __init__(
        self,
        name: str,
        images: Sequence[LabelledImage],
        known: Sequence[PartModel],
        recipe: Recipe,
        cells_of: CellsOf,
        channels: int,
        pyramid_bytes: float,
    ) -> None:
        random = np.random.default_rng(recipe.seed)
        self._name, self._recipe, self._order = name, recipe, random.permutation(len(images))
        shuffled = [images[index] for index in self._order]
        shown = [image for image in shuffled if len(image.boxes_of(name, difficult=False))]
        # Up to half of the sample is images of the class, and the rest is any images.
        sample = list(dict.fromkeys(shown[: _MOST_IMAGES // 2] + shuffled))[:_MOST_IMAGES]
        self._sample = sample
        own, others = sample_cells(name, sample, cells_of, random)
        pairs = mirrored_cells(shown[:_MIRRORED_IMAGES], cells_of)
        self._projection = fit_projection(own, others, pairs, channels)

        cells = np.concatenate([own, others])
        super().__init__(
            images,
            Pyramids(ProjectedFeatures(cells_of, self._projection), pyramid_bytes),
            [reprojected(model, self._projection.matrix, cells) for model in known],
        )
        self._class_images = images_for_class(name, images, add_flips=False)
        if not all(image.complete for image in images):
            self.images = self._with_unlabelled()

    def finish(self, model: PartModel) -> PartModel:
        """Add box filters, a refiner, calibration and the projection to the trained model."""
        model = self._with_box_filters(model)
        if self._recipe.refiner_steps:
            model = self._with_refiner(model)
        chosen = self._order[:_MOST_IMAGES]
        found = [
            self._detections(model, self._class_images[index])
            for index in progress(chosen, f"{self._name}: calibration")
        ]
        matches = match_detections([self.images[index] for index in chosen], found, self._name)
        slope, offset = fit_calibration(matches.scores, matches.correct)
        return replace(
            model,
            calibration=(_LOG_ODDS_SHRINKAGE * slope, _LOG_ODDS_SHRINKAGE * offset),
            threshold=THRESHOLD,
            projection=self._projection.matrix,
        )

    def _with_unlabelled(self) -> list[LabelledImage]:
        """Find the objects that the labels skip, with a quick model that has no parts.

        A full model would have learned to score those very objects as background.
        """
        recipe, rounds = self._recipe, self._recipe.root_rounds
        roots_only = replace(
            recipe,
            parts=0,
            negative_parts=0,
            negative_components=0,
            negative_init="root",
            root_rounds=rounds[:1],
            part_rounds=(),
            final_rounds=rounds[1:] or rounds,
        )
        model = train_class(self._name, self.images, self.pyramids, roots_only)
        model = self._with_box_filters(model)
        searched = progress(self._class_images, f"{self._name}: unlabelled objects")
        found = [self._detections(model, image) for image in searched]
        return with_unlabelled(self._name, self.images, found)

    def _with_box_filters(self, model: PartModel) -> PartModel:
        shuffled = [self._class_images[index] for index in self._order]
        shown = [image for image in shuffled if len(image.boxes)]
        examples = ((self.pyramids[image], image.boxes) for image in shown[:_MOST_IMAGES])
        filters = fit_box_filters(model, examples)
        return replace(model, box_filters=filters, suppression="iou", overlap=OVERLAP)

    def _with_refiner(self, model: PartModel) -> PartModel:
        """Other classes' boxes teach it too, since an edge looks much the same on any object."""
        loose = replace(model, overlap=LOOSE_OVERLAP)
        own: list[Start] = []
        detected: list[Start] = []
        others: list[Start] = []
        shown = images_for_class(self._name, self._sample, add_flips=False)
        for labelled, image in zip(self._sample, shown, strict=True):
            usable = ~labelled.is_of(self._name) & ~labelled.difficult & has_area(labelled.boxes)
            pyramid, foreign = self.pyramids[image], labelled.boxes[usable]
            if not pyramid.levels:
                continue
            start = partial(Start, pyramid.levels[0], pyramid.image_size)
            others += [start(box, foreign) for box in foreign]
            if len(image.boxes):
                own += [start(box, image.occupied) for box in image.boxes]
                found = self._detections(loose, image).boxes[: _DETECTIONS // 2]
                near = box_iou(found, image.occupied).max(axis=1) > LEAST_OVERLAP
                detected += [start(box, image.occupied) for box in found[near]]
        sources = (
            Source(own, share=0.25, jitter=(0.05, 0.25)),
            Source(detected, share=0.35, jitter=(0.07, 0.07)),
            Source(others, share=0.4, jitter=(0.05, 0.25)),
        )
        recipe = self._recipe
        refiner = fit_refiner(sources, self._projection.mirror, recipe.refiner_steps, recipe.seed)
        return replace(model, refiner=refiner, overlap=overlap_for(self._class_images))

    def _detections(self, model: PartModel, image: ClassImage) -> ScoredBoxes:
        detector = Detector(self.pyramids.features, (model,))
        found = detector.detect_in(self.pyramids[image], _LOWEST_MARGIN, limit=_DETECTIONS)
        boxes = np.reshape([detection.box for detection in found], (-1, 4))
        return ScoredBoxes(boxes, np.array([detection.margin for detection in found]))


def overlap_for(images: Sequence[ClassImage]) -> float:
    """Give the IoU at which refined boxes are suppressed: loose only if labelled ones overlap."""
    pairs = (np.triu(box_iou(image.occupied, image.occupied), 1) for image in images)
    return _CROWDED_OVERLAP if any((overlaps > OVERLAP).any() for overlaps in pairs) else OVERLAP


def fit_calibration(margins: np.ndarray, correct: np.ndarray) -> tuple[float, float]:
    """Give ``(a, b)`` of the probability ``sigmoid(a * margin + b)``, by logistic regression.

    A Gaussian prior keeps it finite where the margins separate right from wrong perfectly.
    """
    signs, margins = np.where(correct, 1.0, -1.0), np.asarray(margins, float)

    def loss(line: np.ndarray) -> float:
        log_loss = np.logaddexp(0, -signs * (line[0] * margins + line[1])).sum()
        return log_loss + _PRIOR_PRECISION * np.square(line - _PRIOR_MEAN).sum() / 2

    slope, offset = minimize(loss, _PRIOR_MEAN, bounds=[(_LEAST_SLOPE, None), (None, None)]).x
    return float(slope), float(offset)
