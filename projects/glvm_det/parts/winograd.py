"""Winograd's minimal filtering F(5x5, 6x6), for many filters at once.

A 10x10 tile of cells is transformed, multiplied by the transformed filters, and transformed back
into 5x5 responses. That takes 4 products per response and channel in place of 36.
"""

from typing import Any

import numpy as np

from glvm_det.features.pyramid import Pyramid
from glvm_det.parts.model import MAX_PART_SIZE as SIZE
from glvm_det.simd import LANES, REGISTER, element, inlined, kernel, load, round_up, splat, store

STEP = 5
_TILE = STEP + SIZE - 1
_BATCH = 2 * STEP  # tiles that share one pass over the filters
_BLOCK = 2 * REGISTER

# Interpolation points, with infinity as the tenth. These keep float32 rounding low, and each
# pair of opposite points shares its products in both transforms.
_POINTS = np.array([0, 1 / 2, -1 / 2, 2, -2, 3 / 4, -3 / 4, 4 / 3, -4 / 3])


def _powers(count: int) -> np.ndarray:
    return np.vstack([np.vander(_POINTS, count, increasing=True), np.eye(count)[-1]])


_FROM_FILTER = np.kron(_powers(SIZE), _powers(SIZE))
_FROM_CELLS = np.ascontiguousarray(np.linalg.inv(_powers(_TILE)).T, np.float32)
_TO_RESPONSES = np.ascontiguousarray(_powers(STEP).T, np.float32)

# Rows inside an array: the array, the index at which the first starts, and the step between them.
_Rows = tuple[np.ndarray, int, int]


class Winograd:
    """Correlates ``(6, 6, channels, lanes)`` weights on the CPU, as ``FilterBank`` describes."""

    def __init__(self, weights: np.ndarray) -> None:
        weights = _whole_vectors(weights, axis=2)
        self._filters = _aligned(_TILE**2 * weights[0, 0].size).reshape(-1, *weights.shape[2:])
        self._filters.reshape(_TILE**2, -1)[:] = _FROM_FILTER @ weights.reshape(SIZE**2, -1)

    def __call__(self, pyramid: Pyramid, level: int) -> np.ndarray:
        cells, padding = _whole_vectors(pyramid.levels[level]), _whole_vectors(pyramid.padding)
        rows, columns = (round_up(side + SIZE + 1, STEP) for side in cells.shape[:2])
        return _correlate(cells, padding, self._filters, rows, columns)


def _whole_vectors(values: np.ndarray, axis: int = -1) -> np.ndarray:
    """Give contiguous float32, with zeros that round the channels on ``axis`` up to LANES."""
    if missing := -values.shape[axis] % LANES:
        values = np.insert(values, [values.shape[axis]] * missing, 0, axis)
    return np.require(values, np.float32, ["C", "W"])


