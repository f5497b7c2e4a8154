"""Results on images as SLEAP and DeepLabCut show them: with no notice of an orientation tag."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from mmfauna.results.model import Pose, Prediction
from mmfauna_data.errors import UserError
from mmfauna_data.images import stored_layout
from mmfauna_data.pictures import Picture, VideoFrame

#: The values of the tag that ask a viewer to mirror x, to mirror y, and then to swap the axes.
_MIRRORS_X, _MIRRORS_Y, _SWAPS = (2, 3, 7, 8), (3, 4, 6, 7), (5, 6, 7, 8)
_NO_TURN = 1


def stored_size(picture: Picture) -> tuple[int, int]:
    """The width and height of the picture as those programs show it."""
    size = picture.width, picture.height
    return (size[1], size[0]) if _applied_tag(picture) in _SWAPS else size


def stored_poses(prediction: Prediction) -> list[Pose]:
    """The poses, with their keypoints where they lie in the picture as those programs show it."""
    picture = prediction.picture
    if not prediction.animals or (tag := _applied_tag(picture)) == _NO_TURN:
        return prediction.animals
    last_pixel = np.array(stored_size(picture), np.float32) - 1

    def turned_back(points: NDArray[np.float32]) -> NDArray[np.float32]:
        points = points[:, ::-1] if tag in _SWAPS else points
        return np.where([tag in _MIRRORS_X, tag in _MIRRORS_Y], last_pixel - points, points)

    return [replace(pose, keypoints=turned_back(pose.keypoints)) for pose in prediction.animals]


def _applied_tag(picture: Picture) -> int:
    """The tag by which `Picture.read` turned an image. Those programs do turn a video."""
    if isinstance(picture, VideoFrame):
        return _NO_TURN
    try:
        (width, height), tag = stored_layout(picture.path)
    except UserError:  # The file has gone since it was read, which is no reason to lose results.
        return _NO_TURN
    if tag in _SWAPS and width != height:
        is_turned = (picture.width, picture.height) == (height, width)
    else:
        is_turned = picture.upright
    return tag if is_turned else _NO_TURN
