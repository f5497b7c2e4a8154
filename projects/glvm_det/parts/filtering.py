"""Correlating many 6x6 filters with a pyramid level at once.

On the CPU this is Winograd's minimal filtering F(5x5, 6x6): a 10x10 tile of cells is transformed,
multiplied by the transformed filters, and transformed back into 5x5 responses. That takes 4
products per response and channel in place of 36, and every step is a small matrix product.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numba import njit

from glvm_det.features.pyramid import Pyramid
from glvm_det.parts.model import MAX_PART_SIZE
from glvm_det.simd import LANES, element, kernel, load, round_up, splat, store

SIZE = MAX_PART_SIZE
_STEP = 5
_TILE = _STEP + SIZE - 1
_BATCH = 2 * _STEP  # tiles transformed together, so that their data stay in the cache

# Interpolation points, with infinity as the tenth. These keep float32 rounding low.
_POINTS = np.array([0, 1 / 2, -1 / 2, 2, -2, 3 / 4, -3 / 4, 4 / 3, -4 / 3])


def _powers(count: int) -> np.ndarray:
    return np.vstack([np.vander(_POINTS, count, increasing=True), np.eye(count)[-1]])


_FROM_FILTER = np.kron(_powers(SIZE), _powers(SIZE))
_FROM_CELLS = np.ascontiguousarray(np.linalg.inv(_powers(_TILE)).T, np.float32)
_TO_RESPONSES = np.ascontiguousarray(_powers(_STEP).T, np.float32)


class FilterBank:
    """Filters of up to 6x6 cells, prepared for one device."""

    def __init__(self, filters: Sequence[np.ndarray], device: str = "cpu") -> None:
        channels, lanes = filters[0].shape[2], round_up(len(filters))
        weights = np.zeros((SIZE, SIZE, channels, lanes), np.float32)
        for lane, cells in enumerate(filters):
            weights[: cells.shape[0], : cells.shape[1], :, lane] = cells
        self._channels = channels
        self._correlate = (
            _with_winograd(weights) if device == "cpu" else with_torch(weights, device)
        )

    def responses(self, pyramid: Pyramid, level: int) -> np.ndarray:
        """Give ``(rows, columns, filters rounded up to LANES)`` responses on a level.

        Entry ``[y, x]`` is for the filters' corner at ``(y - SIZE, x - SIZE)``. Those on the edge
        see only padding, and so equal the responses anywhere further out.
        """
        if len(pyramid.padding) != self._channels:
            raise ValueError(f"Filters have {self._channels} channels, and the pyramid has not.")
        rows, columns = (round_up(n + SIZE + 1, _STEP) for n in pyramid.levels[level].shape[:2])
        # The spare row takes the reads that run past the last cell's channels.
        cells = pyramid.window(level, -SIZE, -SIZE, (rows + SIZE, columns + SIZE - 1))
        return self._correlate(cells[:-1])


def with_torch(weights: np.ndarray, device: str) -> Callable[[np.ndarray], np.ndarray]:
    """Correlate ``(6, 6, channels, lanes)`` weights by PyTorch's convolution."""
    import torch

    kernels = torch.from_numpy(weights).permute(3, 2, 0, 1).to(device)

    def correlate(cells: np.ndarray) -> np.ndarray:
        planes = torch.from_numpy(cells).to(device).permute(2, 0, 1)[None]
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            responses = torch.nn.functional.conv2d(planes, kernels)
        return responses[0].permute(1, 2, 0).contiguous().cpu().numpy()

    return correlate


def _with_winograd(weights: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    transformed = _aligned(_TILE * _TILE * weights[0, 0].size).reshape(-1, *weights.shape[2:])
    transformed.flat = _FROM_FILTER @ weights.reshape(SIZE * SIZE, -1)
    return lambda cells: _winograd(cells, transformed)


@kernel
def _aligned(size: int) -> np.ndarray:
    """Allocate floats that start on a cache line, where vectors load twice as fast."""
    spare = np.empty(size + LANES, np.float32)
    start = -(np.int64(spare.ctypes.data) // 4) % LANES
    return spare[start : start + size]


# A matrix inside an array: the array, the index of the first entry, and the step between rows.
_Matrix = tuple[np.ndarray, int, int]


def _five_rows(lanes: int) -> Callable[..., None]:
    """Build the kernel that computes 5 rows and ``lanes`` columns of a product in registers."""

    @njit(inline="always")
    def multiply(out: _Matrix, left: _Matrix, right: _Matrix, depth: int, column: int) -> None:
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


_narrow, _wide = _five_rows(LANES), _five_rows(2 * LANES)


@njit(_nrt=False, forceinline=True)  # without reference counts, which would cost more than it does
def _multiply(out: _Matrix, left: _Matrix, right: _Matrix, shape: tuple[int, int, int]) -> None:
    """Multiply matrices of (rows, depth, columns), rounding rows up to 5 and columns to LANES."""
    rows, depth, columns = shape
    for row in range(0, rows, _STEP):
        into = (out[0], out[1] + row * out[2], out[2])
        factors = (left[0], left[1] + row * left[2], left[2])
        column = 0
        while columns - column > LANES:
            _wide(into, factors, right, depth, column)
            column += 2 * LANES
        if columns > column:
            _narrow(into, factors, right, depth, column)


@kernel
def _winograd(cells: np.ndarray, filters: np.ndarray) -> np.ndarray:
    """Correlate ``(5m + 5, 5n + 5, channels)`` cells with ``(100, channels, lanes)`` filters."""
    rows, columns = cells.shape[0] - SIZE + 1, cells.shape[1] - SIZE + 1
    points, channels, lanes = filters.shape
    depth = -(-channels // LANES) * LANES
    across = columns // _STEP
    tiles = rows // _STEP * across
    responses = _aligned(rows * columns * lanes)
    halfway = _aligned(points * max(depth, lanes) + LANES)
    inputs, outputs = _aligned(_BATCH * points * depth), _aligned(_BATCH * points * lanes)
    halfway[:] = 0
    inputs[:] = 0
    forward, back = (_FROM_CELLS, 0, _TILE), (_TO_RESPONSES, 0, _TILE)
    for first in range(0, tiles, _BATCH):
        count = min(_BATCH, tiles - first)
        for tile in range(count):
            y, x = (first + tile) // across * _STEP, (first + tile) % across * _STEP
            patch = (cells, (y * cells.shape[1] + x) * channels, cells.shape[1] * channels)
            _multiply((halfway, 0, _TILE * depth), forward, patch, (_TILE, _TILE, _TILE * channels))
            for i in range(_TILE):
                into = (inputs, (tile * points + i * _TILE) * depth, depth)
                line = (halfway, i * _TILE * depth, channels)
                _multiply(into, forward, line, (_TILE, _TILE, channels))
        for point in range(points):
            _multiply(
                (outputs, point * lanes, points * lanes),
                (inputs, point * depth, points * depth),
                (filters, point * channels * lanes, lanes),
                (count, channels, lanes),
            )
        for tile in range(count):
            y, x = (first + tile) // across * _STEP, (first + tile) % across * _STEP
            product = (outputs, tile * points * lanes, _TILE * lanes)
            _multiply((halfway, 0, _TILE * lanes), back, product, (_STEP, _TILE, _TILE * lanes))
            for i in range(_STEP):
                into = (responses, ((y + i) * columns + x) * lanes, lanes)
                _multiply(into, back, (halfway, i * _TILE * lanes, lanes), (_STEP, _TILE, lanes))
    return responses.reshape(rows, columns, lanes)
