"""How poses look in renders and reports: colours, sizes, names and the legend."""

from collections.abc import Mapping, Sequence
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from mmfauna.results import Pose, Results
from mmfauna_data import drawing
from mmfauna_data.drawing import Colour

#: With more identities, each has only its number beside it, and none is in the legend.
MOST_NAMED = 8
_LONGEST_NAME = 24


class Overlay:
    """Draws the poses of some results: a colour for each keypoint, and bones in the identity's."""

    def __init__(self, results: Results) -> None:
        self._results = results
        self.painters = {
            species: drawing.PosePainter(
                skeleton, drawing.distinct_colours(len(skeleton)), results.min_score
            )
            for species, skeleton in results.skeletons.items()
        }
        self._plate = cache(drawing.text_plate)

    def name_of(self, pose: Pose) -> str:
        """What the result files call the animal."""
        return self._results.track_of(pose) or pose.species

    def draw(self, canvas: NDArray[np.uint8], poses: Sequence[Pose]) -> None:
        """Draw in place, with points in proportion to each animal, so that none is hidden."""
        text_height = line_height(canvas)
        largest = max(canvas.shape[:2]) / 200 + 1
        for pose in poses:
            colour = drawing.identity_colour(pose.identity) if pose.identity else drawing.LIGHT
            left, top, right, bottom = pose.box.tolist()
            name = self.name_of(pose)[:_LONGEST_NAME]
            if pose.identity is None:
                drawing.draw_box(canvas, pose.box, colour)
            elif self._results.identities > MOST_NAMED and not pose.individual:
                name = str(pose.identity)
            plate = self._plate(name, text_height, colour)
            drawing.paste(canvas, plate, (left + right - plate.shape[1]) / 2, top - text_height)
            radius = min(max(np.hypot(right - left, bottom - top) / 72, 1.5), largest)
            self.painters[pose.species].draw(canvas, pose.keypoints, pose.scores, radius, colour)

    def legend(
        self, canvas: NDArray[np.uint8], species: Sequence[str], names: Mapping[int, str]
    ) -> NDArray[np.uint8] | None:
        """A strip with the colours of the identities and keypoints, if the canvas has room."""
        height, width = line_height(canvas), canvas.shape[1]
        entries = []
        if len(names) <= MOST_NAMED:
            entries += [(name, drawing.identity_colour(n), True) for n, name in names.items()]
        for own in species:
            keypoints, colours = self._results.skeletons[own].keypoints, self.painters[own].colours
            entries += [(*entry, False) for entry in zip(keypoints, colours, strict=True)]
        rows, used = [], width
        for name, colour, is_line in dict.fromkeys(entries):
            entry = _legend_entry(name[:_LONGEST_NAME], colour, is_line, height)[:, :width]
            if used + entry.shape[1] > width:
                rows.append(np.full((height, width, 3), drawing.DARK, np.uint8))
                used = 0
            rows[-1][:, used : used + entry.shape[1]] = entry
            used += entry.shape[1]
        if not 0 < len(rows) * height <= canvas.shape[0] / 5:
            return None
        return np.vstack(rows) if len(rows) > 1 else rows[0][:, :used]


def line_height(canvas: np.ndarray) -> int:
    """The height of text that can be read when the picture fills a screen."""
    return max(14, max(canvas.shape[:2]) // 50)


def _legend_entry(name: str, colour: Colour, is_line: bool, height: int) -> NDArray[np.uint8]:
    mark, middle = np.full((height, height, 3), drawing.DARK, np.uint8), height // 2
    if is_line:
        cv2.line(mark, (height // 4, middle), (height, middle), colour, 2)
    else:
        cv2.circle(mark, (2 * height // 3, middle), height // 4, colour, cv2.FILLED, cv2.LINE_AA)
    return np.hstack([mark, drawing.text_plate(name, height)])
