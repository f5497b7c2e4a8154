"""The score of every root position in a pyramid (the paper's equation 18)."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from glvm_det.features.pyramid import Pyramid
from glvm_det.parts.deformation import Deformations
from glvm_det.parts.filtering import SIZE, FilterBank
from glvm_det.parts.model import Component, PartModel
from glvm_det.simd import element, kernel


@dataclass(frozen=True, eq=False)
class ScoreMap:
    """The scores of one view on one level.

    Attributes:
        view: The index in the model's ``views``.
        level: The level of the root.
        origin: The (y, x) of the root that ``scores[0, 0]`` is for.
        scores: ``(rows, columns)`` margins, the best negative component already subtracted.
    """

    view: int
    level: int
    origin: tuple[int, int]
    scores: np.ndarray


class Scorer:
    """A model with its filters prepared. Threads may share one.

    A view's score is a sum of shifted lanes of two response maps, the roots' and the parts'. A root
    is cut into pieces of a part's size, so that both are filtered alike. Each term of that sum is a
    row of (lane, y offset, x offset, sign).
    """

    def __init__(self, model: PartModel, device: str = "cpu") -> None:
        self._model = model
        self._views = (*model.views, *model.negative_views)
        pieces: list[np.ndarray] = []
        self._root_terms = []
        for view in self._views:
            terms = []
            for y in range(0, view.shape[0], SIZE):
                for x in range(0, view.shape[1], SIZE):
                    terms.append((len(pieces), y + SIZE, x + SIZE, 1))
                    pieces.append(view.root[y : y + SIZE, x : x + SIZE])
            self._root_terms.append(np.array(terms))
        self._roots = FilterBank(pieces, device)
        self._limits = [_limits(model, view) for view in model.views]

        parts = [part for view in self._views for part in view.parts]
        self._parts = FilterBank([part.filter for part in parts], device) if parts else None
        if parts:
            self._deformations = Deformations(parts, model.part_octave, model.radius)
            table = np.c_[range(len(parts)), self._deformations.offsets, [p.sign for p in parts]]
            self._part_terms = np.split(table, np.cumsum([len(v.parts) for v in self._views]))

    def score(self, pyramid: Pyramid, levels: Iterable[int] | None = None) -> list[ScoreMap]:
        """Score every root position within the model's margin, on ``levels`` or on all."""
        chosen = range(len(pyramid.levels)) if levels is None else levels
        return [scored for level in chosen for scored in self._score_level(pyramid, level)]

    def _score_level(self, pyramid: Pyramid, level: int) -> Iterator[ScoreMap]:
        """Yield the scores of each view that has positions on the level."""
        model = self._model
        part_level = model.part_level(level, pyramid.interval)
        if part_level < 0:
            return
        roots = self._roots.responses(pyramid, level)
        parts = None
        if self._parts is not None:
            parts = self._deformations.best(self._parts.responses(pyramid, part_level))

        def component(index: int, y: int, x: int, shape: tuple[int, int]) -> np.ndarray:
            view = self._views[index]
            prior = view.scale_prior[model.prior_index(view, level, pyramid.interval)]
            scores = np.full(shape, view.bias + prior, np.float32)
            _add_terms(scores, y, x, roots, self._root_terms[index])
            if parts is not None:
                _add_terms(scores, y, x, parts, self._part_terms[index])
            return scores

        root_cells, part_cells = pyramid.levels[level].shape, pyramid.levels[part_level].shape
        for index, view in enumerate(model.views):
            down, across = self._limits[index]
            y, rows = down.span(root_cells[0], part_cells[0])
            x, columns = across.span(root_cells[1], part_cells[1])
            if rows <= 0 or columns <= 0:
                continue
            scores = component(index, y, x, (rows, columns))
            rivals = []
            for rival in range(len(model.views), len(self._views)):
                dy, dx = view.centred(self._views[rival])
                rivals.append(component(rival, y + dy, x + dx, (rows, columns)))
            if rivals:
                scores -= np.max(rivals, axis=0)
            yield ScoreMap(index, level, (y, x), scores)


@dataclass(frozen=True)
class _Limits:
    """The sizes along one axis, in cells, that limit where a view's root can be placed."""

    margin: int
    octave: int
    root: int
    parts: tuple[int, int] | None  # from the first part's start to the last one's end

    def span(self, cells: int, part_cells: int) -> tuple[int, int]:
        """Give the first root position and their number, on levels of these sizes."""
        first, last = -self.margin, cells + self.margin - self.root
        if self.parts:
            first = max(first, -((self.margin + self.parts[0]) >> self.octave))
            last = min(last, (part_cells + self.margin - self.parts[1]) >> self.octave)
        return first, last - first + 1


def _limits(model: PartModel, view: Component) -> list[_Limits]:
    limits = []
    for axis in (0, 1):
        starts = [int(part.anchor[axis]) for part in view.parts]
        ends = [int(part.anchor[axis]) + part.shape[axis] for part in view.parts]
        parts = (min(starts), max(ends)) if view.parts else None
        limits.append(_Limits(int(model.margin[axis]), model.part_octave, view.shape[axis], parts))
    return limits


@kernel
def _add_terms(
    scores: np.ndarray, top: int, left: int, maps: np.ndarray, terms: np.ndarray
) -> None:
    """Add each term's shifted lane of ``maps`` to ``scores``, whose first root is at (top, left).

    A position outside ``maps`` takes the value of the nearest edge.
    """
    height, width, lanes = maps.shape
    for y in range(scores.shape[0]):
        row = scores[y]
        for term in range(len(terms)):
            start = min(max(top + y + terms[term, 1], 0), height - 1) * width * lanes
            start += terms[term, 0]
            shift, sign = left + terms[term, 2], np.float32(terms[term, 3])
            for x in range(len(row)):
                row[x] += sign * element(maps, start + min(max(x + shift, 0), width - 1) * lanes)