@kernel
def _aligned(size: int) -> np.ndarray:
    """Allocate floats that start on a cache line, where vectors load twice as fast."""
    spare = np.empty(size + LANES, np.float32)
    start = -(np.int64(spare.ctypes.data) // 4) % LANES
    return spare[start : start + size]


@kernel
def _correlate(
    cells: np.ndarray, padding: np.ndarray, filters: np.ndarray, rows: int, columns: int
) -> np.ndarray:
    """Work through batches of tiles, one transformed row at a time, which stays in the cache."""
    _, channels, lanes = filters.shape
    across = columns // STEP
    tiles = rows // STEP * across
    line, strip = _TILE * channels, STEP * lanes  # a row of a tile's cells, and of its responses
    responses = _aligned(rows * columns * lanes)
    patch = _aligned(_TILE * line)
    lines, strips = _aligned(_BATCH * _TILE * line), _aligned(_BATCH * _TILE * strip)
    inputs, products = _aligned(_BATCH * line), _aligned(_BATCH * _TILE * lanes)
    inputs[:] = 0
    for first in range(0, tiles, _BATCH):
        count = min(_BATCH, tiles - first)
        for tile in range(count):
            y, x = (first + tile) // across * STEP, (first + tile) % across * STEP
            _copy_tile(patch, cells, padding, y - SIZE, x - SIZE)
            _forward((lines, tile * _TILE * line, line), (patch, 0, line), line)
        for i in range(_TILE):
            for tile in range(count):
                source = (lines, (tile * _TILE + i) * line, channels)
                _forward((inputs, tile * line, channels), source, channels)
            for j in range(_TILE):
                _multiply(
                    (products, j * lanes, _TILE * lanes),
                    (inputs, j * channels, line),
                    (filters, (i * _TILE + j) * channels * lanes, lanes),
                    (count, channels, lanes),
                )
            for tile in range(count):
                into = (strips, (tile * _TILE + i) * strip, lanes)
                _back(into, (products, tile * _TILE * lanes, lanes), lanes)
        for tile in range(count):
            y, x = (first + tile) // across * STEP, (first + tile) % across * STEP
            into = (responses, (y * columns + x) * lanes, columns * lanes)
            _back(into, (strips, tile * _TILE * strip, strip), strip)
    return responses.reshape(rows, columns, lanes)


@inlined
def _copy_tile(
    out: np.ndarray, cells: np.ndarray, padding: np.ndarray, top: int, left: int
) -> None:
    height, width, channels = cells.shape
    for i in range(_TILE):
        for j in range(_TILE):
            inside = 0 <= top + i < height and 0 <= left + j < width
            cell = ((top + i) * width + left + j) * channels
            for k in range(0, channels, LANES):
                vector = load(cells, cell + k, LANES) if inside else load(padding, k, LANES)
                store(out, (i * _TILE + j) * channels + k, vector)


@inlined
def _forward(out: _Rows, source: _Rows, length: int) -> None:
    """Multiply ``_FROM_CELLS`` by 10 rows of ``length``."""
    for k in range(0, length, REGISTER):
        odd, even = _alternate(source, 1, k), _alternate(source, 2, k)
        first = _row(source, 0, k) * element(_FROM_CELLS, 0)
        _set_row(out, 0, k, first + _weigh(even, _FROM_CELLS, 2))
        _set_row(out, 9, k, _row(source, 9, k) + _weigh(odd, _FROM_CELLS, 9 * _TILE + 1))
        for point in range(1, 9, 2):
            shared = _weigh(even, _FROM_CELLS, point * _TILE + 2)
            opposed = _weigh(odd, _FROM_CELLS, point * _TILE + 1)
            _set_row(out, point, k, shared + opposed)
            _set_row(out, point + 1, k, shared - opposed)


@inlined
def _back(out: _Rows, source: _Rows, length: int) -> None:
    """Multiply ``_TO_RESPONSES`` by 10 rows of ``length``."""
    for k in range(0, length, REGISTER):
        p, n = _alternate(source, 1, k), _alternate(source, 2, k)  # positive and negative points
        sums = p[0] + n[0], p[1] + n[1], p[2] + n[2], p[3] + n[3]
        differences = p[0] - n[0], p[1] - n[1], p[2] - n[2], p[3] - n[3]
        _set_row(out, 0, k, _weigh(sums, _TO_RESPONSES, 1) + _row(source, 0, k))
        _set_row(out, 1, k, _weigh(differences, _TO_RESPONSES, _TILE + 1))
        _set_row(out, 2, k, _weigh(sums, _TO_RESPONSES, 2 * _TILE + 1))
        _set_row(out, 3, k, _weigh(differences, _TO_RESPONSES, 3 * _TILE + 1))
        _set_row(out, 4, k, _weigh(sums, _TO_RESPONSES, 4 * _TILE + 1) + _row(source, 9, k))


@inlined
def _row(rows: _Rows, row: int, column: int) -> Any:
    return load(rows[0], rows[1] + row * rows[2] + column, REGISTER)


@inlined
def _set_row(rows: _Rows, row: int, column: int, vector: Any) -> None:
    store(rows[0], rows[1] + row * rows[2] + column, vector)


@inlined
def _alternate(rows: _Rows, first: int, k: int) -> tuple[Any, ...]:
    """Read a vector from every second row, four times."""
    return (
        _row(rows, first, k),
        _row(rows, first + 2, k),
        _row(rows, first + 4, k),
        _row(rows, first + 6, k),
    )


@inlined
def _weigh(vectors: tuple[Any, ...], matrix: np.ndarray, first: int) -> Any:
    """Sum four vectors, weighted by every second entry of a matrix."""
    total = vectors[0] * element(matrix, first)
    for index in range(1, 4):
        total = total + vectors[index] * element(matrix, first + 2 * index)
    return total


def _five_rows(lanes: int) -> Any:
    """Build the kernel that computes 5 rows and ``lanes`` columns of a product in registers."""

    @inlined
    def multiply(out: _Rows, left: _Rows, right: _Rows, depth: int, column: int) -> None:
        (c, c0, c_step), (a, a0, a_step), (b, b0, b_step) = out, left, right
        s0 = s1 = s2 = s3 = s4 = splat(0, lanes)
        for k in range(depth):
            row = load(b, b0 + k * b_step + column, lanes)
            s0 = s0 + row * element(a, a0 + k)
            s1 = s1 + row * element(a, a0 + a_step + k)
            s2 = s2 + row * element(a, a0 + 2 * a_step + k)
            s3 = s3 + row * element(a, a0 + 3 * a_step + k)
            s4 = s4 + row * element(a, a0 + 4 * a_step + k)
        store(c, c0 + column, s0)
        store(c, c0 + c_step + column, s1)
        store(c, c0 + 2 * c_step + column, s2)
        store(c, c0 + 3 * c_step + column, s3)
        store(c, c0 + 4 * c_step + column, s4)

    return multiply


_narrow, _wide = _five_rows(REGISTER), _five_rows(_BLOCK)


@inlined
def _multiply(out: _Rows, left: _Rows, right: _Rows, shape: tuple[int, int, int]) -> None:
    """Multiply matrices of (rows, depth, columns), rounding the rows up to 5."""
    rows, depth, columns = shape
    for row in range(0, rows, STEP):
        into = (out[0], out[1] + row * out[2], out[2])
        factors = (left[0], left[1] + row * left[2], left[2])
        for column in range(0, columns - REGISTER, _BLOCK):
            _wide(into, factors, right, depth, column)
        if columns % _BLOCK:
            _narrow(into, factors, right, depth, columns - REGISTER)
