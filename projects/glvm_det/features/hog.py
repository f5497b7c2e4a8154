"""Histograms of oriented gradients, with the 32 channels and the pyramid of voc-release5."""

import math
from dataclasses import asdict, dataclass
from typing import Any, ClassVar

import numpy as np

from glvm_det.features.pyramid import Features, Pyramid
from glvm_det.features.resizing import resize
from glvm_det.simd import LANES, element, kernel, load, splat, store, total
from mmfauna_data.errors import UserError

CHANNELS = 32
"""18 signed directions, 9 unsigned, 4 of texture, and one that marks cells outside the image."""

HOG_PADDING = np.eye(CHANNELS, dtype=np.float32)[-1]
HOG_MIRROR = np.r_[(9 - np.arange(18)) % 18, 18 + (9 - np.arange(9)) % 9, 29, 30, 27, 28, 31]
MAX_PIXELS = 64_000_000

_BINS = 18
_ANGLES = np.radians(np.arange(0, 100, 20))
# The slopes at which a gradient in the first quadrant passes from one direction to the next.
_SLOPES = tuple(
    np.float32(slope)
    for slope in -np.diff(np.cos(_ANGLES).round(4)) / np.diff(np.sin(_ANGLES).round(4))
)
_FIRST_TWO = (np.arange(LANES) < 2).astype(np.float32)
_FIRST_NINE = (np.arange(LANES) < 9).astype(np.float32)


