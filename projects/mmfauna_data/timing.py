"""When a video's frames were recorded, and how many of them its header promises."""

from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from numpy.typing import NDArray

from mmfauna_data.conversion import Decoded

DEFAULT_RATE = Fraction(25)
#: A step of this many usual ones, from one frame to the next, is a gap.
_GAP = 1.75


class TimedImage(NamedTuple):
    """A frame's number, its seconds from the first frame if the file says, and its picture."""

    number: int
    time: float | None
    image: Decoded | NDArray[np.uint8]


class Clock:
    """What the header of a video stream says about time.

    Attributes:
        rate: The usual frames per second.
        tick: The seconds in one unit of a timestamp.
        length: About how many frames there are, or None.
    """

    def __init__(self, stream: av.VideoStream) -> None:
        self.rate = stream.guessed_rate or DEFAULT_RATE
        self.tick = stream.time_base or 1 / self.rate
        self._first_stamp = stream.start_time or 0
        self._stated_frames = stream.frames
        self._stated_seconds = _stated_seconds(stream)
        seconds = self._stated_seconds or float((stream.duration or 0) * self.tick)
        counts_frames = stream.frames and stream.container.format.name != "avi"
        self.length = stream.frames if counts_frames else round(seconds * self.rate) or None

    def time(self, number: int, stamp: int | None) -> float:
        """A frame's seconds from the start: by its timestamp, or without one by its number."""
        if stamp is None:
            return float(number / self.rate)
        return (stamp - self._first_stamp) * self.tick.numerator / self.tick.denominator

    def times(self, stamps: NDArray[np.integer]) -> NDArray[np.floating]:
        """The seconds from the start of many timestamps."""
        return (stamps - self._first_stamp) * float(self.tick)

    def is_cut_short(self, packets: int, last_time: float) -> bool:
        """Dropped frames leave fewer packets than stated too, but the video lasts to its end."""
        missing = self._stated_seconds - last_time - 1 / self.rate
        if self._stated_frames:
            return packets < self._stated_frames and missing > 0.5 / self.rate
        return missing > 1


def describe_gaps(video: Path, times: NDArray[np.floating]) -> str | None:
    """A note for the user, if the frames at these `times` come unevenly."""
    steps = np.diff(times)
    if not len(steps) or (usual := np.median(steps)) <= 0:
        return None
    if not (gaps := steps[steps > _GAP * usual]).size:
        return None
    return (
        f"{video} has gaps in time: about {round((gaps / usual - 1).sum())} frames were "
        f"dropped in recording, or its frame rate varies. Its {len(times)} frames are numbered "
        "without gaps. Results in .h5, .slp and .json have each frame's time; a .csv has not."
    )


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
