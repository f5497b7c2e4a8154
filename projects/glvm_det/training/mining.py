"""Searching one image for the windows to learn from: latent positives and hard negatives."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from glvm_det.datasets.labelled import CROWD_COVER
from glvm_det.features.pyramid import Pyramid
from glvm_det.parts.model import PartModel
from glvm_det.parts.scoring import ScoreMap, Scorer
from glvm_det.training.class_images import ClassImage
from glvm_det.training.recipe import Recipe
from mmfauna_data.boxes import box_cover, box_iou, suppress

HARD = -1.0
"""Background that scores above this is inside the margin."""

_DUPLICATE_IOU = 0.5
"""Of background windows with a higher IoU than this, a round takes only the highest-scoring."""

_SAME_OBJECT_IOU = 0.25
"""Windows with a higher IoU than this may be on one unlabelled object."""

_CANDIDATES_PER_WINDOW = 30
_MAX_CANDIDATES = 100_000
_FILLS_IMAGE = 0.7


class Window(NamedTuple):
    """A root position of one view of the model. ``image`` is an index into the class's images."""

    image: int
    view: int
    level: int
    y: int
    x: int


class Miner:
    """Searches images with one model.

    With ``best_view_only``, a background position is mined only for the view that scores highest.
    """

    def __init__(
        self, model: PartModel, images: Sequence[ClassImage], recipe: Recipe, best_view_only: bool
    ) -> None:
        self._best_view_only = best_view_only
        self._model, self._images, self._recipe = model, images, recipe
        self._scorer = Scorer(model)
        self._shapes = np.array([view.shape for view in model.views])
        self._components = model.component_of(np.arange(len(model.views)))

    def positives(
        self, image: int, pyramid: Pyramid, groups: np.ndarray | None = None
    ) -> Iterator[tuple[int, Window]]:
        """Yield the index and best window of each box that a window overlaps well enough.

        With ``groups``, each box is held to the component that they give for it.
        """
        options = [self._covering(box, pyramid) for box in self._images[image].boxes]
        if groups is not None:
            pairs = zip(options, groups, strict=True)
            options = [roots[self._components[roots[:, 0]] == group] for roots, group in pairs]
        levels = sorted({int(level) for roots in options for level in roots[:, 1]})
        maps = {(found.view, found.level): found for found in self._scorer.score(pyramid, levels)}
        for index, roots in enumerate(options):
            scores = [
                _score_at(maps.get((view, level)), y, x) for view, level, y, x in roots.tolist()
            ]
            if max(scores, default=-np.inf) > -np.inf:
                yield index, Window(image, *roots[np.argmax(scores)].tolist())

    def negatives(
        self,
        image: int,
        pyramid: Pyramid,
        cached: Collection[Window],
        limit: int,
        floors: Sequence[float],
    ) -> Iterator[tuple[int, float, Window]]:
        """Yield the component, score and place of each component's hardest new background windows.

        A component gives up to ``limit`` of them, none scoring under its entry of ``floors``.
        """
        maps = self._scorer.score(pyramid)
        if self._best_view_only:
            _hide_beaten_views(maps)
        for component, floor in enumerate(floors):
            own = [found for found in maps if self._components[found.view] == component]
            roots, scores = _at_least(own, floor)
            for index in self._distinct(image, pyramid, roots, scores, cached, limit):
                yield component, float(scores[index]), Window(image, *roots[index].tolist())

    def _distinct(
        self,
        image: int,
        pyramid: Pyramid,
        roots: np.ndarray,
        scores: np.ndarray,
        cached: Collection[Window],
        limit: int,
    ) -> np.ndarray:
        """Pick the best ``roots`` that are background, new, and apart from one another.

        Where objects may be unlabelled, a place that is ``cached`` gives no more windows. Such an
        object then counts once as background, and cannot outweigh the labelled ones.
        """
        boxes = self._boxes(roots, pyramid)
        kept = np.flatnonzero(is_background(boxes, pyramid, self._images[image], self._recipe))
        kept = kept[np.argsort(-scores[kept], kind="stable")[: _CANDIDATES_PER_WINDOW * limit]]
        if self._images[image].complete:
            kept = kept[[(image, *root) not in cached for root in roots[kept].tolist()]]
            overlap = _DUPLICATE_IOU
        else:
            places = np.array([window[1:] for window in cached], int).reshape(-1, 4)
            component = self._components[roots[:1, 0]]  # All roots are of one component.
            places = places[np.isin(self._components[places[:, 0]], component)]
            taken = self._boxes(places, pyramid)
            kept = kept[(box_iou(boxes[kept], taken) <= _SAME_OBJECT_IOU).all(axis=1)]
            overlap = _SAME_OBJECT_IOU
        return kept[suppress(boxes[kept], scores[kept], overlap, "iou", limit)]

    def _boxes(self, roots: np.ndarray, pyramid: Pyramid) -> np.ndarray:
        return pyramid.boxes(roots[:, 1], roots[:, 2:], self._shapes[roots[:, 0]])

    def _covering(self, box: np.ndarray, pyramid: Pyramid) -> np.ndarray:
        """Give the (view, level, y, x) of the windows that may stand for a box.

        A window is clipped to the image first, so that it can match a truncated object, unless
        the box fills the image: then any huge window would match.
        """
        least, area = self._recipe.positive_overlap, np.prod(box[2:] - box[:2])
        areas = self._shapes.prod(axis=1)[:, None] * pyramid.strides.prod(axis=1)
        fits = (areas >= least * area) & (areas <= 2 * area / least)
        fits[:, : self._model.part_octave * pyramid.interval] = False
        views, levels = np.nonzero(fits)

        # The centres of such windows lie within a third of their size of the box's centre.
        reach = np.ceil(self._shapes.max(axis=0) / 3).astype(int)
        shifts = np.indices(2 * reach + 1).reshape(2, -1).T - reach
        left, top, right, bottom = box
        centre = np.array([top + bottom, left + right]) / 2
        centred = np.rint(centre / pyramid.strides[levels] - self._shapes[views] / 2).astype(int)
        corners = (centred[:, None] + shifts).reshape(-1, 2)
        views, levels = views.repeat(len(shifts)), levels.repeat(len(shifts))

        windows = pyramid.boxes(levels, corners, self._shapes[views])
        if area < _FILLS_IMAGE * np.prod(pyramid.image_size):
            windows = pyramid.clip(windows)
        return np.c_[views, levels, corners][box_iou(windows, box)[:, 0] >= least]


