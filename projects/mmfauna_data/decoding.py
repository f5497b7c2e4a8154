"""FFmpeg's side of reading video: decoding from the start, or from a frame's key frame."""

import heapq
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

from mmfauna_data.cores import usable_cores
from mmfauna_data.errors import UserError
from mmfauna_data.images import MAX_PIXELS

# FFmpeg also reads playlists, which can name other files and addresses.
_ONE_FILE_ONLY = {
    "format_whitelist": "mov,avi,matroska,mpeg,mpegts,mpegvideo,asf,flv,ogg,mxf,h264,hevc,m4v",
    "protocol_whitelist": "file",
}
_MOST_THREADS = 8
#: Packets are passed over one by one, unless there are more than this and the container can seek.
_LONGEST_SKIP = 500
_SEEKING_CONTAINERS = ("mov", "matroska", "avi")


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
    is_avi = stream.container.format.name == "avi"
    with suppress(av.FFmpegError):
        for packet in stream.container.demux(stream):
            if is_avi:  # It stores only each packet's turn. FFmpeg guesses the rest, often wrongly.
                packet.pts = packet.dts
            if packet.size:
                yield packet


def _is_stamped_out_of_order(stream: av.VideoStream) -> bool:
    """Whether the timestamps follow the order of decoding, and frames are shown in another."""
    return stream.container.format.name == "avi" and stream.codec_context.has_b_frames


class FullDecoding:
    """Every frame of a stream, as (number, timestamp, frame). A broken frame keeps its number.

    Attributes:
        packets: How many whole packets have been read.
        failures: How many could not be decoded.
    """

    def __init__(self, stream: av.VideoStream) -> None:
        self._stream = stream
        self.packets = self.failures = 0

    def __iter__(self) -> Iterator[tuple[int, int | None, av.VideoFrame]]:
        stream = self._stream
        restamp = _is_stamped_out_of_order(stream)
        number = 0
        waiting: list[int] = []  # A heap of the timestamps of packets that have given no frame yet.
        for packet in chain(packets_of(stream), [None]):  # None drains the decoder.
            frames = self._decoded(packet)
            stamp = None if packet is None else packet.pts
            if frames is None and (restamp or stamp is None):
                number += 1
            elif packet is not None and stamp is not None and not packet.is_discard:
                heapq.heappush(waiting, stamp)
            for frame in frames or ():
                stamp = waiting[0] if restamp and waiting else frame.pts
                while waiting and stamp is not None and waiting[0] <= stamp:
                    # In an undamaged stream, a packet with no frame of its own is no lost frame.
                    if heapq.heappop(waiting) < stamp and self.failures:
                        number += 1
                yield number, stamp, frame
                number += 1

    def _decoded(self, packet: av.Packet | None) -> list[av.VideoFrame] | None:
        """The frames that are ready after this packet, or None if it is broken."""
        # Where two transport streams were joined, a whole packet is marked as corrupt.
        if (
            packet is None
            or not packet.is_corrupt
            or self._stream.container.format.name == "mpegts"
        ):
            self.packets += packet is not None
            with suppress(av.FFmpegError):
                return self._stream.decode(packet)
        self.failures += 1
        return None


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
        # VP8 has frames that are decoded but never shown.
        if codec == "vp8" or _is_stamped_out_of_order(stream):
            return None
        rows, offsets, clock = [], [], []
        for position, packet in enumerate(packets_of(stream)):
            placeholder = codec == "mpeg4" and packet.size < 10  # Xvid's "not coded" frames
            if packet.pts is None or packet.is_corrupt or placeholder:
                return None
            offsets.append(packet.pos or 0)
            clock += [] if packet.dts is None else [packet.dts]
            if not packet.is_discard:  # Trimming without re-encoding leaves such packets.
                rows.append((packet.pts, position, packet.is_keyframe))
        stamps, packets, is_key = np.array(sorted(rows), np.int64).reshape(-1, 3).T
        if not rows or (np.diff(stamps) == 0).any() or (np.diff(clock) < 0).any():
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
                        if done == len(numbers) or (frame.pts or 0) > self.stamps[numbers[done]]:
                            return
                        if frame.pts == self.stamps[numbers[done]]:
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
