"""Finding and posing the animals of one frame with a footage network.

A frame's poses depend on its own pixels alone. So identical frames give identical poses, a
mistake never outlasts its frame, and the score on still pictures is the score on video.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inc_animal_pose.footage.found import FoundPose, Wanted
from inc_animal_pose.footage.geometry import (
    Image,
    ImagePyramid,
    Similarity,
    channels_first,
    to_complex,
)
from inc_animal_pose.footage.layout import Layout
from inc_animal_pose.footage.locator_maps import Proposal, decode_maps
from mmfauna_data.boxes import box_iou

#: Runs a network, from (B, C, H, W) images to its outputs.
Inference = Callable[[NDArray[np.uint8]], Sequence[Any]]

#: The pose network looks at proposals with this much heat.
LEAST_HEAT = 0.2
#: A crop is also tried backwards unless its fit is this high.
SURE = 0.7
#: It is tried crosswise too if its fit is still this far below the locator's heat.
POOR_FIT = 0.5
#: A crop is cut again if its pose lies further off the template than this, in lengths and radians.
MOST_SHIFT, MOST_TURN = 0.08, 0.3
#: A pose with a lower score is not worth cutting again, unless its proposal had this much heat.
_HOPELESS, _HOT = 0.15, 0.35


@dataclass(frozen=True)
class FootagePredictor:
    """Runs a species' two networks, as `LocatorGraph` and `PoseGraph` define them."""

    layout: Layout
    locator: Inference | None
    pose_network: Inference

    def find(self, image: Image, length: float, wanted: Wanted) -> list[FoundPose]:
        """The animals in `image`, best first. They are about `length` pixels long."""
        pyramid = ImagePyramid(image)
        if self.locator is None:
            return wanted.choose([self._pose_frame(pyramid)], length)
        chosen: list[FoundPose] = []
        for proposal in self._propose(pyramid, length, min(LEAST_HEAT, wanted.threshold)):
            if not wanted.might_choose(proposal, chosen):
                break
            chosen = wanted.choose([*chosen, self._settle(pyramid, proposal, length)], length)
        return chosen

    def find_at_any_zoom(self, image: Image, wanted: Wanted) -> tuple[list[FoundPose], float]:
        """Try each length that the animals may have. Return the best result, and its length."""
        lengths = self.layout.animal_lengths((image.shape[1], image.shape[0]))
        if self.locator is None:
            lengths = lengths[:1]
        results = [(self.find(image, length, wanted), length) for length in lengths]
        # At too close a zoom, specks pass for many animals, so only the usual number counts.
        qualities = [
            sum((p.score * p.fit) ** 2 for p in found[: wanted.usual]) for found, _ in results
        ]
        return results[int(np.argmax(qualities))]

    def in_boxes(self, image: Image, boxes: NDArray[np.floating]) -> list[FoundPose]:
        """A pose for each of (N, 4) boxes: an animal found there, or else the best guess."""
        if self.locator is None:
            return [self._pose_frame(ImagePyramid(image))] * len(boxes)
        # The frame may also hold animals that have no box.
        found, length = self.find_at_any_zoom(image, Wanted(usual=2 * len(boxes)))
        overlaps = box_iou(boxes, [pose.box for pose in found])
        chosen: dict[int, FoundPose] = {}
        while overlaps.max(initial=0) > 0.2:
            row, column = np.unravel_index(overlaps.argmax(), overlaps.shape)
            chosen[int(row)] = found[column]
            overlaps[row], overlaps[:, column] = 0, 0
        pyramid = ImagePyramid(image)

        def guess(box: NDArray[np.floating]) -> FoundPose:
            centre = complex(*(box[:2] + box[2:]) / 2)
            tries = [
                self._settle(pyramid, Proposal(centre, 1j ** (i / 2)), length) for i in range(4)
            ]
            return max(tries, key=_fit)

        return [chosen.get(row) or guess(box) for row, box in enumerate(boxes)]

    def _propose(self, pyramid: ImagePyramid, length: float, least_heat: float) -> list[Proposal]:
        assert self.locator is not None
        transform, size = self.layout.frame_to_locator(pyramid.size, length)
        (maps,) = self.locator(_as_batch(pyramid.warp(transform, size, self.layout.background)))
        proposals = decode_maps(maps[0], least_heat)
        return [replace(p, centre=complex(transform.undo(p.centre))) for p in proposals]

    def _settle(self, pyramid: ImagePyramid, proposal: Proposal, length: float) -> FoundPose:
        """The pose at a proposal. A doubtful one is tried turned, and a crooked one again."""

        def turned(turn: complex) -> FoundPose:
            other = replace(proposal, heading=turn * proposal.heading)
            return self._pose_animal(pyramid, other, length)

        pose = self._pose_animal(pyramid, proposal, length)
        if pose.fit < SURE:
            pose = max(pose, turned(-1), key=_fit)
        if pose.fit < POOR_FIT * proposal.heat:
            pose = max(pose, turned(1j), turned(-1j), key=_fit)
        if pose.score < _HOPELESS and proposal.heat < _HOT:
            return pose
        centre, heading = map(complex, self.layout.place(pose.points, length, pose.scores))
        shift = abs(centre - pose.proposal.centre) / length
        if shift < MOST_SHIFT and abs(heading - pose.proposal.heading) < MOST_TURN:
            return pose
        again = self._pose_animal(
            pyramid, replace(proposal, centre=centre, heading=heading), length
        )
        return max(again, pose, key=_fit)

    def _pose_animal(self, pyramid: ImagePyramid, proposal: Proposal, length: float) -> FoundPose:
        transform = self.layout.animal_to_crop(proposal.centre, proposal.heading, length)
        return self._pose(pyramid, transform, proposal)

    def _pose_frame(self, pyramid: ImagePyramid) -> FoundPose:
        return self._pose(pyramid, self.layout.frame_to_crop(pyramid.size), Proposal(0, 1))

    def _pose(self, pyramid: ImagePyramid, transform: Similarity, proposal: Proposal) -> FoundPose:
        crop = pyramid.warp(transform, self.layout.crop_size, self.layout.background)
        points, scores, fit, likeness, look = (x[0] for x in self.pose_network(_as_batch(crop)))
        in_frame = transform.undo(to_complex(points))
        return FoundPose(in_frame, scores, float(fit), likeness, look, proposal)


def _fit(pose: FoundPose) -> float:
    return pose.fit


def _as_batch(image: Image) -> NDArray[np.uint8]:
    """(1, C, H, W)."""
    return np.ascontiguousarray(channels_first(image)[None])
