"""A TIFF of several pages as a video."""

import sys
from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import cached_property
from pathlib import Path

from mmfauna_data import images
from mmfauna_data.timing import DEFAULT_RATE, TimedImage


class TiffStack:
    """A TIFF of several pages, read as a `Video` is. Its frames have no times."""

    rate = DEFAULT_RATE
    pixel_aspect = Fraction(1)
    can_skip = True
    damage = None

    def __init__(self, path: Path) -> None:
        self.path = path

    @cached_property
    def length(self) -> int:
        return images.count_pages(self.path)

    def read(self, start: int = 0, stop: int | None = None) -> Iterator[TimedImage]:
        return self._images(range(start, sys.maxsize if stop is None else stop))

    def pick(self, numbers: Iterable[int]) -> Iterator[TimedImage]:
        return self._images(sorted({number for number in numbers if number >= 0}))

    def timing_note(self) -> None:
        return None

    def _images(self, numbers: Iterable[int]) -> Iterator[TimedImage]:
        for number, pixels in images.read_pages(self.path, numbers):
            yield TimedImage(number, None, pixels)
