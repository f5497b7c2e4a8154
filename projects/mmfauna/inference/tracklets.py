"""Cutting a video's tracks into tracklets: stretches that surely show one animal."""

from array import array
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from mmfauna.inference.link_costs import APPEARANCE_MEMORY, Motion, NameTrust
from mmfauna.inference.linker import SURE_MARGIN, Link, Linker, Track
from mmfauna.inference.tracker import MIN_LIKENESS
from mmfauna.results import Pose

#: Longer gaps are left for the joining of tracklets, which knows what comes after them.
_PATIENCE = 10
#: In body lengths: animals whose centres are nearer than this are in contact.
_CONTACT = 0.7
#: A track has changed its name once other names lead its own by this many poses.
_NAME_CHANGE = 10


@dataclass(eq=False, slots=True)
class Tracklet:
    """A stretch of one animal's track.

    Attributes:
        number: Its place among the tracklets, which are in the order of their first frames.
        track: The one that it was cut from.
        margin: That of the link that it was cut at.
        length: The number of its poses.
        score: The sum of their scores.
        first_look: (D,) the sum of the appearances of its first poses.
        likeness: For each name, the sum of its poses' log-probabilities.
    """

    number: int
    track: Track
    first: Motion
    last: Motion
    margin: float
    length: int = 0
    score: float = 0.0
    first_look: np.ndarray | None = None
    likeness: dict[str, float] = field(default_factory=dict)

    def add(self, pose: Pose, motion: Motion) -> None:
        self.last = motion
        self.length += 1
        self.score += pose.score
        if pose.appearance is not None and self.length <= APPEARANCE_MEMORY:
            before = 0 if self.first_look is None else self.first_look
            self.first_look = before + pose.appearance.astype(np.float32)
        for name, likeness in (pose.likeness or {}).items():
            self.likeness[name] = self.likeness.get(name, 0.0) + max(likeness, MIN_LIKENESS)


class TrackletCutter:
    """Takes the poses of one species in one video, frame by frame, and keeps none of them.

    Attributes:
        numbers: Each pose's tracklet, in the order that the poses came. A double has -1.
        frames_with: For each number of poses, how many frames have it.
    """

    def __init__(self) -> None:
        self.linker = Linker(_PATIENCE)
        self.names = NameTrust()
        self.tracklets: list[Tracklet] = []
        self.numbers = array("i")
        self.frames_with: Counter[int] = Counter()
        self._latest_start = 0
        self._open: dict[Track, Tracklet] = {}
        self._present: set[Track] = set()
        self._called: dict[Track, tuple[str, int]] = {}

    def add(self, poses: Sequence[Pose], frame: int) -> None:
        links = self.linker.link(poses, frame)
        present = {link.track for link in links.values()}
        # A track can slide on to a neighbour that is hidden. Only looks can put that right.
        has_looks = poses[0].likeness or self.linker.appearance.is_useful
        changed = present ^ self._present if has_looks else ()
        is_renamed = self._follow_names(links)
        for pose, (track, margin) in links.items():
            if (
                margin < SURE_MARGIN
                or is_renamed
                # What turned up while this animal was unseen may have been this animal.
                or self._open[track].last.frame < self._latest_start
                or any(_in_contact(track, other) for other in changed)
            ):
                number, motion = len(self.tracklets), track.motion
                self._open[track] = Tracklet(number, track, motion, motion, margin)
                self.tracklets.append(self._open[track])
            self._open[track].add(pose, track.motion)
        self.numbers.extend(self._open[links[p].track].number if p in links else -1 for p in poses)
        self._present = present
        self.frames_with[len(present)] += 1
        self._latest_start = max(self._latest_start, *(track.start for track in present))
        if len(self._open) > 2 * len(present):
            self._open = {
                track: tracklet
                for track, tracklet in self._open.items()
                if frame - track.motion.frame <= _PATIENCE
            }
            self._called = {t: name for t, name in self._called.items() if t in self._open}

    def _follow_names(self, links: dict[Pose, Link]) -> bool:
        """Whether a track has come to look like another individual, as after an unnoticed swap."""
        likeliest = {
            link.track: max(pose.likeness, key=pose.likeness.__getitem__)
            for pose, link in links.items()
            if pose.likeness
        }
        if not likeliest:
            return False
        self.names.learn(list(likeliest.values()))
        is_renamed = False
        for track, name in likeliest.items():
            own, against = self._called.get(track, (name, 0))
            against = max(against - 1, 0) if name == own else against + 1
            if against == _NAME_CHANGE:
                own, against = name, 0
                is_renamed |= track.length > 2 * _NAME_CHANGE
            self._called[track] = own, against
        return is_renamed


def _in_contact(track: Track, other: Track) -> bool:
    distance = abs(track.motion.centre - other.motion.centre)
    return other is not track and distance < _CONTACT * track.motion.size
