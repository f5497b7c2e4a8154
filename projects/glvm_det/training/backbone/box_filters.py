"""Learning to read an object's edges from the features in its window.

Windows lie on a coarse grid, in few shapes, so these filters do much of the localising.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from scipy import linalg

from glvm_det.features.pyramid import Pyramid
from glvm_det.parts.boxes import regression_targets
from glvm_det.parts.model import PartModel, mirror_cells
from glvm_det.parts.scoring import ScoreMap, Scorer
from glvm_det.training.class_images import flip_boxes
from mmfauna_data.boxes import box_iou

_LEAST_OVERLAP = 0.45
_WINDOWS = 20
"""How many of its best-scoring windows each box gives to each component."""
_RIDGE = 20.0


def fit_box_filters(
    model: PartModel, examples: Iterable[tuple[Pyramid, np.ndarray]]
) -> tuple[tuple[np.ndarray, np.ndarray], ...]:
    """Give ``PartModel.box_filters`` for a mirrored model, from pyramids and their boxes.

    Each window is also learned from flipped, so the two views of a component share their filters.
    """
    assert model.mirror is not None
    scorer = Scorer(model)
    fits = [_Ridge(component.root.shape) for component in model.components]
    for pyramid, boxes in examples:
        maps = scorer.score(pyramid)
        for index, (fit, component) in enumerate(zip(fits, model.components, strict=True)):
            own = [found for found in maps if model.component_of(found.view) == index]
            for cells, moves in _best_windows(own, component.shape, pyramid, boxes):
                fit.add(cells, moves)
                fit.add(mirror_cells(cells, model.mirror), flip_boxes(moves, 0))
    solved = [fit.solve() for fit in fits]
    return tuple(solved[model.component_of(view)] for view in range(len(model.views)))


def _best_windows(
    maps: Sequence[ScoreMap], shape: tuple[int, int], pyramid: Pyramid, boxes: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the cells of the windows that fire most on each box, and their edges' moves to it."""
    if not maps:
        return
    scores = np.concatenate([found.scores for found in maps], axis=None)
    levels = np.repeat([found.level for found in maps], [found.scores.size for found in maps])
    corners = np.concatenate(
        [np.indices(found.scores.shape).reshape(2, -1).T + found.origin for found in maps]
    )
    windows = pyramid.boxes(levels, corners, shape)
    overlaps = box_iou(windows, boxes)
    owners = np.where(overlaps.max(axis=1) >= _LEAST_OVERLAP, overlaps.argmax(axis=1), -1)
    for owner, box in enumerate(boxes):
        (near,) = np.nonzero(owners == owner)
        for i in near[np.argsort(-scores[near], kind="stable")[:_WINDOWS]]:
            moves = regression_targets(windows[i, None], box)[0]
            yield pyramid.window(levels[i], corners[i, 0], corners[i, 1], shape), moves


class _Ridge:
    """Ridge regression from a window's cells to four moves, in memory that does not grow."""

    _BATCH = 2000

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._shape, size = shape, int(np.prod(shape))
        self._waiting: list[np.ndarray] = []
        # A row is the cells, a 1 for the bias and the four moves. The bias is barely penalised.
        self._moments = np.diag(np.r_[np.full(size, _RIDGE), 1e-3, np.zeros(4)])

    def add(self, cells: np.ndarray, moves: np.ndarray) -> None:
        self._waiting.append(np.concatenate([cells.ravel(), [1], moves]))
        if len(self._waiting) == self._BATCH:
            self._absorb()

    def solve(self) -> tuple[np.ndarray, np.ndarray]:
        """Give ``(4, rows, columns, channels)`` filters and ``(4,)`` biases."""
        self._absorb()
        weights = linalg.solve(self._moments[:-4, :-4], self._moments[:-4, -4:], assume_a="pos")
        weights = weights.astype(np.float32)
        return np.ascontiguousarray(weights[:-1].T).reshape(4, *self._shape), weights[-1]

    def _absorb(self) -> None:
        rows = np.reshape(self._waiting, (-1, len(self._moments)))
        self._moments += rows.T @ rows
        self._waiting = []
