"""The report's pictures, as JPEG data addresses."""

from base64 import b64encode
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from mmfauna.inference.doubts import Stretch
from mmfauna.inference.overlay import Overlay
from mmfauna.results import Prediction
from mmfauna_data.drawing import DARK, identity_colour
from mmfauna_data.frames import FrameSource
from mmfauna_data.video import open_video

#: The longer side of a thumbnail, and of the picture of the paths, in pixels.
_THUMBNAIL, _PATHS = 360, 800
#: How many body lengths a thumbnail shows.
_BODIES = 1.7


class Thumbnails:
    """Pictures of one video, with its pixels made square.

    Attributes:
        cards: The pictures of each stretch.
    """

    def __init__(
        self,
        video: Path,
        overlay: Overlay,
        predictions: Mapping[int, Prediction],
        places: Mapping[Stretch, Sequence[int]],
    ) -> None:
        """Draw each stretch at its `places`. `predictions` has those, and place 0."""
        self._overlay = overlay
        self._aspect = np.array([float(open_video(video).pixel_aspect), 1])
        first = predictions[0].picture
        self._size = np.array([first.width, first.height]) * self._aspect
        self._background = np.zeros((first.height, first.width, 3), np.uint8)
        self.cards: dict[Stretch, list[str]] = defaultdict(list)

        place_of = {prediction.picture: place for place, prediction in predictions.items()}
        for frame in FrameSource([video]).pick(place_of):
            place = place_of[frame.picture]
            if place == 0:
                self._background = frame.pixels
            for stretch, own in places.items():
                if place in own:
                    view = self._view(stretch.identity, [predictions[p] for p in own])
                    image = self._thumbnail(frame.pixels, predictions[place], *view)
                    self.cards[stretch] += [image] * own.count(place)

    def paths(self, paths: Mapping[int, np.ndarray]) -> str:
        """Each identity's (N, 3) places, x and y over the first frame, broken where it is lost."""
        scale = _PATHS / self._size.max()
        size = np.maximum(self._size * scale, 1).astype(int).tolist()
        canvas = cv2.resize(self._background, size, interpolation=cv2.INTER_AREA) // 2
        width = 2 if sum(map(len, paths.values())) < 10_000 else 1
        for identity, path in paths.items():
            points = np.rint(16 * scale * self._aspect * path[:, 1:]).astype(np.int32)
            pieces = np.split(points, np.flatnonzero(np.diff(path[:, 0]) > 5) + 1)
            colour = identity_colour(identity)
            cv2.polylines(canvas, pieces, False, colour, width, cv2.LINE_AA, 4)
            cv2.circle(canvas, points[0].tolist(), 16 * 5, colour, cv2.FILLED, cv2.LINE_AA, 4)
        return _address(canvas)

    def _view(self, identity: int, predictions: list[Prediction]) -> tuple[np.ndarray, float]:
        """The centre and side of a square that shows the animal in all of these frames."""
        boxes = [a.box for p in predictions for a in p.animals if a.identity == identity]
        if not boxes:
            return self._size / 2, self._size.max()
        corners = np.reshape(boxes, (-1, 2, 2)) * self._aspect
        low, high = corners[:, 0].min(axis=0), corners[:, 1].max(axis=0)
        body = np.ptp(corners, axis=1).max()
        side = min((high - low).max() + (_BODIES - 1) * body + 16, self._size.max())
        margin = np.minimum(side, self._size) / 2
        return np.clip((low + high) / 2, margin, self._size - margin), side

    def _thumbnail(
        self, pixels: NDArray[np.uint8], prediction: Prediction, centre: np.ndarray, side: float
    ) -> str:
        scale = self._aspect * _THUMBNAIL / side
        shift = _THUMBNAIL * (0.5 - centre / side)
        if scale.max() < 0.7:
            pixels = np.asarray(cv2.GaussianBlur(pixels, (0, 0), 0.4 / scale.max()), np.uint8)
        warp = np.column_stack([np.diag(scale), shift])
        crop = cv2.warpAffine(pixels, warp, (_THUMBNAIL, _THUMBNAIL), borderValue=DARK)
        poses = []
        for pose in prediction.animals:
            low, high = pose.box.reshape(2, 2) * scale + shift
            if (high > 0).all() and (low < _THUMBNAIL).all():
                box, keypoints = np.concatenate([low, high]), pose.keypoints * scale + shift
                poses.append(replace(pose, box=box, keypoints=keypoints))
        canvas = np.asarray(crop, np.uint8)
        self._overlay.draw(canvas, poses)
        return _address(canvas)


def _address(pixels: np.ndarray) -> str:
    _, jpeg = cv2.imencode(".jpg", pixels[..., ::-1], (cv2.IMWRITE_JPEG_QUALITY, 82))
    return f"data:image/jpeg;base64,{b64encode(jpeg.tobytes()).decode()}"
