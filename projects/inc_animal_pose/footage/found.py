"""An animal that was found in a frame, and which of those to keep."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from inc_animal_pose.footage.geometry import Points, to_xy
from inc_animal_pose.footage.locator_maps import Proposal
from mmfauna_data.boxes import box_around

#: By default, an animal is kept if its `score` is this high.
THRESHOLD = 0.3
#: One beyond the usual number needs this score, which a reflection seldom has.
_EXTRA_THRESHOLD = 0.6
#: Two poses are of one animal if their centres or most points are this near, in animal lengths.
SAME_ANIMAL = 0.18
#: So are two that face different ways, if most of one's points are this near any of the other's.
SAME_BODY = 0.13
#: One beyond the usual number must be further off, as a rearing animal may look like two.
_EXTRA_REACH = 0.45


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

    def repeats(self, other: "FoundPose", reach: float) -> bool:
        """Whether its centre, or most of its points, are within `reach` pixels of the other's."""
        if abs(self.proposal.centre - other.proposal.centre) <= reach:
            return True
        return _are_most(abs(self.points - other.points) <= reach)

    def lies_on(self, other: "FoundPose", reach: float) -> bool:
        """Whether most of its points are within `reach` pixels of any of the other's."""
        return _are_most(abs(self.points[:, None] - other.points).min(axis=1) <= reach)

    @property
    def box(self) -> NDArray[np.float32]:
        """Around its points, less any stray ones that score far below the rest."""
        return box_around(to_xy(self.points[self.scores >= 0.1 * self.scores.max()]))


@dataclass(frozen=True)
class Wanted:
    """Which animals to keep.

    Attributes:
        usual: How many a frame may hold without surprise.
        limit: The most that it can hold, if that is known.
    """

    usual: int
    limit: int | None = None
    threshold: float = THRESHOLD

    def choose(self, poses: Sequence[FoundPose], length: float) -> list[FoundPose]:
        """The distinct animals among `poses` that score well enough, best first."""
        kept: list[FoundPose] = []
        for pose in sorted(poses, key=lambda pose: -pose.score):
            is_extra = self.limit is None and len(kept) >= self.usual
            reach = length * (_EXTRA_REACH if is_extra else SAME_ANIMAL)
            near = [
                other
                for other in kept
                if abs(other.proposal.centre - pose.proposal.centre) < length
            ]
            is_new = not any(
                pose.repeats(other, reach) or pose.lies_on(other, SAME_BODY * length)
                for other in near
            )
            if is_new and pose.score >= self._least_score(len(kept)):
                kept.append(pose)
        return kept

    def might_choose(self, proposal: Proposal, chosen: Sequence[FoundPose]) -> bool:
        """Whether a perfect pose at `proposal` would join `chosen`, or displace one of them."""
        best = proposal.heat**0.5
        return best >= self._least_score(sum(pose.score >= best for pose in chosen))

    def _least_score(self, rank: int) -> float:
        if self.limit is not None:
            return self.threshold if rank < self.limit else np.inf
        return self.threshold if rank < self.usual else max(self.threshold, _EXTRA_THRESHOLD)


def _are_most(flags: NDArray[np.bool_]) -> bool:
    return 2 * int(np.count_nonzero(flags)) > len(flags)
