"""FFmpeg's side of reading video: packets, where each frame is among them, and pixel formats."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, VideoReformatter
from numpy.typing import NDArray

from mmfauna_data.cores import usable_cores
from mmfauna_data.depth import Scale
from mmfauna_data.errors import UserError
from mmfauna_data.images import MAX_PIXELS

# FFmpeg also reads playlists, which can name other files and addresses.
_ONE_FILE_ONLY = {
    "format_whitelist": "mov,avi,matroska,mpeg,mpegts,mpegvideo,asf,flv,ogg,mxf,h264,hevc,m4v",
    "protocol_whitelist": "file",
}
_PLANAR_YUV = {f"yuv{j}{layout}p" for j in ("", "j") for layout in (411, 420, 422, 440, 444)}
#: FFmpeg's colour spaces whose luma weighs red, green and blue as grey images do (BT.601).
_GREY_IS_LUMA = (2, 5, 6)
# From PyAV 17, each conversion starts a thread for each core unless told otherwise.
_ONE_THREAD: dict[str, Any] = {"threads": 1} if int(av.__version__.split(".")[0]) >= 17 else {}
_MOST_THREADS = 8
#: Packets are passed over one by one, unless there are more than this and the container can seek.
_LONGEST_SKIP = 500
_SEEKING_CONTAINERS = ("mov", "matroska", "avi")
_per_thread = threading.local()


@contextmanager
def open_stream(path: Path, threads: int = 1) -> Iterator[av.VideoStream]:
    """Open a file's first video stream, to be decoded on `threads` threads, or 0 for all cores."""
    if not path.exists():
        raise UserError(f"{path} does not exist. Check the path.")
    try:
        container = av.open(
            str(path.absolute()), container_options=_ONE_FILE_ONLY, metadata_errors="ignore"
        )
    except av.FFmpegError as error:
        raise UserError(
            f"{path} is not a readable video ({error.strerror}). "
            "If it was cut short, copy it again."
        ) from None
    with container:
        stream = next(iter(container.streams.video), None)
        if stream is None or stream.codec_context is None:
            raise UserError(f"{path} holds no video that FFmpeg can decode.")
        if stream.width * stream.height > MAX_PIXELS:
            raise UserError(f"{path} has over {MAX_PIXELS:,} pixels. Scale it down.")
        stream.codec_context.thread_type = "AUTO"
        stream.codec_context.thread_count = threads or min(usable_cores(), _MOST_THREADS)
        yield stream


def packets_of(stream: av.VideoStream) -> Iterator[av.Packet]:
    """The packets that hold data, up to the file's end or first break."""
    assert isinstance(stream.container, av.container.InputContainer)
    with suppress(av.FFmpegError):
        yield from (packet for packet in stream.container.demux(stream) if packet.size)


@dataclass(frozen=True)
class PacketIndex:
    """Where each frame is among a stream's packets, found without decoding.

    Attributes:
        stamps: (N,) each frame's timestamp, ascending, so that a frame's number is its index.
        packets: (N,) the position of each frame's packet in the file's order.
        keys: The numbers of the key frames, ascending.
        offsets: The byte at which each packet starts, in the file's order.
    """

    stamps: NDArray[np.int64]
    packets: NDArray[np.int64]
    keys: NDArray[np.int64]
    offsets: NDArray[np.int64]

    @classmethod
    def of(cls, stream: av.VideoStream) -> "PacketIndex | None":
        """Read the packets. None if they don't show which of them become frames."""
        codec = stream.codec_context.name
        if codec == "vp8":  # It has frames that are decoded but never shown.
            return None
        rows, offsets = [], []
        for position, packet in enumerate(packets_of(stream)):
            placeholder = codec == "mpeg4" and packet.size < 10  # Xvid's "not coded" frames
            if packet.pts is None or packet.is_corrupt or placeholder:
                return None
            offsets.append(packet.pos or 0)
            if not packet.is_discard:  # Trimming without re-encoding leaves such packets.
                rows.append((packet.pts, position, packet.is_keyframe))
        stamps, packets, is_key = np.array(sorted(rows), np.int64).reshape(-1, 3).T
        if not rows or (np.diff(stamps) == 0).any():
            return None
        return cls(stamps, packets, np.flatnonzero(is_key), np.array(offsets))

    def decode(
        self, stream: av.VideoStream, numbers: Sequence[int]
    ) -> Iterator[tuple[int, av.VideoFrame]]:
        """Decode ascending frame numbers from their key frames. Stop if one fails to appear."""
        packets, position, done = packets_of(stream), 0, 0
        can_seek = stream.container.format.name.startswith(_SEEKING_CONTAINERS)
        with suppress(av.FFmpegError):
            for run in self._runs(numbers):
                if can_seek and run.start - position > _LONGEST_SKIP:
                    packets, position = self._seek(stream, run.start)
                if position > run.start:
                    return
                needed = islice(packets, run.start - position, run.stop - position)
                for packet in chain(needed, [None]):  # None drains the decoder.
                    for frame in stream.decode(packet):
                        if done < len(numbers) and frame.pts == self.stamps[numbers[done]]:
                            yield numbers[done], frame
                            done += 1
                stream.codec_context.flush_buffers()
                position = run.stop

    def _seek(self, stream: av.VideoStream, target: int) -> tuple[Iterator[av.Packet], int]:
        """Go to about the `target`th packet. Return the packets from there, and where that is.

        Seeking is inexact, so the first packet's place in the file tells where it went.
        """
        assert isinstance(stream.container, av.container.InputContainer)
        earlier_keys = self.keys[self.packets[self.keys] < target]
        stream.container.seek(int(self.stamps[max(earlier_keys[-1:], default=0)]), stream=stream)
        packets = packets_of(stream)
        for first in packets:
            if len(found := np.flatnonzero(self.offsets == first.pos)) == 1:
                return chain([first], packets), int(found[0])
        return packets, len(self.offsets)

    def _runs(self, numbers: Sequence[int]) -> list[range]:
        """The runs of packets to decode for ascending frame numbers. Each starts at a key frame."""
        wanted = np.asarray(numbers, int)
        key_packets = np.concatenate([[0], self.packets[self.keys]])
        starts = key_packets[np.searchsorted(self.keys, wanted, side="right")]
        runs = [range(1)]  # The first packet may hold settings that the decoder needs later.
        for start, last in zip(starts.tolist(), self.packets[wanted].tolist(), strict=True):
            if start <= runs[-1].stop:
                runs[-1] = range(runs[-1].start, max(runs[-1].stop, last + 1))
            else:
                runs.append(range(start, last + 1))
        return runs


