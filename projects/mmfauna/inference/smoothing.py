"""Smoothing keypoints through time, and filling short gaps, within each identity."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby, islice

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mmfauna.results import Pose, Prediction
from mmfauna_data.drawing import MIN_SCORE
from mmfauna_data.errors import UserError
from mmfauna_data.pictures import VideoFrame

#: Nothing is carried over a link between two poses that is less sure than this.
SURE_IDENTITY = 0.95
_BLOCK_FRAMES = 1024
_MAX_FRAMES = 999


def check_smoothing(window: int, max_gap: int) -> None:
    """Raise if `smooth` can't take these."""
    if window and not (3 <= window <= _MAX_FRAMES and window % 2):
        raise UserError(f"--smooth takes an odd number of frames, from 3 to {_MAX_FRAMES}.")
    if not 0 <= max_gap <= _MAX_FRAMES:
        raise UserError(f"--fill-gaps takes a number of frames, up to {_MAX_FRAMES}.")


def smooth(
    predictions: Iterable[Prediction],
    window: int = 0,
    max_gap: int = 0,
    min_score: float = MIN_SCORE,
) -> Iterator[Prediction]:
    """Yield the predictions with their videos' keypoints smoothed and filled, in flat memory.

    Args:
        predictions: With identities, and each video's frames in order.
        window: Each sure keypoint becomes its median over this many frames. 0 turns that off.
        max_gap: A keypoint that is doubtful or missing for at most this many frames is moved on
            to the line between the sure ones on each side, and scores exactly `min_score`.
    """
    check_smoothing(window, max_gap)
    for (_, is_video), run in groupby(predictions, _source):
        if not (is_video and (window or max_gap)):
            yield from run
            continue
        # A block is worked on with all the frames on either side that can affect it.
        reach = window // 2 + max_gap + 1
        before: list[Prediction] = []
        waiting = list(islice(run, reach))
        while waiting := waiting + list(islice(run, _BLOCK_FRAMES)):
            block, after = waiting[:_BLOCK_FRAMES], waiting[_BLOCK_FRAMES:]
            done = _smooth_block(before + waiting, window, max_gap, min_score)
            yield from done[len(before) : len(before) + len(block)]
            before, waiting = (before + block)[-reach:], after


def _source(prediction: Prediction) -> tuple[object, bool]:
    return prediction.picture.path, isinstance(prediction.picture, VideoFrame)


def _smooth_block(
    predictions: list[Prediction], window: int, max_gap: int, min_score: float
) -> list[Prediction]:
    animals: dict[int, list[Pose]] = {}
    stretches: list[dict[int, Pose]] = []
    latest: dict[int | None, dict[int, Pose]] = {}
    for prediction in predictions:
        assert isinstance(prediction.picture, VideoFrame)
        frame = prediction.picture.frame
        animals[frame] = [pose for pose in prediction.animals if pose.identity is None]
        for pose in (pose for pose in prediction.animals if pose.identity is not None):
            if pose.identity not in latest or pose.identity_score < SURE_IDENTITY:
                latest[pose.identity] = {}
                stretches.append(latest[pose.identity])
            latest[pose.identity][frame] = pose
    for stretch in stretches:
        for frame, pose in _smooth_stretch(stretch, window, max_gap, min_score):
            if frame in animals:
                animals[frame].append(pose)
    return [
        Prediction(prediction.picture, sorted(poses, key=lambda pose: pose.identity or 0))
        for prediction, poses in zip(predictions, animals.values(), strict=True)
    ]


def _smooth_stretch(
    poses: dict[int, Pose], window: int, max_gap: int, min_score: float
) -> Iterator[tuple[int, Pose]]:
    """Yield one animal's poses by frame, with new ones where it was briefly missing."""
    seen = list(poses)
    frames, rows = np.arange(seen[0], seen[-1] + 1), np.subtract(seen, seen[0])
    keypoints = np.zeros((len(frames), *poses[seen[0]].keypoints.shape), np.float32)
    scores = np.zeros(keypoints.shape[:2], np.float32)
    keypoints[rows] = [pose.keypoints for pose in poses.values()]
    scores[rows] = [pose.scores for pose in poses.values()]
    sure = (scores >= min_score) & (scores > 0)
    if window:
        keypoints = running_median(keypoints, sure, window)
    if max_gap:
        keypoints, filled = fill_gaps(keypoints, sure, max_gap)
        scores[filled] = _filled_score(min_score)
    sides = np.array([pose.box for pose in poses.values()]).T
    boxes = np.array([np.interp(frames, seen, side) for side in sides], np.float32).T
    pose = poses[seen[0]]
    for row, frame in enumerate(frames.tolist()):
        if frame in poses:
            pose = poses[frame]
        elif scores[row].any():
            pose = replace(pose, box=boxes[row], identity_score=1.0)
        else:
            continue
        yield frame, replace(pose, keypoints=keypoints[row], scores=scores[row])


def _filled_score(min_score: float) -> np.float32:
    """The lowest score that is believed, whether it is compared as 32 bits or as 64."""
    score = np.float32(max(min_score, 0.001))
    return score if float(score) >= min_score else np.nextafter(score, np.float32(1))


def running_median(keypoints: np.ndarray, sure: np.ndarray, window: int) -> np.ndarray:
    """Each sure one of (frames, K, 2) keypoints, as the median of the sure ones about it.

    A frame counts only if its opposite in the window does, so steady motion is never shifted.
    """
    padding = [(window // 2, window // 2), (0, 0)]
    counted = sliding_window_view(np.pad(sure, padding), window, axis=0)
    counted = (counted & counted[..., ::-1])[:, :, None]
    around = sliding_window_view(np.pad(keypoints, [*padding, (0, 0)]), window, axis=0)
    ranked = np.sort(np.where(counted, around, np.inf))
    medians = np.take_along_axis(ranked, counted.sum(axis=-1, keepdims=True) // 2, axis=-1)
    return np.where(sure[..., None], medians[..., 0], keypoints)


def fill_gaps(
    keypoints: np.ndarray, sure: np.ndarray, max_gap: int
) -> tuple[np.ndarray, np.ndarray]:
    """Interpolate (frames, K, 2) keypoints over short gaps, and say which were: (frames, K)."""
    frames = np.arange(len(sure))[:, None]
    previous = np.maximum.accumulate(np.where(sure, frames, -np.inf))
    following = np.minimum.accumulate(np.where(sure, frames, np.inf)[::-1])[::-1]
    filled = ~sure & (following - previous <= max_gap + 1)
    rows, columns = np.nonzero(filled)
    first, last = previous[filled].astype(int), following[filled].astype(int)
    share = ((rows - first) / (last - first))[:, None]
    result = keypoints.copy()
    result[filled] = (1 - share) * keypoints[first, columns] + share * keypoints[last, columns]
    return result, filled
