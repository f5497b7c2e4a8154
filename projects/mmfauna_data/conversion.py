"""Convert FFmpeg's frames to upright 8-bit arrays, as cheaply as their pixel format allows."""

import threading
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, VideoReformatter
from numpy.typing import NDArray

from mmfauna_data.depth import Scale
from mmfauna_data.images import to_grey

_PLANAR_YUV = {f"yuv{j}{layout}p" for j in ("", "j") for layout in (411, 420, 422, 440, 444)}
#: FFmpeg's colour spaces whose luma weighs red, green and blue as grey images do (BT.601).
_GREY_IS_LUMA = (2, 5, 6)
# From PyAV 17, each conversion starts a thread for each core unless told otherwise.
_ONE_THREAD: dict[str, Any] = {"threads": 1} if int(av.__version__.split(".")[0]) >= 17 else {}
_per_thread = threading.local()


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
        return to_grey(self.rgb())

    def _upright(self, pixels: np.ndarray) -> NDArray[np.uint8]:
        return np.ascontiguousarray(np.rot90(pixels, self.turns) if self.turns else pixels)


def quarter_turns(frame: av.VideoFrame) -> int:
    """How often a player turns it anticlockwise, from 0 to 3."""
    return round(frame.rotation / 90) % 4


def is_deep(frame: av.VideoFrame) -> bool:
    """Whether it has over 8 bits a channel."""
    return frame.format.components[0].bits > 8


def deep_values(frame: av.VideoFrame) -> NDArray[np.uint16]:
    """A deep frame with its white at 65535: grey (H, W), or RGB (H, W, 3)."""
    return _converted(frame, "gray16le" if len(frame.format.components) == 1 else "rgb48le")


def _converted(frame: av.VideoFrame, layout: str) -> np.ndarray:
    # A converter takes longer to set up than to run, and can't be shared between threads.
    # In older PyAV it also keeps the colour range of the last video that it converted.
    converters = vars(_per_thread).setdefault("converters", defaultdict(VideoReformatter))
    converter = converters[frame.format.name, frame.color_range, frame.colorspace, layout]
    return converter.reformat(frame, format=layout, **_ONE_THREAD).to_ndarray()


def _plane(frame: av.VideoFrame, index: int) -> NDArray[np.uint8]:
    """A view of one 8-bit plane, which the decoder may still be using."""
    plane = frame.planes[index]
    rows = np.frombuffer(memoryview(plane), np.uint8).reshape(plane.height, -1)
    return (rows[::-1] if plane.line_size < 0 else rows)[:, : plane.width]


def _is_colourless(frame: av.VideoFrame) -> bool:
    extremes = [value for index in (1, 2) for value in cv2.minMaxLoc(_plane(frame, index))[:2]]
    return all(abs(value - 128) <= 4 for value in extremes)
