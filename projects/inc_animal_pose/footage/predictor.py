"""Finding and posing the animals of one frame with a footage network.

A frame's poses depend on its own pixels alone. So identical frames give identical poses, a
mistake never outlasts its frame, and the score on still pictures is the score on video.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inc_animal_pose.footage.geometry import Image, Points, Pyramid, Similarity, to_complex, to_xy
from inc_animal_pose.footage.layout import Layout
from inc_animal_pose.footage.locator_maps import Proposal, decode_maps
from mmfauna_data.boxes import box_around, box_iou

#: A network, from (B, C, H, W) images to its outputs.
Network = Callable[[NDArray[np.uint8]], Sequence[Any]]

#: The pose network looks at proposals with this much heat.
LEAST_HEAT = 0.2
#: By default, an animal is kept if its `score` is this high.
THRESHOLD = 0.3
#: A crop is also tried backwards unless its fit and its head's certainty are this high.
SURE, SURE_OF_HEAD = 0.65, 0.4
#: It is tried crosswise too if its fit is still this far below the locator's heat.
POOR_FIT = 0.5
#: Two poses are of one animal if their centres or most points are this near, in animal lengths.
SAME_ANIMAL = 0.18
#: A crop is cut again if its pose lies further off the template than this, in lengths and radians.
MOST_SHIFT, MOST_TURN = 0.08, 0.3


@dataclass(frozen=True, eq=False)
class FoundPose:
    """One animal, in the frame's pixels.

    Attributes:
        points: (K,) as complex numbers.
        scores: (K,) from 0 to 1, that each point can be seen and is well placed.
        fit: From 0 to 1, how well an animal lay in its crop.
        likeness: (I,) the log-probability of each of the layout's individuals.
        appearance: (D,) of length 1.
        proposal: What its crop was cut by.
    """

    points: Points
    scores: NDArray[np.float32]
    fit: float
    likeness: NDArray[np.float32]
    appearance: NDArray[np.float32]
    proposal: Proposal

    @property
    def score(self) -> float:
        """From 0 to 1, that this is an animal: the geometric mean of both networks' opinions."""
        return (self.fit * self.proposal.heat) ** 0.5

    def repeats(self, other: "FoundPose", length: float) -> bool:
        """Whether both are of one animal, even if one of them has it backwards."""
        reach = SAME_ANIMAL * length
        near = np.count_nonzero(abs(self.points - other.points) <= reach)
        return (
            2 * near > len(self.points)
            or abs(self.proposal.centre - other.proposal.centre) <= reach
        )

    @property
    def box(self) -> NDArray[np.float32]:
        """Around its points, less any stray ones that score far below the rest."""
        return box_around(to_xy(self.points[self.scores >= 0.1 * self.scores.max()]))


