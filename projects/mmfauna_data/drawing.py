"""Draw poses on pictures."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from mmfauna_data.labels.model import Animal
from mmfauna_data.labels.skeleton import Skeleton

#: A keypoint with a lower score is marked as doubtful, in pictures and in files.
MIN_SCORE = 0.3

_DARK, _LIGHT = (24, 24, 24), (255, 255, 255)
_TILE, _COLUMNS = 224, 6
#: OpenCV takes coordinates as whole numbers, with this many bits behind the point.
_SHIFT = 4


def draw_poses(
    image: NDArray[np.uint8],
    skeleton: Skeleton,
    keypoints: ArrayLike,
    scores: ArrayLike | None = None,
    boxes: ArrayLike | None = None,
    captions: Sequence[str] | None = None,
    min_score: float = MIN_SCORE,
) -> NDArray[np.uint8]:
    """Return a copy of an RGB `image` with N poses on it.

    A point that scores `min_score` is a disc, joined by bones. A doubtful one is a thin ring with
    no bones, and one that scores zero is left out.

    Args:
        keypoints: (N, K, 2) in pixels.
        scores: (N, K) from 0 to 1. A label's flags will do.
        boxes: (N, 4) as xmin, ymin, xmax, ymax.
        captions: One for each box.
    """
    canvas = np.array(image, order="C")
    poses = np.asarray(keypoints, float).reshape(-1, len(skeleton), 2)
    weights = np.ones(poses.shape[:2]) if scores is None else np.asarray(scores, float)
    weights = weights.reshape(poses.shape[:2]) * np.isfinite(poses).all(axis=2)
    width = max(1, round(max(canvas.shape[:2]) / 500))
    for number, box in enumerate(np.reshape([] if boxes is None else boxes, (-1, 4))):
        cv2.rectangle(canvas, _fixed(box[:2]), _fixed(box[2:]), _LIGHT, width, cv2.LINE_AA, _SHIFT)
        if captions:
            _caption(canvas, captions[number], box[:2], width)
    colours, radius = skeleton.colours(), (2 + width) << _SHIFT
    for pose, weight in zip(poses, weights, strict=True):
        sure = (weight >= min_score) & (weight > 0)
        for a, b in skeleton.edge_indices():
            if sure[a] and sure[b]:
                ends = _fixed(pose[a]), _fixed(pose[b])
                cv2.line(canvas, *ends, colours[b], width, cv2.LINE_AA, _SHIFT)
        for index in np.flatnonzero(weight):
            centre, fill = _fixed(pose[index]), cv2.FILLED if sure[index] else 1
            if sure[index]:
                cv2.circle(canvas, centre, radius + (1 << _SHIFT), _DARK, fill, cv2.LINE_AA, _SHIFT)
            cv2.circle(canvas, centre, radius, colours[index], fill, cv2.LINE_AA, _SHIFT)
    return canvas


def contact_sheet(animals: Sequence[Animal], skeleton: Skeleton) -> NDArray[np.uint8]:
    """A grid of the animals, each with its box, its labelled points and its picture's name."""
    columns = min(_COLUMNS, len(animals))
    sheet = np.full((-(-len(animals) // columns) * _TILE, columns * _TILE, 3), _DARK, np.uint8)
    for number, animal in enumerate(animals):
        top, left = np.multiply(divmod(number, columns), _TILE)
        sheet[top : top + _TILE, left : left + _TILE] = _tile(animal, skeleton)
    return sheet


def _tile(animal: Animal, skeleton: Skeleton) -> NDArray[np.uint8]:
    corners = animal.box.reshape(2, 2)
    shown = np.concatenate([corners, animal.keypoints[animal.labelled]])
    scale = 0.8 * _TILE / max(float(np.ptp(shown, axis=0).max()), 1)
    shift = _TILE / 2 - scale * (shown.min(axis=0) + shown.max(axis=0)) / 2
    warp = np.column_stack([scale * np.eye(2), shift])
    crop = np.asarray(cv2.warpAffine(animal.picture.read(), warp, (_TILE, _TILE)), np.uint8)
    tile = draw_poses(
        crop, skeleton, scale * animal.keypoints + shift, animal.labelled, scale * corners + shift
    )
    _caption(tile, f"{animal.species}  {animal.picture.name[-22:]}", np.zeros(2), 1)
    return tile


def _caption(canvas: NDArray[np.uint8], text: str, corner: np.ndarray, width: int) -> None:
    """Write on a dark plate above `corner`, or as near to that as the picture allows."""
    text = text.encode(errors="replace").decode()
    font = (cv2.FONT_HERSHEY_SIMPLEX, 0.2 + 0.2 * width)
    (length, height), descent = cv2.getTextSize(text, *font, 1)
    height += descent + 2
    left, top = np.clip(corner - (0, height), 0, canvas.shape[1::-1]).astype(int).tolist()
    cv2.rectangle(canvas, (left, top), (left + length + 4, top + height), _DARK, cv2.FILLED)
    cv2.putText(canvas, text, (left + 2, top + height - descent), *font, _LIGHT, 1, cv2.LINE_AA)


def _fixed(point: np.ndarray) -> list[int]:
    return np.rint(point.clip(-30_000, 30_000) * (1 << _SHIFT)).astype(int).tolist()
