"""The one video reader. Frame N is the Nth picture that decoding from the start gives."""

import sys
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

from mmfauna_data import images
from mmfauna_data.conversion import Decoded, deep_values, is_deep, quarter_turns
from mmfauna_data.decoding import FullDecoding, PacketIndex, open_stream
from mmfauna_data.depth import Scale, sample_numbers
from mmfauna_data.tiff_stack import TiffStack
from mmfauna_data.timing import Clock, TimedImage, describe_gaps

SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".3gp", ".mj2", ".avi", ".mkv", ".webm", ".wmv", ".asf", ".flv"}
    | {".mpg", ".mpeg", ".mts", ".m2ts", ".ts", ".ogv", ".mxf", ".h264", ".h265", ".hevc"}
)
#: An index is trusted once decoding gives this many of its first frames, in its order.
_CHECKED_FRAMES = 8

_Numbered = Iterator[tuple[int, int | None, av.VideoFrame]]


def is_video(path: Path) -> bool:
    """Whether a file is read as a sequence of frames."""
    return path.suffix.lower() in SUFFIXES or images.is_stack(path)


def open_video(path: Path, threads: int = 0) -> "Video | TiffStack":
    """Read a recording's header. It will be decoded on `threads` threads, or 0 for all cores."""
    return TiffStack(path) if path.suffix.lower() in images.SUFFIXES else Video(path, threads)


class Video:
    """A video file.

    Attributes:
        rate: Its usual frames per second.
        length: About how many frames it has, by its header, if that says.
        damage: What could not be read, of the frames asked for so far.
    """

    def __init__(self, path: Path, threads: int = 0) -> None:
        self.path, self.threads = path, threads
        self.damage: str | None = None
        self._times: NDArray[np.float64] | None = None
        with open_stream(path) as stream:
            self._clock = Clock(stream)
            self._stored_size = stream.width, stream.height
            self._stored_aspect = stream.sample_aspect_ratio or Fraction(1)
        self.rate, self.length = self._clock.rate, self._clock.length

    def read(self, start: int = 0, stop: int | None = None) -> Iterator[TimedImage]:
        """Yield the frames from `start` up to but not including `stop`. Broken ones are absent."""
        return self._images(range(start, sys.maxsize if stop is None else stop))

    def pick(self, numbers: Iterable[int]) -> Iterator[TimedImage]:
        """Yield those of the numbered frames that exist, in ascending order, in one pass."""
        return self._images(sorted({number for number in numbers if number >= 0}))

    def times(self) -> NDArray[np.floating]:
        """Every frame's time in seconds. Most files need no decoding for this."""
        if self._times is not None:
            return self._times
        if index := self._index:
            return self._clock.times(index.stamps)
        return np.array(
            [self._clock.time(number, stamp) for number, stamp, _ in self._from_start()]
        )

    def timing_note(self) -> str | None:
        """Say so if frames were dropped, or come unevenly."""
        return describe_gaps(self.path, self.times())

    @property
    def can_skip(self) -> bool:
        """Whether a late frame is reached without decoding all those before it."""
        return self._index is not None

    @cached_property
    def turns(self) -> int:
        """The quarter turns, anticlockwise, with which a player shows it."""
        return next((quarter_turns(frame) for _, _, frame in self._from_start()), 0)

    @property
    def size(self) -> tuple[int, int]:
        """Width and height, when upright."""
        width, height = self._stored_size
        return (height, width) if self.turns % 2 else (width, height)

    @property
    def pixel_aspect(self) -> Fraction:
        """The width of a pixel over its height, when upright."""
        return 1 / self._stored_aspect if self.turns % 2 else self._stored_aspect

    def _images(self, numbers: Sequence[int]) -> Iterator[TimedImage]:
        for number, stamp, frame in self._frames(numbers):
            scale = _scale_of(self.path, self._version) if is_deep(frame) else None
            yield TimedImage(
                number, self._clock.time(number, stamp), Decoded(frame, quarter_turns(frame), scale)
            )

    def _frames(self, numbers: Sequence[int]) -> _Numbered:
        """The frames with these ascending numbers: from key frames as far as that works."""
        if numbers and numbers[-1] >= len(numbers) and (index := self._index):
            numbers = numbers[: bisect_left(numbers, len(index.stamps))]
            done = 0
            with open_stream(self.path, self.threads) as stream:
                for number, frame in index.decode(stream, numbers):
                    yield number, frame.pts, frame
                    done += 1
            numbers = numbers[done:]
        if not numbers:
            return
        wanted = numbers if isinstance(numbers, range) else set(numbers)
        previous = -1
        for number, stamp, frame in self._from_start():
            if any(lost in wanted for lost in range(previous + 1, number)):
                self.damage = self._damaged
            if number in wanted:
                yield number, stamp, frame
            if number >= numbers[-1]:
                return
            previous = number

    def _from_start(self) -> _Numbered:
        """Decode every frame. At the end, record their times and any damage."""
        times: list[float] = []
        shift = 0
        with open_stream(self.path, self.threads) as stream:
            decoding = FullDecoding(stream)
            for number, stamp, frame in decoding:
                if stamp is not None:
                    # Where two recordings were joined, the clock starts again.
                    if times and (back := times[-1] - self._clock.time(number, stamp + shift)) > 1:
                        shift += round((back + 1 / self.rate) / self._clock.tick)
                    stamp += shift
                times.append(self._clock.time(number, stamp))
                yield number, stamp, frame
        self._times = np.array(times)
        if self._clock.is_cut_short(decoding.packets, max(times, default=0)):
            self.damage = f"{self.path} is cut short: {len(times)} of {self.length} frames read."
        elif decoding.failures or not times:
            self.damage = self._damaged

    @property
    def _damaged(self) -> str:
        return f"{self.path} is damaged: frames that can't be decoded are left out."

    @cached_property
    def _version(self) -> tuple[int, int]:
        status = self.path.stat()
        return status.st_mtime_ns, status.st_size

    @property
    def _index(self) -> PacketIndex | None:
        return _index_of(self.path, self._version)


@lru_cache(maxsize=16)
def _index_of(path: Path, version: tuple[int, int]) -> PacketIndex | None:
    """The index of a whole file, if it agrees with the decoder. `version` dates the cache.

    It does not where a packet is half an interlaced frame, or the file starts between key frames.
    """
    video = Video(path, threads=1)
    with open_stream(path) as stream:
        index = PacketIndex.of(stream)
    clock = video._clock
    if index is None or clock.is_cut_short(len(index.stamps), clock.times(index.stamps)[-1]):
        return None
    opening = islice(video._from_start(), _CHECKED_FRAMES)
    found = [(number, stamp, frame.pts) for number, stamp, frame in opening]
    expected = [(n, stamp, stamp) for n, stamp in enumerate(index.stamps[:_CHECKED_FRAMES])]
    return index if found == expected else None


@lru_cache(maxsize=256)
def _scale_of(path: Path, version: tuple[int, int]) -> Scale | None:
    """The scale of a deep video, or None if it fills the depth that it is stored in."""
    video = Video(path, threads=1)
    if index := video._index:
        numbers = index.keys if len(index.keys) >= 4 else np.arange(len(index.stamps))
    else:
        numbers = np.arange(len(video.times()))
    samples = video._frames(numbers[sample_numbers(len(numbers))].tolist())
    scale = Scale.of(deep_values(frame) for _, _, frame in samples)
    return None if scale == Scale(0, 65535) else scale