def is_background(
    boxes: np.ndarray, pyramid: Pyramid, image: ClassImage, recipe: Recipe
) -> np.ndarray:
    """Tell which of an image's ``(N, 4)`` windows are far enough from all objects of the class."""
    boxes = pyramid.clip(boxes)
    overlaps = box_iou(boxes, image.occupied).max(axis=1, initial=-1)
    in_crowd = (box_cover(boxes, image.crowds) >= CROWD_COVER).any(axis=1)
    return (overlaps < (recipe.negative_overlap or 0)) & ~in_crowd


def _score_at(found: ScoreMap | None, y: int, x: int) -> float:
    if found is None:
        return -np.inf
    i, j = y - found.origin[0], x - found.origin[1]
    rows, columns = found.scores.shape
    return found.scores[i, j] if 0 <= i < rows and 0 <= j < columns else -np.inf


def _hide_beaten_views(maps: Sequence[ScoreMap]) -> None:
    """Set each score to minus infinity where another view scores higher at the same position."""
    for level in {found.level for found in maps}:
        own = [found for found in maps if found.level == level]
        starts = np.array([found.origin for found in own])
        starts -= starts.min(axis=0)
        ends = starts + [found.scores.shape for found in own]
        best = np.full(ends.max(axis=0), -np.inf, np.float32)
        regions = [best[y0:y1, x0:x1] for y0, x0, y1, x1 in np.c_[starts, ends]]
        for found, region in zip(own, regions, strict=True):
            np.maximum(region, found.scores, out=region)
        for found, region in zip(own, regions, strict=True):
            found.scores[found.scores < region] = -np.inf


def _at_least(maps: Sequence[ScoreMap], floor: float) -> tuple[np.ndarray, np.ndarray]:
    """Give the (view, level, y, x) and the score of the best windows that reach ``floor``."""
    if not maps:
        return np.empty((0, 4), int), np.empty(0)
    scores = np.concatenate([found.scores for found in maps], axis=None)
    starts = np.cumsum([0, *(found.scores.size for found in maps)])
    # A row for each map: its view, level, first y, first x and width.
    table = np.array([(m.view, m.level, *m.origin, m.scores.shape[1]) for m in maps])
    if len(scores) > _MAX_CANDIDATES:
        floor = max(floor, np.partition(scores, -_MAX_CANDIDATES)[-_MAX_CANDIDATES])
    chosen = np.flatnonzero(scores >= floor)
    owners = np.searchsorted(starts, chosen, side="right") - 1
    roots = table[owners, :4]
    roots[:, 2:] += np.transpose(np.divmod(chosen - starts[owners], table[owners, 4]))
    return roots, scores[chosen]
