"""Bring deep pixels (12-bit, 16-bit, thermal, floating point) to 8 bits."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

#: How many frames, spread over a recording, decide its scale.
SAMPLES = 16
#: Values that fill less than this share of their bit depth are stretched.
_NARROW = 1 / 3


@dataclass(frozen=True)
class Scale:
    """The stored values that become black and white."""

    black: float
    white: float

    @classmethod
    def of(cls, samples: Iterable[np.ndarray]) -> "Scale":
        """Choose one scale for the frames of a recording, each (H, W) or (H, W, 3).

        It is the bit depth in use, such as 0 to 4095. A narrow range, as of a thermal camera, is
        stretched. Its ends are rounded, so that other samples give the same scale or nearly.
        """
        low, high, floating = math.inf, -math.inf, False
        for sample in samples:
            smooth = cv2.medianBlur(sample.astype(np.float32), 3)  # Removes hot and dead pixels.
            if (values := smooth[np.isfinite(smooth)]).size:
                low, high = min(low, float(values.min())), max(high, float(values.max()))
            floating = sample.dtype.kind == "f"
        if low > high:
            return cls(0, 255)
        white = 1 if floating and high <= 1 else 2 ** max(8, int(high).bit_length()) - 1
        if low == high or (low >= 0 and high - low >= _NARROW * white):
            return cls(0, white)
        step = 2.0 ** math.floor(math.log2(high - low)) / 8
        return cls(math.floor(low / step) * step, math.ceil(high / step) * step)

    def apply(self, values: np.ndarray) -> NDArray[np.uint8]:
        """Convert values to 8 bits. Those beyond the scale are clipped, and NaN is black."""
        scaled = (values.astype(np.float32) - self.black) * (255 / (self.white - self.black))
        return np.rint(np.nan_to_num(scaled.clip(0, 255), copy=False)).astype(np.uint8)


def sample_numbers(count: int) -> list[int]:
    """Which of a recording's `count` frames decide its scale."""
    return np.linspace(0, count - 1, min(count, SAMPLES)).round().astype(int).tolist()
