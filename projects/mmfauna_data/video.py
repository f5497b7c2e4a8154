"""The one video reader. Frame N is the Nth picture that decoding from the start gives."""

import sys
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from numpy.typing import NDArray

from mmfauna_data import images
from mmfauna_data.conversion import Decoded, deep_values, is_deep, quarter_turns
from mmfauna_data.decoding import FullDecoding, PacketIndex, open_stream
from mmfauna_data.depth import Scale, sample_numbers

SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".3gp", ".mj2", ".avi", ".mkv", ".webm", ".wmv", ".asf", ".flv"}
    | {".mpg", ".mpeg", ".mts", ".m2ts", ".ts", ".ogv", ".mxf", ".h264", ".h265", ".hevc"}
)
DEFAULT_RATE = Fraction(25)
#: An index is trusted once decoding gives this many of its first frames, in its order.
_CHECKED_FRAMES = 8

_Numbered = Iterator[tuple[int, int | None, av.VideoFrame]]


class TimedImage(NamedTuple):
    """A frame's number, its seconds from the first frame if the file says, and its picture."""

    number: int
    time: float | None
    image: Decoded | NDArray[np.uint8]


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
            self.rate = stream.guessed_rate or DEFAULT_RATE
            self._tick = stream.time_base or 1 / self.rate
            self._first_stamp = stream.start_time or 0
            self._stored_size = stream.width, stream.height
            self._stored_aspect = stream.sample_aspect_ratio or Fraction(1)
            self._stated_frames = stream.frames
            self._stated_seconds = _stated_seconds(stream)
            seconds = self._stated_seconds or float((stream.duration or 0) * self._tick)
            counts_frames = stream.frames and stream.container.format.name != "avi"
            self.length = stream.frames if counts_frames else round(seconds * self.rate) or None

    def read(self, start: int = 0, stop: int | None = None) -> Iterator[TimedImage]:
        """Yield the frames from `start` up to but not including `stop`. Broken ones are absent."""
        return self._images(range(start, sys.maxsize if stop is None else stop))

    def pick(self, numbers: Iterable[int]) -> Iterator[TimedImage]:
        """Yield those of the numbered frames that exist, in ascending order, in one pass."""
        return self._images(sorted({number for number in numbers if number >= 0}))

    def times(self) -> NDArray[np.floating]:
        """Every frame's time in seconds. Most files need no decoding for this."""
        if self._times is None and (index := self._index):
            return (index.stamps - self._first_stamp) * float(self._tick)
        if self._times is None:
            return np.array([self._time(number, stamp) for number, stamp, _ in self._from_start()])
        return self._times

    def timing_note(self) -> str | None:
        """Say so if frames were dropped, or come unevenly."""
        steps = np.diff(self.times())
        if not len(steps) or (usual := np.median(steps)) <= 0:
            return None
        if not (gaps := steps[steps > 1.75 * usual]).size:
            return None
        return (
            f"{self.path} has gaps in time: about {round((gaps / usual - 1).sum())} frames were "
            f"dropped in recording, or its frame rate varies. Its {len(steps) + 1} frames are "
            "numbered without gaps, and each has its own time."
        )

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
                number, self._time(number, stamp), Decoded(frame, quarter_turns(frame), scale)
            )

    def _time(self, number: int, stamp: int | None) -> float:
        if stamp is None:
            return float(number / self.rate)
        return (stamp - self._first_stamp) * self._tick.numerator / self._tick.denominator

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
                    if times and (back := times[-1] - self._time(number, stamp + shift)) > 1:
                        shift += round((back + 1 / self.rate) / self._tick)
                    stamp += shift
                times.append(self._time(number, stamp))
                yield number, stamp, frame
        self._times = np.array(times)
        if self._is_cut_short(decoding.packets, max(times, default=0)):
            self.damage = f"{self.path} is cut short: {len(times)} of {self.length} frames read."
        elif decoding.failures or not times:
            self.damage = self._damaged

    @property
    def _damaged(self) -> str:
        return f"{self.path} is damaged: frames that can't be decoded are left out."

    def _is_cut_short(self, packets: int, last_time: float) -> bool:
        """Dropped frames leave fewer packets than stated too, but the video lasts to its end."""
        missing = self._stated_seconds - last_time - 1 / self.rate
        if self._stated_frames:
            return packets < self._stated_frames and missing > 0.5 / self.rate
        return missing > 1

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
    if index is None or video._is_cut_short(
        len(index.stamps), video._time(0, int(index.stamps[-1]))
    ):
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


def _stated_seconds(stream: av.VideoStream) -> float:
    """How long the header says that a stream lasts, or 0. FFmpeg's own estimates don't count."""
    tick = stream.time_base or 0
    if stream.container.format.name == "avi":  # It counts ticks, and calls them frames.
        return float(stream.frames * tick)
    if stream.frames:
        return float((stream.duration or 0) * tick)
    try:  # Matroska gives the time of the stream's end, as 01:02:03.4.
        hours, minutes, seconds = map(float, stream.metadata.get("DURATION", "").split(":"))
    except ValueError:
        return 0.0
    return 3600 * hours + 60 * minutes + seconds - float((stream.start_time or 0) * tick)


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
