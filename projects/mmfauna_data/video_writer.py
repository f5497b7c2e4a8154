"""Write frames as H.264, each at its own time."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from numpy.typing import NDArray

from mmfauna_data.cores import usable_cores
from mmfauna_data.errors import UserError
from mmfauna_data.files import replacing

WRITTEN_SUFFIXES = (".mp4", ".mov", ".mkv", ".avi")
#: About how finely times are kept. A frame at the usual rate lasts a whole number of ticks.
_TICKS_PER_SECOND = 60_000
# Without B-frames, packets are in the order shown, so every container keeps their times.
_OPTIONS = {"crf": "20", "preset": "veryfast", "bf": "0"}


class VideoWriter:
    """Adds a frame to an open file each time that it is called. The first frame sets the size."""

    def __init__(
        self, container: av.container.OutputContainer, rate: Fraction, pixel_aspect: Fraction
    ) -> None:
        self._container = container
        self._rate = rate.limit_denominator(1001)
        # AVI stores an entry for every tick, so its ticks are whole frames.
        fine = max(1, _TICKS_PER_SECOND // self._rate.numerator) * self._rate.denominator
        self._ticks_per_frame = 1 if container.format.name == "avi" else fine
        self._tick = 1 / (self._rate * self._ticks_per_frame)
        self._stream = container.add_stream("libx264", self._rate, _OPTIONS)
        self._stream.time_base = self._stream.codec_context.time_base = self._tick
        self._stream.codec_context.thread_count = usable_cores()
        self._stream.codec_context.sample_aspect_ratio = pixel_aspect
        self._last_stamp = -self._ticks_per_frame
        self._last_time: float | None = None
        self._offset = 0

    def __call__(self, pixels: NDArray[np.uint8], time: float | None = None) -> None:
        """Add RGB (H, W, 3), which was recorded at `time` seconds.

        A frame with no time, or an earlier one than the last, comes one frame after the last.
        """
        odd_rows, odd_columns = np.mod(pixels.shape[:2], 2)  # H.264 needs even sides.
        even = cv2.copyMakeBorder(pixels, 0, odd_rows, 0, odd_columns, cv2.BORDER_REPLICATE)
        if not self._stream.codec_context.is_open:
            self._stream.height, self._stream.width = even.shape[:2]
        frame = av.VideoFrame.from_ndarray(np.asarray(even, np.uint8), format="rgb24")
        frame.pts, frame.time_base = self._stamp(time), self._tick
        self._encode(frame)

    def finish(self) -> None:
        """Write the frames that the encoder still holds."""
        if self._stream.codec_context.is_open:
            self._encode(None)

    def _stamp(self, time: float | None) -> int:
        ticks = round((time or 0) / self._tick)
        if time is None or self._last_time is None or time <= self._last_time:
            self._offset = self._last_stamp + self._ticks_per_frame - ticks
        self._last_time = time
        self._last_stamp = max(ticks + self._offset, self._last_stamp + 1)
        return self._last_stamp

    def _encode(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._ticks_per_frame
            self._container.mux(packet)


@contextmanager
def writing_video(
    path: Path, rate: Fraction = Fraction(25), pixel_aspect: Fraction = Fraction(1)
) -> Iterator[VideoWriter]:
    """Yield a writer. The file appears at `path` only once it is whole."""
    try:
        with replacing(path) as partial:
            container = av.open(str(partial.absolute()), "w")
            try:
                writer = VideoWriter(container, rate, pixel_aspect)
                yield writer
                writer.finish()
                container.close()
            finally:
                with suppress(av.FFmpegError):  # After a failure, closing fails too.
                    container.close()
    except (av.FFmpegError, OSError) as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise UserError(
                f"{path} can't be written: the disk is full. Free some space, or write elsewhere."
            ) from None
        if isinstance(error, av.FFmpegError):
            raise UserError(f"{path} can't be written: {error.strerror}.") from None
        raise
