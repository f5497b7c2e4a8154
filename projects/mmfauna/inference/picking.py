"""Picking frames to label: the most doubtful that are apart in time, then a varied few of those."""

from collections.abc import Callable, Sequence

import numpy as np

from inc_animal_pose.selection import rbf_kdpp
from mmfauna.inference.doubts import timelines
from mmfauna.inference.top_down import boxes_of
from mmfauna.results import Prediction, Results
from mmfauna_data.errors import UserError
from mmfauna_data.pictures import Picture

#: A frame's quality is this plus its doubt, which runs from 0 to 1.
_BASE_QUALITY = 0.25
#: Picks are more than this many frames apart, where the footage is long enough.
_APART = 15


def pick(
    seen: Results,
    k: int,
    candidates: int,
    is_new: Callable[[Picture], bool] = lambda picture: True,
    embeddings: Sequence[np.ndarray] = (),
) -> list[Prediction]:
    """`k` doubtful, varied predictions that are not neighbours in time, in their own order.

    Args:
        is_new: Whether a frame may be picked.
        embeddings: What each frame looks like. By default frames vary as their poses do.
    """
    usable = np.array([is_new(prediction.picture) for prediction in seen], bool)
    if usable.sum() < k:
        raise UserError(f"Only {usable.sum()} frames are new and can be read. Give a smaller -k.")
    times, doubts = _times_and_doubts(seen)
    apart = max(_APART, len(seen) // (4 * candidates))
    # There should be some choice left for the k-DPP, unless the frames run out.
    enough = min(2 * k, candidates)
    while len(places := _peaks(times, doubts, usable, apart, candidates)) < enough and apart > 1:
        apart //= 2
    if len(places) < k:
        places = _peaks(times, doubts, usable, 0, candidates)

    wanted = set(places)
    chosen = [prediction for place, prediction in enumerate(seen) if place in wanted]
    if embeddings:
        features = np.array([embeddings[place] for place in places])
    else:
        width = max(map(len, seen.skeletons.values()))
        postures = [_posture(prediction, width) for prediction in chosen]
        # Time tells apart the frames in which the network finds nothing, or always the same.
        features = np.column_stack([postures, np.divide(places, 4 * len(seen))])
    picks = rbf_kdpp(features, k, quality=_BASE_QUALITY + doubts[places])
    return [chosen[index] for index in np.sort(picks)]


def _times_and_doubts(seen: Results) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's doubt, and its place on an axis where videos and images are far apart."""
    times, doubts, start, far = [], [], 0, len(seen) + _APART + 1
    for timeline in timelines(seen, seen.min_score):
        times.append(start + timeline.frames * (1 if timeline.video else far))
        doubts.append(timeline.doubts.max(axis=1))
        start = times[-1][-1] + far
    return np.concatenate(times), np.concatenate(doubts)


def _peaks(
    times: np.ndarray, doubts: np.ndarray, usable: np.ndarray, apart: int, most: int
) -> list[int]:
    """The places of the most doubtful frames, with over `apart` frames from one to the next."""
    free = usable.copy()
    peaks: list[int] = []
    # Equal doubts are taken in a fixed random order, so that they come from all over the footage.
    shuffled = np.random.default_rng(0).permutation(len(doubts))
    for place in np.lexsort((shuffled, -doubts)).tolist():
        if free[place] and len(peaks) < most:
            peaks.append(place)
            first, stop = np.searchsorted(times, (times[place] - apart, times[place] + apart + 1))
            free[first:stop] = False
    return sorted(peaks)


def _posture(prediction: Prediction, width: int) -> np.ndarray:
    """The shape, heading and place of the least sure animal, and how near its neighbour is."""
    shape, place, closeness = np.zeros((width, 2)), np.zeros(2), 0.0
    if prediction.animals:
        pose, *others = sorted(prediction.animals, key=lambda pose: pose.score)
        corners = boxes_of([pose, *others]).reshape(-1, 2, 2)
        centres, size = corners.mean(axis=1), max(np.ptp(corners[0], axis=0).max(), 1)
        offsets = np.nan_to_num(pose.keypoints - centres[0]) * (pose.scores[:, None] > 0)
        shape[: len(offsets)] = offsets / (size * np.sqrt(len(offsets)))
        place = centres[0] / (prediction.picture.width, prediction.picture.height) / 2
        nearest = np.linalg.norm(centres[1:] - centres[0], axis=1).min(initial=np.inf)
        closeness = 0.5 / (1 + nearest / size)
    return np.array([*shape.ravel(), *place, closeness])
