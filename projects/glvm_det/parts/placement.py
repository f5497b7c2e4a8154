"""Where the parts go, and what each one adds, at chosen root positions."""

from dataclasses import dataclass

import numpy as np

from glvm_det.features.pyramid import Pyramid
from glvm_det.parts.model import Component, PartModel
from glvm_det.simd import LANES, kernel, load, splat, total

_WIDE = 4 * LANES


@dataclass(frozen=True, eq=False)
class Placement:
    """One component with ``P`` parts of radius ``r``, at ``N`` root positions.

    Attributes:
        root: ``(N,)`` responses of the root filter.
        tables: ``(N, P, 2r + 1, 2r + 1)`` response minus cost, without the part's sign. Entry
            ``[i, j]`` is for the part at ``anchor - r + (i, j)``.
        anchors: ``(N, P, 2)`` resting (y, x) of the parts, on their level.
        positions: ``(N, P, 2)`` best (y, x) of the parts, on their level.
        contributions: ``(N, P)`` best entries of the tables, with the parts' signs.
        scores: ``(N,)`` sums of root, contributions, bias and scale prior.
    """

    root: np.ndarray
    tables: np.ndarray
    anchors: np.ndarray
    positions: np.ndarray
    contributions: np.ndarray
    scores: np.ndarray


def place(
    model: PartModel, view: Component, pyramid: Pyramid, level: int, positions: np.ndarray
) -> Placement:
    """Place the parts of ``view`` for roots at ``(N, 2)`` (y, x) positions of ``level``."""
    part_level = model.part_level(level, pyramid.interval)
    if part_level < 0:
        raise ValueError(f"Level {level} is too fine to hold roots.")
    positions = np.asarray(positions, np.int64).reshape(-1, 2)
    radius, side = model.radius, 2 * model.radius + 1
    offsets = np.array([part.anchor for part in view.parts], np.int64).reshape(-1, 2)
    anchors = (positions[:, None] << model.part_octave) + offsets
    tables = np.empty((len(positions), len(view.parts), side, side), np.float32)
    for index, part in enumerate(view.parts):
        down, across = part.costs(radius)
        tables[:, index] = responses(part.filter, pyramid, part_level, anchors[:, index], radius)
        tables[:, index] -= down[:, None] + across
    flat = tables.reshape(*tables.shape[:2], side * side)
    moves = np.stack(np.divmod(flat.argmax(axis=2), side), axis=2) - radius
    contributions = flat.max(axis=2) * np.array([part.sign for part in view.parts], np.float32)
    root = responses(view.root, pyramid, level, positions)[:, 0, 0]
    prior = view.scale_prior[model.prior_index(view, level, pyramid.interval)]
    scores = root + contributions.sum(axis=1) + np.float32(view.bias + prior)
    return Placement(root, tables, anchors, anchors + moves, contributions, scores)


def responses(
    weights: np.ndarray, pyramid: Pyramid, level: int, positions: np.ndarray, radius: int = 0
) -> np.ndarray:
    """Give one filter's ``(N, 2r + 1, 2r + 1)`` responses around ``(N, 2)`` positions."""
    if weights.shape[2] != len(pyramid.padding):
        raise ValueError(f"The filter has {weights.shape[2]} channels, and the pyramid has not.")
    return _responses(
        np.ascontiguousarray(weights, np.float32),
        np.ascontiguousarray(pyramid.levels[level], np.float32),
        np.array(pyramid.padding, np.float32),
        np.asarray(positions, np.int64) - radius,
        2 * radius + 1,
    )


@kernel
def _responses(
    weights: np.ndarray, cells: np.ndarray, padding: np.ndarray, corners: np.ndarray, side: int
) -> np.ndarray:
    rows, columns, channels = weights.shape
    length = columns * channels
    # Zeros after each row of weights cancel what a vector reads past the row of cells.
    lines = np.zeros((rows, -(-length // _WIDE) * _WIDE), np.float32)
    flat = weights.reshape(rows, length)
    for row in range(rows):
        for k in range(length):
            lines[row, k] = flat[row, k]
    height, width = rows + side - 1, columns + side - 1
    patch = np.zeros(height * width * channels + _WIDE, np.float32)
    table = np.empty((len(corners), side, side), np.float32)
    for index in range(len(corners)):
        for i in range(height):
            for j in range(width):
                y, x = corners[index, 0] + i, corners[index, 1] + j
                inside = 0 <= y < cells.shape[0] and 0 <= x < cells.shape[1]
                start = np.uint64((i * width + j) * channels)
                for k in range(channels):
                    patch[start + np.uint64(k)] = cells[y, x, k] if inside else padding[k]
        for i in range(side):
            for j in range(side):
                sums = splat(0, _WIDE)
                for row in range(rows):
                    first = ((i + row) * width + j) * channels
                    for k in range(0, length, _WIDE):
                        line = load(lines, row * lines.shape[1] + k, _WIDE)
                        sums = sums + line * load(patch, first + k, _WIDE)
                table[index, i, j] = total(sums)
    return table