@dataclass(frozen=True)
class FootagePredictor:
    """Runs a species' two networks, as `LocatorGraph` and `PoseGraph` define them."""

    layout: Layout
    locator: Network | None
    pose_network: Network

    def find(self, image: Image, length: float, threshold: float = THRESHOLD) -> list[FoundPose]:
        """The animals in `image`, best first. They are about `length` pixels long."""
        pyramid = Pyramid(image)
        if self.locator is None:
            poses = [self._pose_frame(pyramid)]
        else:
            proposals = self._propose(pyramid, length, min(LEAST_HEAT, threshold))
            poses = [self._settle(pyramid, proposal, length) for proposal in proposals]
        kept: list[FoundPose] = []
        for pose in sorted(poses, key=lambda pose: -pose.score):
            if pose.score >= threshold and not any(pose.repeats(other, length) for other in kept):
                kept.append(pose)
        return kept

    def find_at_any_zoom(
        self, image: Image, threshold: float = THRESHOLD
    ) -> tuple[list[FoundPose], float]:
        """Try each length that the animals may have. Return the best result, and its length."""
        lengths = self.layout.animal_lengths((image.shape[1], image.shape[0]))
        if self.locator is None:
            lengths = lengths[:1]
        results = [(self.find(image, length, threshold), length) for length in lengths]
        return max(results, key=lambda result: sum((p.score * p.fit) ** 2 for p in result[0]))

    def in_boxes(self, image: Image, boxes: NDArray[np.floating]) -> list[FoundPose]:
        """A pose for each of (N, 4) boxes: an animal found there, or else the best guess."""
        if self.locator is None:
            return [self._pose_frame(Pyramid(image))] * len(boxes)
        found, length = self.find_at_any_zoom(image)
        overlaps = box_iou(boxes, [pose.box for pose in found])
        chosen: dict[int, FoundPose] = {}
        while overlaps.max(initial=0) > 0.2:
            row, column = np.unravel_index(overlaps.argmax(), overlaps.shape)
            chosen[int(row)] = found[column]
            overlaps[row], overlaps[:, column] = 0, 0
        pyramid = Pyramid(image)

        def guess(box: NDArray[np.floating]) -> FoundPose:
            centre = complex(*(box[:2] + box[2:]) / 2)
            tries = [
                self._settle(pyramid, Proposal(centre, 1j ** (i / 2)), length) for i in range(4)
            ]
            return max(tries, key=_fit)

        return [chosen.get(row) or guess(box) for row, box in enumerate(boxes)]

    def _propose(self, pyramid: Pyramid, length: float, least_heat: float) -> list[Proposal]:
        assert self.locator is not None
        transform, size = self.layout.frame_to_locator(pyramid.size, length)
        (maps,) = self.locator(_as_batch(pyramid.warp(transform, size, self.layout.background)))
        proposals = decode_maps(maps[0], least_heat)
        return [replace(p, centre=complex(transform.undo(p.centre))) for p in proposals]

    def _settle(self, pyramid: Pyramid, proposal: Proposal, length: float) -> FoundPose:
        """The pose at a proposal. A doubtful one is tried turned, and a crooked one again."""

        def turned(turn: complex) -> FoundPose:
            other = replace(proposal, heading=turn * proposal.heading)
            return self._pose_animal(pyramid, other, length)

        pose = self._pose_animal(pyramid, proposal, length)
        if pose.fit < SURE or proposal.head_certainty < SURE_OF_HEAD:
            pose = max(pose, turned(-1), key=_fit)
        if pose.fit < POOR_FIT * proposal.heat:
            pose = max(pose, turned(1j), turned(-1j), key=_fit)
        centre, heading = map(complex, self.layout.place(pose.points, length, pose.scores))
        shift = abs(centre - pose.proposal.centre) / length
        if shift < MOST_SHIFT and abs(heading - pose.proposal.heading) < MOST_TURN:
            return pose
        again = self._pose_animal(
            pyramid, replace(proposal, centre=centre, heading=heading), length
        )
        return max(again, pose, key=_fit)

    def _pose_animal(self, pyramid: Pyramid, proposal: Proposal, length: float) -> FoundPose:
        transform = self.layout.animal_to_crop(proposal.centre, proposal.heading, length)
        return self._pose(pyramid, transform, proposal)

    def _pose_frame(self, pyramid: Pyramid) -> FoundPose:
        return self._pose(pyramid, self.layout.frame_to_crop(pyramid.size), Proposal(0, 1))

    def _pose(self, pyramid: Pyramid, transform: Similarity, proposal: Proposal) -> FoundPose:
        crop = pyramid.warp(transform, self.layout.crop_size, self.layout.background)
        points, scores, fit, likeness, look = (x[0] for x in self.pose_network(_as_batch(crop)))
        in_frame = transform.undo(to_complex(points))
        return FoundPose(in_frame, scores, float(fit), likeness, look, proposal)


def _fit(pose: FoundPose) -> float:
    return pose.fit


def _as_batch(image: Image) -> NDArray[np.uint8]:
    """(1, C, H, W)."""
    return np.ascontiguousarray(np.atleast_3d(image).transpose(2, 0, 1)[None])
