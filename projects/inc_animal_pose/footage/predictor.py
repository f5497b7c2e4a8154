"""Finding and posing the animals of frames with a footage network.

A frame's poses depend on its own pixels alone. So identical frames give identical poses, a
mistake never outlasts its frame, and the score on still pictures is the score on video. Several
frames go through each stage together only because that is faster.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from inc_animal_pose.footage.found import FoundPose, Wanted
from inc_animal_pose.footage.geometry import Image, ImagePyramid, Similarity, to_complex
from inc_animal_pose.footage.inference import Inference
from inc_animal_pose.footage.layout import Layout
from inc_animal_pose.footage.locator_maps import Proposal, decode_maps
from mmfauna_data.boxes import box_iou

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

#: A frame, and a place in it to cut a crop from.
_Cut = tuple[ImagePyramid, Proposal]


@dataclass
class _FrameSearch:
    """A frame, the proposals that are still to be tried, hottest first, and the best poses yet."""

    pyramid: ImagePyramid
    proposals: list[Proposal]
    chosen: list[FoundPose] = field(default_factory=list)

    def next_proposals(self, wanted: Wanted) -> list[Proposal]:
        """Take one for each animal that is still missing, or else one, if they stand a chance."""
        count = max((wanted.limit or wanted.usual) - len(self.chosen), 1)
        taken, self.proposals = self.proposals[:count], self.proposals[count:]
        return [proposal for proposal in taken if wanted.might_choose(proposal, self.chosen)]


@dataclass(frozen=True)
class FootagePredictor:
    """Runs a species' two networks, as `LocatorGraph` and `PoseGraph` define them."""

    layout: Layout
    locator: Inference | None
    pose_network: Inference

    def find(self, images: Iterable[Image], length: float, wanted: Wanted) -> list[list[FoundPose]]:
        """The animals in each of `images`, best first. They are about `length` pixels long.

        The images all have one size.
        """
        if self.locator is None:
            return [wanted.choose([pose], length) for pose in self._pose_frames(images)]
        searches = self._propose(images, length, min(LEAST_HEAT, wanted.threshold))
        while turns := [(s, proposal) for s in searches for proposal in s.next_proposals(wanted)]:
            poses = self._settle([(search.pyramid, proposal) for search, proposal in turns], length)
            for (search, _), pose in zip(turns, poses, strict=True):
                search.chosen.append(pose)
            for search in searches:
                search.chosen = wanted.choose(search.chosen, length)
        return [search.chosen for search in searches]

    def find_at_any_zoom(self, image: Image, wanted: Wanted) -> tuple[list[FoundPose], float]:
        """Try each length that the animals may have. Return the best result, and its length."""
        lengths = self.layout.animal_lengths((image.shape[1], image.shape[0]))
        results = [(self.find([image], length, wanted)[0], length) for length in lengths]
        # At too close a zoom, specks pass for many animals, so only the usual number counts.
        qualities = [
            sum((p.score * p.fit) ** 2 for p in found[: wanted.usual]) for found, _ in results
        ]
        return results[int(np.argmax(qualities))]

    def in_boxes(self, image: Image, boxes: NDArray[np.floating]) -> list[FoundPose]:
        """A pose for each of (N, 4) boxes: an animal found there, or else the best guess."""
        if self.locator is None:
            return self._pose_frames([image]) * len(boxes)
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
            cuts = [(pyramid, Proposal(centre, 1j ** (i / 2))) for i in range(4)]
            return max(self._settle(cuts, length), key=_fit)

        return [chosen.get(row) or guess(box) for row, box in enumerate(boxes)]

    def _propose(
        self, images: Iterable[Image], length: float, least_heat: float
    ) -> list[_FrameSearch]:
        assert self.locator is not None
        pyramids, shrunken = [], []
        for pyramid in map(ImagePyramid, images):
            transform, size = self.layout.frame_to_locator(pyramid.size, length)
            pyramids.append(pyramid)
            shrunken.append(pyramid.warp(transform, size, self.layout.background))
        return [
            _FrameSearch(pyramid, decode_maps(maps, least_heat, transform))
            for pyramid, (maps,) in zip(pyramids, self.locator(shrunken), strict=True)
        ]

    def _settle(self, cuts: Sequence[_Cut], length: float) -> list[FoundPose]:
        """The pose at each proposal. A doubtful one is tried turned, and a crooked one again."""
        poses = self._pose_animals(cuts, length)

        def retry(proposals: Mapping[int, Proposal]) -> None:
            """Cut the numbered poses' crops anew, and keep whichever fits better."""
            again = self._pose_animals([(cuts[i][0], new) for i, new in proposals.items()], length)
            for index, pose in zip(proposals, again, strict=True):
                poses[index] = max(poses[index], pose, key=_fit)

        retry({i: cuts[i][1].turned(-1) for i, pose in enumerate(poses) if pose.fit < SURE})
        poor = [i for i, pose in enumerate(poses) if pose.fit < POOR_FIT * pose.proposal.heat]
        for turn in (1j, -1j):
            retry({i: cuts[i][1].turned(turn) for i in poor})
        retry(self._straightened(poses, length))
        return poses

    def _straightened(self, poses: Sequence[FoundPose], length: float) -> dict[int, Proposal]:
        """Where the poses that lie crooked in their crops should be cut, by their numbers."""
        points, scores = np.array([p.points for p in poses]), np.array([p.scores for p in poses])
        centres, headings = (z.tolist() for z in self.layout.place(points, length, scores))
        proposals = {}
        for index, (pose, centre, heading) in enumerate(zip(poses, centres, headings, strict=True)):
            cut = pose.proposal
            is_shifted = abs(centre - cut.centre) >= MOST_SHIFT * length
            is_turned = abs(heading - cut.heading) >= MOST_TURN
            if (is_shifted or is_turned) and (pose.score >= _HOPELESS or cut.heat >= _HOT):
                proposals[index] = replace(cut, centre=centre, heading=heading)
        return proposals

    def _pose_animals(self, cuts: Sequence[_Cut], length: float) -> list[FoundPose]:
        to_crop = self.layout.animal_to_crop
        return self._pose((frame, to_crop(p.centre, p.heading, length), p) for frame, p in cuts)

    def _pose_frames(self, images: Iterable[Image]) -> list[FoundPose]:
        to_crop, anywhere = self.layout.frame_to_crop, Proposal(0, 1)
        return self._pose((f, to_crop(f.size), anywhere) for f in map(ImagePyramid, images))

    def _pose(self, views: Iterable[tuple[ImagePyramid, Similarity, Proposal]]) -> list[FoundPose]:
        crops, origins = [], []
        for pyramid, transform, proposal in views:
            crops.append(pyramid.warp(transform, self.layout.crop_size, self.layout.background))
            origins.append((transform, proposal))
        poses = []
        for (transform, proposal), outputs in zip(origins, self.pose_network(crops), strict=True):
            points, scores, fit, likeness, appearance = outputs
            in_frame = transform.undo(to_complex(points))
            poses.append(FoundPose(in_frame, scores, float(fit), likeness, appearance, proposal))
        return poses


def _fit(pose: FoundPose) -> float:
    return pose.fit