@dataclass(frozen=True)
class HogFeatures(Features):
    """The HOG pyramid.

    Attributes:
        cell_size: Pixels on a side of a cell. The finest octave has cells of half that.
        interval: Levels per octave.
    """

    cell_size: int = 8
    interval: int = 10
    kind: ClassVar[str] = "hog"
    channels: ClassVar[int | None] = CHANNELS
    mirror: ClassVar[np.ndarray] = HOG_MIRROR

    def __post_init__(self) -> None:
        if self.cell_size not in range(4, 65, 2) or self.interval not in range(1, 21):
            raise UserError(
                f"{self} needs an even cell_size of 4 to 64 and an interval of 1 to 20."
            )

    def pyramid(self, image: np.ndarray) -> Pyramid:
        """Compute levels until the short side of a ``(height, width, 3)`` image nears 5 cells."""
        height, width = image.shape[:2]
        if height * width > MAX_PIXELS:
            raise UserError(f"HOG takes images of up to {MAX_PIXELS:,} pixels. Scale it down.")
        size, interval = self.cell_size, self.interval
        coarse = 1 + math.floor(interval * math.log2(min(height, width) / (5 * size)))
        count = interval + coarse if coarse > 0 else 0
        pixels = np.ascontiguousarray(image, np.float32)
        # Nested windows often overlap by exactly a half, so that rounding decides which are
        # suppressed. Scales are rounded as in voc-release5, to keep the same ones.
        scales = [1 / (2 ** (1 / interval)) ** first for first in range(interval)]
        levels = {}
        for first in range(min(interval, count)):
            scaled = resize(pixels, scales[first])
            levels[first], levels[first + interval] = _cells(scaled, size // 2, size)
            for level in range(first + 2 * interval, count, interval):
                scaled = resize(scaled, 0.5)
                (levels[level],) = _cells(scaled, size)
        octaves, steps = np.divmod(np.arange(count), interval)
        strides = size / 2 / np.take(scales, steps) * 2**octaves
        return Pyramid(
            levels=tuple(levels[level] for level in range(count)),
            strides=np.stack([strides, strides], axis=1),
            interval=interval,
            padding=HOG_PADDING,
            image_size=(height, width),
        )

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Give the settings to store. There are no tensors."""
        return {"kind": self.kind, **asdict(self)}, {}

    def filter_picture(self, weights: np.ndarray, cell: int) -> np.ndarray:
        """Show each cell's positive weights as nine strokes, one along each edge direction."""
        rows, columns = weights.shape[:2]
        strengths = weights[..., :27].clip(0).reshape(rows, columns, 3, 9).sum(axis=2)
        # An edge is at right angles to its gradient.
        y, x = np.mgrid[:cell, :cell] - (cell - 1) / 2
        angles = np.radians(20 * np.arange(9))[:, None, None]
        strokes = (1 - abs(x * np.cos(angles) + y * np.sin(angles))).clip(0)
        shades = np.einsum("rco,oyx->rycxo", strengths, strokes).max(axis=-1)
        return shades.reshape(rows * cell, columns * cell)


def hog(image: np.ndarray, cell_size: int = 8) -> np.ndarray:
    """Give the ``(rows, columns, 32)`` features of an RGB image in 0-255.

    The outermost cells lack neighbours to be normalised by, and are left out.
    """
    (cells,) = _cells(np.ascontiguousarray(image, np.float32), cell_size)
    return cells[1:-1, 1:-1].copy()


def _cells(image: np.ndarray, *cell_sizes: int) -> list[np.ndarray]:
    """Give the features at each cell size, with padding in the outermost cells."""
    if image.ndim != 3 or image.shape[2] != 3 or min(image.shape[:2]) < 3:
        raise ValueError(f"HOG needs an RGB image of at least 3x3, not shape {image.shape}.")
    magnitudes, directions = _gradients(image)
    return [_normalise(_histograms(magnitudes, directions, size)) for size in cell_sizes]


@kernel
def _gradients(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the strongest channel's gradient at each inner pixel: its length and its bin."""
    height, width = image.shape[0] - 2, image.shape[1] - 2
    magnitudes = np.empty((height, width), np.float32)
    directions = np.empty((height, width), np.uint8)
    row = 3 * image.shape[1]
    for y in range(height):
        lengths, bins = magnitudes[y], directions[y]
        for x in range(width):
            centre = (y + 1) * row + 3 * (x + 1)
            dx = dy = np.float32(0)
            strongest = np.float32(-1)
            for channel in range(centre, centre + 3):
                across = element(image, channel + 3) - element(image, channel - 3)
                down = element(image, channel + row) - element(image, channel - row)
                strength = across * across + down * down
                if strength > strongest:
                    dx, dy, strongest = across, down, strength
            turn = np.int32(0)
            for slope in _SLOPES:
                turn += np.int32(abs(dy) > slope * abs(dx))
            if dy >= 0:
                direction = turn if dx >= 0 else 9 - turn
            else:
                direction = 9 + turn if dx <= 0 else (_BINS - turn if turn else turn)
            lengths[x], bins[x] = np.sqrt(strongest), direction
    return magnitudes, directions


@kernel
def _shares(cells: int, size: int, pixels: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give the bilinear weights along one axis.

    For each pixel: the index of its gradient, the first of the two cells that it votes in, and
    the share of its vote that goes to the second.
    """
    index = np.arange(1, cells * size - 1)
    position = (index + 0.5) / size + 0.5
    first = np.floor(position)
    source = np.minimum(index, pixels) - 1
    return source.astype(np.uint32), first.astype(np.uint32), (position - first).astype(np.float32)


@kernel
def _histograms(magnitudes: np.ndarray, directions: np.ndarray, size: int) -> np.ndarray:
    """Vote bilinearly into ``(rows + 2, columns + 2, 18)`` bins, the border taking what spills."""
    height, width = magnitudes.shape
    rows, columns = int((height + 2) / size + 0.5), int((width + 2) / size + 0.5)
    source_y, cell_y, share_y = _shares(rows, size, height)
    source_x, cell_x, share_x = _shares(columns, size, width)
    histograms = np.zeros((rows + 2, (columns + 2) * _BINS), np.float32)
    for y in range(len(source_y)):
        lengths, bins = magnitudes[source_y[y]], directions[source_y[y]]
        above, below = histograms[cell_y[y]], histograms[cell_y[y] + 1]
        down = share_y[y]
        for x in range(len(source_x)):
            length = lengths[source_x[x]]
            here = np.uint64(cell_x[x] * _BINS + bins[source_x[x]])
            beside = here + np.uint64(_BINS)
            right = length * share_x[x]
            left = length - right
            above[here] += left - left * down
            above[beside] += right - right * down
            below[here] += left * down
            below[beside] += right * down
    return histograms.reshape(rows + 2, columns + 2, _BINS)


@kernel
def _block_norms(histograms: np.ndarray) -> np.ndarray:
    """Give 1 / sqrt(gradient energy) of each 2x2 block, indexed by its top left cell."""
    rows, columns = histograms.shape[0] - 2, histograms.shape[1] - 2
    energy = np.empty((rows, columns), np.float32)
    for y in range(rows):
        for x in range(columns):
            cell = ((y + 1) * (columns + 2) + x + 1) * _BINS
            unsigned = load(histograms, cell, LANES) + load(histograms, cell + 9, LANES)
            energy[y, x] = total(unsigned * unsigned * load(_FIRST_NINE, 0, LANES))
    norms = np.empty((rows, columns), np.float32)
    for y in range(rows - 1):
        for x in range(columns - 1):
            block = energy[y, x] + energy[y, x + 1] + energy[y + 1, x] + energy[y + 1, x + 1]
            norms[y, x] = np.float32(1) / np.sqrt(block + np.float32(1e-4))
    return norms


@kernel
def _normalise(histograms: np.ndarray) -> np.ndarray:
    """Turn bins into ``(rows, columns, 32)`` features, with padding in the outermost cells."""
    rows, columns = histograms.shape[0] - 2, histograms.shape[1] - 2
    norms = _block_norms(histograms)
    features = np.empty((rows, columns, CHANNELS), np.float32)
    for y in range(1, rows - 1):
        for x in range(1, columns - 1):
            cell = ((y + 1) * (columns + 2) + x + 1) * _BINS
            first = load(histograms, cell, LANES)
            last = load(histograms, cell + LANES, LANES) * load(_FIRST_TWO, 0, LANES)
            unsigned = first + load(histograms, cell + 9, LANES)
            first_sum = last_sum = unsigned_sum = splat(0, LANES)
            for block in range(4):  # down-right, up-right, down-left, up-left
                norm = element(norms, (y - block % 2) * columns + x - block // 2)
                first_clipped, last_clipped = min(first * norm, 0.2), min(last * norm, 0.2)
                first_sum, last_sum = first_sum + first_clipped, last_sum + last_clipped
                unsigned_sum = unsigned_sum + min(unsigned * norm, 0.2)
                features[y, x, 27 + block] = np.float32(0.2357) * total(
                    first_clipped + last_clipped
                )
            out = (y * columns + x) * CHANNELS
            textures = load(features, out + 27, 4)
            # Each store writes more lanes than it has channels. The next overwrites the surplus.
            store(features, out, first_sum * 0.5)
            store(features, out + LANES, last_sum * 0.5)
            store(features, out + _BINS, unsigned_sum * 0.5)
            store(features, out + 27, textures)
            features[y, x, CHANNELS - 1] = 0
    for y in range(rows):
        for x in range(0, columns, 1 if y in (0, rows - 1) else max(columns - 1, 1)):
            store(features, (y * columns + x) * CHANNELS, load(HOG_PADDING, 0, CHANNELS))
    return features
