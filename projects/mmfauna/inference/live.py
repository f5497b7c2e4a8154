"""Poses from a camera, a frame at a time."""

from collections import deque
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mmfauna.inference.finders.search import Search
from mmfauna.inference.networks import open_estimator
from mmfauna.inference.tracker import Tracker
from mmfauna.results import Pose
from mmfauna_data.errors import UserError
from mmfauna_data.frames import Frame
from mmfauna_data.pictures import VideoFrame


class LiveTracker:
    """Gives each frame's poses at once, with identities that rest on the frames so far.

    Args:
        model: A model folder.
        search: The species to look for, and the most animals that there can be.
        device: As for `predict`.

    Attributes:
        skeletons: For each species, the keypoints that its poses have.
    """

    def __init__(
        self, model: str | Path, search: Search | None = None, device: str | None = None
    ) -> None:
        self._estimator = open_estimator(model, search, device, live=True)
        self.skeletons = self._estimator.skeletons
        self._tracker = Tracker(search.animals if search else None)
        self._count = 0
        self._waiting: deque[Frame] = deque()
        self._block: Iterator[list[Pose]] | None = None

    def track(self, image: NDArray[np.uint8]) -> list[Pose]:
        """The poses in the next frame, which is 8-bit RGB (H, W, 3) or grey (H, W)."""
        image = np.ascontiguousarray(image)
        is_picture = image.ndim == 2 or image.shape[2:] == (3,)
        if image.dtype != np.uint8 or not is_picture or not image.size:
            raise UserError(
                f"A frame must be uint8 (H, W, 3) or (H, W), not {image.dtype} {image.shape}."
            )
        size = image.shape[1], image.shape[0]
        frame = Frame(VideoFrame(Path("live"), "live", size, frame=self._count), image)
        self._count += 1
        return self._tracker.follow(self._estimate(frame))

    def _estimate(self, frame: Frame) -> list[Pose]:
        if not self._estimator.fast:  # A photo network would wait for a batch of frames.
            return next(iter(self._estimator.estimate([frame])))
        # The frames are one endless block, so that the camera's zoom is found only once.
        block = self._block or iter(self._estimator.estimate(iter(self._waiting.pop, None)))
        self._waiting.append(frame)
        self._block = None  # If this frame is interrupted, the next one starts a new block.
        poses = next(block)
        self._block = block
        return poses
