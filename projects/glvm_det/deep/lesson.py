"""One class on backbone features: what comes before the trainer, and what comes after it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from glvm_det.datasets.labelled import LabelledImage
from glvm_det.deep.box_filters import fit_box_filters
from glvm_det.deep.calibration import fit_calibration
from glvm_det.deep.projection import Projection, fit_projection, translated
from glvm_det.deep.sampling import CellsOf, mirrored_cells, sample_cells
from glvm_det.deep.unlabelled import with_unlabelled
from glvm_det.evaluation.precision import Scored, match_detections
from glvm_det.features.pyramid import Features, Pyramid
from glvm_det.features.resampling import resampled_pyramid
from glvm_det.parts.detector import Detector
from glvm_det.parts.model import PartModel
from glvm_det.training.pyramids import Pyramids
from glvm_det.training.recipe import Recipe
from glvm_det.training.scenes import Scene, class_scenes
from glvm_det.training.trainer import train_class
from mmfauna_data.progress import progress

THRESHOLD = 0.3
"""The lowest probability that a class reports by default."""

_HUMILITY = 0.7
"""Log-odds on new images, as a share of those on the training images, where they are fitted."""
_OVERLAP = 0.35
_MOST_IMAGES = 500
"""How many images the projection, the box filters and the calibration each learn from."""
_MIRRORED_IMAGES = 8
_LOWEST_MARGIN = -0.8
_DETECTIONS = 30


@dataclass(frozen=True, eq=False)
class ProjectedFeatures:
    """A class's own channels. Projecting commutes with resampling, so here it comes first."""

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


class Lesson:
    """Prepares the arguments of ``ClassTrainer``, and finishes its result.

    Attributes:
        features: The class's own channels.
        images: The training images, in which likely unlabelled objects are marked as difficult.
        known: The known classes, with their filters moved to those channels.
    """

    def __init__(
        self,
        name: str,
        images: Sequence[LabelledImage],
        known: Sequence[PartModel],
        recipe: Recipe,
        cells_of: CellsOf,
        channels: int,
    ) -> None:
        random = np.random.default_rng(recipe.seed)
        self._name, self._order = name, random.permutation(len(images))
        shuffled = [images[index] for index in self._order]
        shown = [image for image in shuffled if len(image.boxes_of(name, difficult=False))]
        sample = list(dict.fromkeys(shown[: _MOST_IMAGES // 2] + shuffled))[:_MOST_IMAGES]
        own, others = sample_cells(name, sample, cells_of, random)
        pairs = mirrored_cells(shown[:_MIRRORED_IMAGES], cells_of)
        self._projection = fit_projection(own, others, pairs, channels)

        self.features = cast(Features, ProjectedFeatures(cells_of, self._projection))
        self.known = [translated(m, self._projection.matrix, np.r_[own, others]) for m in known]
        self.images = list(images)
        if not all(image.complete for image in images):
            self.images = self._with_unlabelled(recipe)

    def finish(self, model: PartModel, pyramids: Pyramids) -> PartModel:
        """Add box filters, calibration and the projection to a model trained on ``pyramids``."""
        scenes = self._scenes()
        model = self._with_box_filters(model, pyramids)
        chosen = self._order[:_MOST_IMAGES]
        found = [
            self._detections(model, pyramids[scenes[index]])
            for index in progress(chosen, f"{self._name}: calibration")
        ]
        matches = match_detections([self.images[index] for index in chosen], found, self._name)
        slope, offset = fit_calibration(matches.scores, matches.correct)
        return replace(
            model,
            calibration=(_HUMILITY * slope, _HUMILITY * offset),
            threshold=THRESHOLD,
            projection=self._projection.matrix,
        )

    def _with_unlabelled(self, recipe: Recipe) -> list[LabelledImage]:
        """Search the incomplete images with roots that have not yet learned them by heart."""
        rounds = recipe.root_rounds
        brief = replace(
            recipe,
            parts=0,
            negative_parts=0,
            negative_components=0,
            negative_init="root",
            root_rounds=rounds[:1],
            part_rounds=(),
            final_rounds=rounds[1:] or rounds,
        )
        pyramids = Pyramids(self.features)
        scout = train_class(self._name, self.images, pyramids, brief)
        scout = self._with_box_filters(scout, pyramids)
        scenes = progress(self._scenes(), f"{self._name}: unlabelled objects")
        found = [self._detections(scout, pyramids[scene]) for scene in scenes]
        return with_unlabelled(self._name, self.images, found)

    def _scenes(self) -> list[Scene]:
        return class_scenes(self._name, self.images, add_flips=False)

    def _with_box_filters(self, model: PartModel, pyramids: Pyramids) -> PartModel:
        scenes = self._scenes()
        shown = [scenes[index] for index in self._order if len(scenes[index].boxes)]
        examples = ((pyramids[scene], scene.boxes) for scene in shown[:_MOST_IMAGES])
        filters = fit_box_filters(model, examples)
        return replace(model, box_filters=filters, suppression="iou", overlap=_OVERLAP)

    def _detections(self, model: PartModel, pyramid: Pyramid) -> Scored:
        detector = Detector(self.features, (model,))
        found = detector.detect_in(pyramid, _LOWEST_MARGIN, limit=_DETECTIONS)
        boxes = np.reshape([detection.box for detection in found], (-1, 4))
        return Scored(boxes, np.array([detection.margin for detection in found]))
