"""Draw poses on pictures."""

from collections.abc import Sequence
from colorsys import hsv_to_rgb
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from mmfauna_data.labels.model import Animal
from mmfauna_data.labels.skeleton import Skeleton
from mmfauna_data.pictures import read_pictures

#: A keypoint with a lower score is marked as doubtful, in pictures and in files.
MIN_SCORE = 0.3

Colour = tuple[int, int, int]

DARK, LIGHT = (24, 24, 24), (255, 255, 255)
_TILE, _COLUMNS = 224, 6
#: OpenCV takes coordinates as whole numbers, with this many bits behind the point.
_SHIFT = 4
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def distinct_colours(count: int) -> list[Colour]:
    """RGB colours round the rainbow, from red to violet. Of many, every other one is pale."""
    saturations = (1, 0.45 if count > 7 else 1)
    return [_hue(0.82 * n / max(count - 1, 1), saturations[n % 2]) for n in range(count)]


def identity_colour(identity: int) -> Colour:
    """An RGB colour that is far from those of the identities just before it."""
    golden_turn = 0.382
    return _hue(0.08 + golden_turn * (identity - 1), 0.85 if identity % 3 else 0.55)


def _hue(turn: float, saturation: float) -> Colour:
    red, green, blue = (round(255 * part) for part in hsv_to_rgb(turn % 1, saturation, 1))
    return red, green, blue


class PosePainter:
    """Draws poses of one skeleton, with a colour for each keypoint.

    A point that scores `min_score` is a disc, joined by bones. A doubtful one is a thin ring with
    no bones, and one that scores zero is left out.
    """

    def __init__(
        self, skeleton: Skeleton, colours: Sequence[Colour], min_score: float = MIN_SCORE
    ) -> None:
        self.colours = colours
        self._edges = skeleton.edge_indices()
        self._min_score = min_score

    def draw(
        self,
        canvas: NDArray[np.uint8],
        keypoints: np.ndarray,
        scores: np.ndarray,
        radius: float,
        bones: Colour | None = None,
    ) -> None:
        """Draw (K, 2) `keypoints` in place. By default a bone has the colour of its end."""
        shown = (scores > 0) & np.isfinite(keypoints).all(axis=1)
        sure = (shown & (scores >= self._min_score)).tolist()
        points, width = _fixed(np.nan_to_num(keypoints)), max(1, round(radius / 2.5))
        for a, b in self._edges:
            if sure[a] and sure[b]:
                colour = bones or self.colours[b]
                cv2.line(canvas, points[a], points[b], colour, width, cv2.LINE_AA, _SHIFT)
        inner, outer = _fixed(np.array([radius, radius + min(1, radius / 3)]))
        for index in np.flatnonzero(shown).tolist():
            fill = cv2.FILLED if sure[index] else 1
            if sure[index]:
                cv2.circle(canvas, points[index], outer, DARK, fill, cv2.LINE_AA, _SHIFT)
            cv2.circle(canvas, points[index], inner, self.colours[index], fill, cv2.LINE_AA, _SHIFT)


def draw_poses(
    image: NDArray[np.uint8],
    skeleton: Skeleton,
    keypoints: ArrayLike,
    scores: ArrayLike | None = None,
    boxes: ArrayLike | None = None,
) -> NDArray[np.uint8]:
    """Return a copy of an RGB `image` with N poses on it, coloured by the side of the body.

    Args:
        keypoints: (N, K, 2) in pixels.
        scores: (N, K) from 0 to 1. A label's flags will do.
        boxes: (N, 4) as xmin, ymin, xmax, ymax.
    """
    canvas = np.array(image, order="C")
    poses = np.asarray(keypoints, float).reshape(-1, len(skeleton), 2)
    weights = np.ones(poses.shape[:2]) if scores is None else np.asarray(scores, float)
    width = max(1, round(max(canvas.shape[:2]) / 500))
    for box in np.reshape([] if boxes is None else boxes, (-1, 4)):
        draw_box(canvas, box, LIGHT, width)
    painter = PosePainter(skeleton, skeleton.colours())
    for pose, weight in zip(poses, weights.reshape(poses.shape[:2]), strict=True):
        painter.draw(canvas, pose, weight, 2 + width)
    return canvas


def draw_box(canvas: NDArray[np.uint8], box: np.ndarray, colour: Colour, width: int = 1) -> None:
    """Outline xmin, ymin, xmax, ymax."""
    cv2.rectangle(canvas, _fixed(box[:2]), _fixed(box[2:]), colour, width, cv2.LINE_AA, _SHIFT)


def text_plate(text: str, height: int, colour: Colour = LIGHT) -> NDArray[np.uint8]:
    """An RGB image of one line of text on a dark ground, `height` pixels high."""
    text, scale = text.encode(errors="replace").decode(), height / 38
    (length, _), _ = cv2.getTextSize(text, _FONT, scale, 1)
    plate = np.full((height, length + height // 2, 3), DARK, np.uint8)
    start = height // 4, round(0.75 * height)
    cv2.putText(plate, text, start, _FONT, scale, colour, 1, cv2.LINE_AA)
    return plate


def paste(canvas: NDArray[np.uint8], plate: np.ndarray, left: float, top: float) -> None:
    """Lay `plate` over the canvas, which still shows through, as near to this place as it fits."""
    plate = plate[: canvas.shape[0], : canvas.shape[1]]
    height, width = plate.shape[:2]
    row = int(min(max(top, 0), canvas.shape[0] - height))
    column = int(min(max(left, 0), canvas.shape[1] - width))
    under = canvas[row : row + height, column : column + width]
    under[:] = cv2.addWeighted(plate, 0.8, under, 0.2, 0)


def contact_sheet(animals: Sequence[Animal], skeleton: Skeleton) -> NDArray[np.uint8]:
    """A grid of the animals, each with its box, its labelled points and its picture's name."""
    columns = min(_COLUMNS, len(animals))
    sheet = np.full((-(-len(animals) // columns) * _TILE, columns * _TILE, 3), DARK, np.uint8)
    for picture, pixels in read_pictures(animal.picture for animal in animals):
        for number, animal in enumerate(animals):
            if animal.picture == picture:
                top, left = np.multiply(divmod(number, columns), _TILE)
                sheet[top : top + _TILE, left : left + _TILE] = _tile(animal, pixels, skeleton)
    return sheet


def _tile(animal: Animal, pixels: np.ndarray, skeleton: Skeleton) -> NDArray[np.uint8]:
    corners = animal.box.reshape(2, 2)
    shown = np.concatenate([corners, animal.keypoints[animal.labelled]])
    scale = 0.8 * _TILE / max(float(np.ptp(shown, axis=0).max()), 1)
    shift = _TILE / 2 - scale * (shown.min(axis=0) + shown.max(axis=0)) / 2
    warp = np.column_stack([scale * np.eye(2), shift])
    crop = np.asarray(cv2.warpAffine(pixels, warp, (_TILE, _TILE)), np.uint8)
    tile = draw_poses(
        crop, skeleton, scale * animal.keypoints + shift, animal.labelled, scale * corners + shift
    )
    paste(tile, text_plate(f"{animal.species}  {animal.picture.name[-22:]}", 15), 0, 0)
    return tile


def _fixed(points: np.ndarray) -> list[Any]:
    return np.rint(points.clip(-30_000, 30_000) * (1 << _SHIFT)).astype(int).tolist()