@dataclass(frozen=True)
class Decoded:
    """A frame as FFmpeg holds it, which is converted only when asked.

    Attributes:
        turns: The quarter turns, anticlockwise, with which a player shows it.
        scale: How its values become 8 bits, if it is deep and FFmpeg's own scale won't do.
    """

    frame: av.VideoFrame
    turns: int = 0
    scale: Scale | None = None

    @property
    def size(self) -> tuple[int, int]:
        """Width and height, when upright."""
        width, height = self.frame.width, self.frame.height
        return (height, width) if self.turns % 2 else (width, height)

    def rgb(self) -> NDArray[np.uint8]:
        """(H, W, 3), upright."""
        if self.scale is None:
            return self._upright(_converted(self.frame, "rgb24"))
        pixels = self.scale.apply(deep_values(self.frame))
        return self._upright(
            cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if pixels.ndim < 3 else pixels
        )

    def grey(self) -> NDArray[np.uint8]:
        """(H, W), upright. It is the luma plane where that is the grey of `rgb`."""
        frame, layout = self.frame, self.frame.format.name
        if layout == "gray":
            return self._upright(_plane(frame, 0).copy())
        if layout in _PLANAR_YUV and (frame.colorspace in _GREY_IS_LUMA or _is_colourless(frame)):
            luma = _plane(frame, 0)
            if layout.startswith("yuvj") or frame.color_range == ColorRange.JPEG:
                return self._upright(luma.copy())
            gain = 255 / 219  # Video's black is 16, and its white 235.
            return self._upright(cv2.addWeighted(luma, gain, luma, 0, -16 * gain))
        return np.asarray(cv2.cvtColor(self.rgb(), cv2.COLOR_RGB2GRAY), np.uint8)

    def _upright(self, pixels: np.ndarray) -> NDArray[np.uint8]:
        return np.ascontiguousarray(np.rot90(pixels, self.turns) if self.turns else pixels)


def is_deep(frame: av.VideoFrame) -> bool:
    """Whether it has over 8 bits a channel."""
    return frame.format.components[0].bits > 8


def deep_values(frame: av.VideoFrame) -> NDArray[np.uint16]:
    """A deep frame with its white at 65535: grey (H, W), or RGB (H, W, 3)."""
    return _converted(frame, "gray16le" if len(frame.format.components) == 1 else "rgb48le")


def _converted(frame: av.VideoFrame, layout: str) -> np.ndarray:
    # A converter takes longer to set up than to run, and can't be shared between threads.
    if not hasattr(_per_thread, "converter"):
        _per_thread.converter = VideoReformatter()
    return _per_thread.converter.reformat(frame, format=layout, **_ONE_THREAD).to_ndarray()


def _plane(frame: av.VideoFrame, index: int) -> NDArray[np.uint8]:
    """A view of one 8-bit plane, which the decoder may still be using."""
    plane = frame.planes[index]
    rows = np.frombuffer(memoryview(plane), np.uint8).reshape(plane.height, -1)
    return (rows[::-1] if plane.line_size < 0 else rows)[:, : plane.width]


def _is_colourless(frame: av.VideoFrame) -> bool:
    extremes = [value for index in (1, 2) for value in cv2.minMaxLoc(_plane(frame, index))[:2]]
    return all(abs(value - 128) <= 4 for value in extremes)
