"""Reading and writing video, a frame at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from mmfauna_data.errors import UserError
from mmfauna_data.files import replacing
from mmfauna_data.images import MAX_PIXELS

SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".mts", ".wmv", ".h264"}
)
WRITTEN_SUFFIXES = (".mp4", ".mov", ".mkv", ".avi")
DEFAULT_RATE = Fraction(25)
# FFmpeg also reads playlists, which can name other files and addresses.
_ONE_FILE_ONLY = {
    "format_whitelist": "mov,avi,matroska,mpeg,mpegts,mpegvideo,asf,h264",
    "protocol_whitelist": "file",
}


class Video:
    """A video file.

    Attributes:
        rate: Frames per second.
        length: The number of frames that the header promises, if it says.
        damage: What the last full pass of `decode` could not read, if anything.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.damage: str | None = None
        with self._opened() as stream:
            self.rate = stream.guessed_rate or DEFAULT_RATE
            self.length = stream.frames or None
            self._seconds = _stated_seconds(stream)

    def decode(self) -> Iterator[tuple[int, av.VideoFrame]]:
        """Yield each frame that can be decoded, with its number. Broken ones keep theirs."""
        packets = number = broken = 0
        last_time = 0.0
        with self._opened() as stream:
            stream.thread_type = "AUTO"
            for packet in _packets(stream):
                packets += packet is not None
                try:
                    frames = stream.decode(packet)
                except av.FFmpegError:
                    frames, number, broken = [], number + 1, broken + 1
                for frame in frames:
                    yield number, frame
                    number, last_time = number + 1, frame.time or 0.0
        if packets < (self.length or 0) or last_time + 1 + 1 / self.rate < self._seconds:
            expected = self.length or round(self._seconds * self.rate)
            self.damage = f"{self.path} is cut short: {number - broken} of {expected} frames read."
        elif broken or not number:
            self.damage = f"{self.path} is damaged: {number - broken} of {packets} frames read."

    @contextmanager
    def _opened(self) -> Iterator[av.VideoStream]:
        try:
            container = av.open(
                str(self.path.absolute()),
                container_options=_ONE_FILE_ONLY,
                metadata_errors="ignore",
            )
        except av.FFmpegError as error:
            raise UserError(
                f"{self.path} is not a readable video ({error.strerror}). "
                "If it was cut short, copy it again."
            ) from None
        with container:
            stream = next(iter(container.streams.video), None)
            if stream is None or stream.codec_context is None:
                raise UserError(f"{self.path} holds no video that FFmpeg can decode.")
            if stream.width * stream.height > MAX_PIXELS:
                raise UserError(f"{self.path} has over {MAX_PIXELS:,} pixels. Scale it down.")
            yield stream


def _packets(stream: av.VideoStream) -> Iterator[av.Packet | None]:
    """The whole packets up to the file's end or first break, then None to drain the decoder."""
    assert isinstance(stream.container, av.container.InputContainer)
    with suppress(av.FFmpegError):
        yield from (p for p in stream.container.demux(stream) if p.size and not p.is_corrupt)
    yield None


def _stated_seconds(stream: av.VideoStream) -> float:
    """Matroska states a duration, as 01:02:03.4, in place of a number of frames."""
    try:
        hours, minutes, seconds = map(float, stream.metadata.get("DURATION", "").split(":"))
    except ValueError:
        return 0.0
    return 3600 * hours + 60 * minutes + seconds


def upright(frame: av.VideoFrame) -> NDArray[np.uint8]:
    """A frame as RGB (H, W, 3), turned as a player shows it."""
    pixels = np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))
    return np.ascontiguousarray(pixels, np.uint8)


def shrinker(side: int) -> Callable[[av.VideoFrame], np.ndarray]:
    """A function that makes a grey square thumbnail of a frame, without converting all of it."""
    reformat = VideoReformatter().reformat
    return lambda frame: (
        reformat(frame, side, side, "gray", interpolation="AREA").to_ndarray().copy()
    )


@contextmanager
def writing_video(
    path: Path, rate: Fraction = DEFAULT_RATE
) -> Iterator[Callable[[NDArray[np.uint8]], None]]:
    """Yield a function that adds an RGB frame to an H.264 file. The first frame sets the size."""
    with replacing(path) as partial, av.open(str(partial.absolute()), "w") as container:
        options = {"crf": "20", "preset": "veryfast"}
        stream = container.add_stream("libx264", rate.limit_denominator(1001), options)

        def add(pixels: NDArray[np.uint8]) -> None:
            odd_rows, odd_columns = np.mod(pixels.shape[:2], 2)  # H.264 needs even sides.
            even = cv2.copyMakeBorder(pixels, 0, odd_rows, 0, odd_columns, cv2.BORDER_REPLICATE)
            if not stream.codec_context.is_open:
                stream.height, stream.width = even.shape[:2]
            frame = av.VideoFrame.from_ndarray(np.asarray(even, np.uint8), format="rgb24")
            container.mux(stream.encode(frame))

        yield add
        container.mux(stream.encode(None))
