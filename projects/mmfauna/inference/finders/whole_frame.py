"""Finding a frame's one animal with the pose model itself."""

from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from mmfauna.inference.finders.simple import Finder
from mmfauna.inference.top_down import PRESENT, add_poses
from mmfauna.results import Found, Pose
from mmfauna_data.boxes import box_around
from mmfauna_data.frames import Frame
from mmfauna_data.pictures import VideoFrame

if TYPE_CHECKING:
    from inc_animal_pose.predictor import PosePredictor

_REFINEMENTS = 2
#: In a search, a point under this share of the best score does not count towards the box.
_STRAY = 0.2
#: A pose is followed into the next frame while its mean score is this high,
_SURE = 0.5
#: and while no edge of its box moves by more than this share of the longer side.
_DRIFT = 0.1


def located(predictor: "PosePredictor", species: Sequence[str]) -> Finder:
    """The model's guess at each frame's animal, as whichever of `species` fits best.

    Searching the whole frame takes three passes of the network. In a video one is usually enough,
    on the box of the frame before. Each batch of frames starts with a search.
    """

    def look(
        frames: Sequence[Frame], boxes: Sequence[np.ndarray], names: Sequence[str]
    ) -> list[Pose]:
        guesses = [[Found(species=s, box=box, box_score=None) for s in names] for box in boxes]
        return [max(own, key=lambda p: p.score) for own in add_poses(predictor, frames, guesses)]

    def search(frames: Sequence[Frame]) -> list[Pose]:
        poses = look(frames, [frame.box for frame in frames], species)
        # Only the whole frame can tell that it is empty: any blot looks alive from close enough.
        places = [place for place, pose in enumerate(poses) if pose.score >= PRESENT]
        for _ in range(_REFINEMENTS):
            boxes = [_extent(poses[place], _STRAY) for place in places]
            closer = look([frames[place] for place in places], boxes, species)
            for place, pose in zip(places, closer, strict=True):
                poses[place] = pose
        return poses

    def follow(last: Pose, frame: Frame) -> Pose | None:
        if last.score < _SURE:
            return None
        (pose,) = look([frame], [_extent(last)], [last.species])
        reach = _DRIFT * (pose.box[2:] - pose.box[:2]).max()
        settled = pose.score >= _SURE and np.abs(_extent(pose) - pose.box).max() <= reach
        return pose if settled else None

    def find(frames: Sequence[Frame]) -> list[list[Found]]:
        if not any(_is_next(*pair) for pair in pairwise(frames)):
            return [[pose] for pose in search(frames)]
        poses = search(frames[:1])
        for before, frame in pairwise(frames):
            followed = follow(poses[-1], frame) if _is_next(before, frame) else None
            poses += [followed] if followed else search([frame])
        return [[pose] for pose in poses]

    return find


def _extent(pose: Pose, stray: float = 0.0) -> np.ndarray:
    """The box of the points that score over `stray` times the best."""
    kept = pose.scores > stray * pose.scores.max()
    return box_around(pose.keypoints[kept]) if kept.any() else pose.box


def _is_next(before: Frame, after: Frame) -> bool:
    first, second = before.picture, after.picture
    if not isinstance(first, VideoFrame) or not isinstance(second, VideoFrame):
        return False
    return (first.path, first.frame + 1) == (second.path, second.frame)
