"""Where predictions are doubtful, frame by frame. The report and `suggest` both draw on this."""

import math
from array import array
from collections.abc import Iterable, Iterator
from enum import IntEnum
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmfauna.inference.smoothing import SURE_IDENTITY
from mmfauna.inference.tracker import PATIENCE
from mmfauna.results import Pose, Prediction
from mmfauna_data.pictures import VideoFrame

#: A frame whose doubt reaches this belongs to a doubtful stretch.
DOUBTFUL = 0.3
#: Doubtful frames that are at most this far apart are one stretch.
_PAUSE = 12
#: In body lengths: a smaller change of shape from one frame to the next is never a jump.
_MIN_JUMP = 0.1


class Reason(IntEnum):
    """Why a frame is doubted."""

    LOW_SCORE = 0
    JUMP = 1
    MISSING = 2
    SWAP = 3


class Stretch(NamedTuple):
    """Doubtful frames in a row. `first`, `last` and `worst` are places in their `Timeline`."""

    first: int
    last: int
    worst: int
    reason: Reason
    identity: int
    weight: float


class Timeline:
    """The doubts about one video, or a run of images, in a few numbers for each of its F frames.

    Attributes:
        video: Its path, or None for images.
        frames: (F,) their numbers. Images are counted from 0.
        doubts: (F, reasons) from 0 to 1.
        identities: (F, reasons) the animal that each doubt is about, or 0 if it has no identity.
    """

    def __init__(self, video: Path | None, predictions: Iterable[Prediction], min_score: float):
        self.video, self._min_score = video, min_score
        self._measures, self._about = array("f"), array("i")
        self._latest: dict[int, tuple[int, Pose]] = {}
        self._frames, self._counts, self._scores = array("q"), array("i"), array("f")
        for prediction in predictions:
            self._add(prediction)
        self.frames = np.array(self._frames)
        self.identities = np.array(self._about).reshape(-1, len(Reason))
        self.doubts = self._doubts(np.array(self._measures).reshape(-1, len(Reason)))

    def stretches(self, *reasons: Reason) -> list[Stretch]:
        """The stretches that are doubtful for any of `reasons`, the most doubtful first."""
        doubts = self.doubts[:, reasons]
        worst = doubts.max(axis=1)
        places = np.flatnonzero(worst >= DOUBTFUL)
        found = []
        for run in np.split(places, np.flatnonzero(np.diff(self.frames[places]) > _PAUSE) + 1):
            if len(run):
                peak = int(run[worst[run].argmax()])
                reason = reasons[doubts[peak].argmax()]
                weight = float(worst[peak]) * math.log1p(len(run))
                identity = int(self.identities[peak, reason])
                found.append(Stretch(int(run[0]), int(run[-1]), peak, reason, identity, weight))
        return sorted(found, key=lambda stretch: -stretch.weight)

    def _add(self, prediction: Prediction) -> None:
        picture, place = prediction.picture, len(self._frames)
        self._frames.append(picture.frame if isinstance(picture, VideoFrame) else place)
        self._counts.append(len(prediction.animals))
        self._measures.extend([0.0] * len(Reason))
        self._about.extend([0] * len(Reason))
        for pose in prediction.animals:
            self._scores.append(score := pose.score)
            self._note(place, Reason.LOW_SCORE, 1 - score, pose)
            self._note(place, Reason.SWAP, 1 - pose.identity_score, pose)
            if pose.identity is None:
                continue
            seen, before = self._latest.get(pose.identity, (place, pose))
            if place == seen + 1:
                self._note(place, Reason.JUMP, _deformation(before, pose, self._min_score), pose)
            elif place - seen <= PATIENCE:
                for unseen in range(seen + 1, place):
                    self._note(unseen, Reason.MISSING, 0.5, pose)
            self._latest[pose.identity] = place, pose
        if place % PATIENCE == 0:
            self._latest = {n: at for n, at in self._latest.items() if place - at[0] < PATIENCE}

    def _note(self, place: int, reason: Reason, measure: float, pose: Pose) -> None:
        """Keep a frame's greatest measure for each reason."""
        cell = place * len(Reason) + reason
        if measure > self._measures[cell]:
            self._measures[cell], self._about[cell] = measure, pose.identity or 0

    def _doubts(self, measures: np.ndarray) -> np.ndarray:
        """Scale the measures, so that `DOUBTFUL` is well out of this recording's ordinary."""
        doubts = measures.astype(float)
        usual_score = max(float(np.median(self._scores or [0])), 0.5)
        doubts[:, Reason.LOW_SCORE] = 1 - (1 - measures[:, Reason.LOW_SCORE]) / usual_score
        jump = max(_MIN_JUMP, 4 * float(np.median(measures[:, Reason.JUMP])))
        doubts[:, Reason.JUMP] *= DOUBTFUL / jump
        counts = np.array(self._counts)
        usual_count = np.bincount(counts).argmax()
        if np.mean(counts == usual_count) > 0.5:
            fewer = DOUBTFUL * (counts < usual_count)
            doubts[:, Reason.MISSING] = np.maximum(doubts[:, Reason.MISSING], fewer)
        unsure = measures[:, Reason.SWAP]
        doubts[:, Reason.SWAP] += DOUBTFUL * (unsure > 1 - SURE_IDENTITY)
        return doubts.clip(0, 1)


def timelines(predictions: Iterable[Prediction], min_score: float) -> Iterator[Timeline]:
    """A timeline for each video, and for each run of images."""
    for video, run in groupby(predictions, video_of):
        yield Timeline(video, run, min_score)


def video_of(prediction: Prediction) -> Path | None:
    """The video that a prediction is for, or None for an image."""
    picture = prediction.picture
    return picture.path if isinstance(picture, VideoFrame) else None


def _deformation(before: Pose, after: Pose, min_score: float) -> float:
    """How far the sure keypoints moved against each other: the root mean square, in bodies."""
    sure = np.minimum(before.scores, after.scores) >= max(min_score, 1e-6)
    moves = (after.keypoints - before.keypoints)[sure]
    if len(moves) < 2:
        return 0.0
    moves -= moves.sum(axis=0) / len(moves)
    left, top, right, bottom = after.box.tolist()
    return math.sqrt(np.vdot(moves, moves) / len(moves)) / max(right - left, bottom - top, 1)
