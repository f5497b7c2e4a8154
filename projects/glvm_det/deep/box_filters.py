"""Learning to read an object's edges from the features in its window.

Windows lie on a coarse grid, in few shapes, so these filters do much of the localising.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy import linalg

from glvm_det.evaluation.overlap import box_iou
from glvm_det.features.pyramid import Pyramid
from glvm_det.parts.boxes import regression_targets
from glvm_det.parts.model import PartModel, mirror_cells
from glvm_det.parts.scoring import Scorer

_LEAST_OVERLAP = 0.45
_WINDOWS = 20
"""How many of its best-scoring windows each box gives to each component."""
_RIDGE = 6.0
_TOP = 1

_SWAP, _NEGATE = [2, 1, 0, 3], np.array([-1, 1, -1, 1], np.float32)


def fit_box_filters(
    model: PartModel, examples: Iterable[tuple[Pyramid, np.ndarray]]
) -> tuple[tuple[np.ndarray, np.ndarray], ...]:
    """Give ``PartModel.box_filters`` for a mirrored model, from pyramids and their boxes."""
    assert model.mirror is not None
    scorer = Scorer([model])
    inputs: list[list[np.ndarray]] = [[] for _ in model.components]
    targets: list[list[np.ndarray]] = [[] for _ in model.components]
    for pyramid, boxes in examples:
        for view, cells, moves in _windows_near(model, scorer, pyramid, boxes):
            inputs[view // 2] += [cells, mirror_cells(cells, model.mirror)]
            targets[view // 2] += [moves, moves[_SWAP] * _NEGATE]
    found = []
    for component, windows, wanted in zip(model.components, inputs, targets, strict=True):
        found += [_ridge(np.reshape(windows, (-1, *component.root.shape)), np.array(wanted))] * 2
    return tuple(found)


def _windows_near(
    model: PartModel, scorer: Scorer, pyramid: Pyramid, boxes: np.ndarray
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Yield the view, the cells and the moves to the box of the windows that learn from boxes."""
    maps = scorer.score(pyramid)
    random = np.random.default_rng(0)
    for view in range(0, len(model.views), 2):
        shape = model.views[view].shape
        own = [m for m in maps if m.view // 2 == view // 2]
        if not own:
            continue
        levels = np.concatenate([np.full(m.scores.size, m.level) for m in own])
        corners = np.concatenate([np.argwhere(np.ones(m.scores.shape)) + m.origin for m in own])
        scores = np.concatenate([m.scores.ravel() for m in own])
        windows = pyramid.boxes(levels, corners, shape)
        overlaps = box_iou(windows, boxes)
        for index, box in enumerate(boxes):
            (near,) = np.nonzero(
                (overlaps[:, index] >= _LEAST_OVERLAP) & (overlaps.argmax(1) == index)
            )
            near = near[np.argsort(-scores[near])] if _TOP else random.permutation(near)
            for i in near[:_WINDOWS]:
                moves = regression_targets(windows[i, None], box[None])[0]
                yield view, pyramid.window(levels[i], *corners[i], shape), moves


def _ridge(windows: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give ``(4, rows, columns, channels)`` filters and ``(4,)`` biases. No windows give zeros."""
    if not len(windows):
        return np.zeros((4, *windows.shape[1:]), np.float32), np.zeros(4, np.float32)
    rows = windows.reshape(len(windows), -1)
    mean, offset = rows.mean(axis=0), targets.mean(axis=0)
    rows = rows - mean
    normal = rows.T @ rows + _RIDGE * np.eye(len(mean))
    weights = linalg.solve(normal, rows.T @ (targets - offset), assume_a="pos")
    filters = weights.T.reshape(4, *windows.shape[1:])
    return np.ascontiguousarray(filters, np.float32), (offset - mean @ weights).astype(np.float32)
