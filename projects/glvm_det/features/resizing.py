"""Shrinking by area averaging: OpenCV's ``INTER_AREA``, which is slow at uneven scales."""

import numpy as np

from glvm_det.simd import element, kernel, load, splat, store


def resize(image: np.ndarray, scale: float) -> np.ndarray:
    """Shrink a ``(height, width, 3)`` image to float32, with sizes rounded half up."""
    height, width = (int(side * scale + 0.5) for side in image.shape[:2])
    if image.shape[2:] != (3,) or not 0 < scale <= 1 or min(height, width) < 1:
        raise ValueError(f"An image of shape {image.shape} cannot be shrunk by {scale}.")
    pixels = np.ascontiguousarray(image, np.float32)
    return pixels if scale == 1 else _average(pixels, height, width)


@kernel
def _overlaps(sources: int, targets: int) -> tuple[np.ndarray, np.ndarray]:
    """Give each target pixel's first source pixel, and the weights of the sources from there."""
    ratio = sources / targets
    taps = min(int(np.ceil(ratio)) + 1, sources)
    firsts = np.empty(targets, np.int64)
    weights = np.empty((targets, taps), np.float32)
    for target in range(targets):
        start, end = target * ratio, (target + 1) * ratio
        firsts[target] = min(int(start), sources - taps)
        for tap in range(taps):
            source = firsts[target] + tap
            weights[target, tap] = max(min(end, source + 1) - max(start, source), 0) / ratio
    return firsts, weights


@kernel
def _average(image: np.ndarray, height: int, width: int) -> np.ndarray:
    first_y, weights_y = _overlaps(image.shape[0], height)
    first_x, weights_x = _overlaps(image.shape[1], width)
    length, taps = 3 * image.shape[1], weights_x.shape[1]
    # A pixel is handled as four floats, the last of which belongs to the next pixel or is spare.
    line = np.zeros(length + 1, np.float32)
    result = np.empty(height * width * 3 + 1, np.float32)
    for y in range(height):
        for k in range(length):
            line[k] = 0
        for tap in range(weights_y.shape[1]):
            weight, row = weights_y[y, tap], (first_y[y] + tap) * length
            for k in range(length):
                line[k] += weight * element(image, row + k)
        for x in range(width):
            pixel = splat(0, 4)
            for tap in range(taps):
                source = load(line, 3 * (first_x[x] + tap), 4)
                pixel = pixel + source * element(weights_x, x * taps + tap)
            store(result, 3 * (y * width + x), pixel)
    return result[:-1].reshape(height, width, 3)
