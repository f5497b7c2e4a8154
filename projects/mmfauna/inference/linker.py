"""Linking the poses of one species from each frame to the next."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import lap
import numpy as np

from mmfauna.inference.link_costs import (
    APPEARANCE_MEMORY,
    MIN_NOISE,
    NEW_TRACK_COST,
    AppearanceModel,
    Motion,
    motion_costs,
    motion_of,
)
from mmfauna.results import Pose

#: A link with a smaller margin may be a swap.
SURE_MARGIN = 6.0
#: Appearance is learned on every this many frames, from tracks of at least this many poses.
_LEARN_EVERY, _LEARN_FROM = 4, 8
#: In body lengths: poses whose keypoints are nearer than this on average are of one animal.
_DOUBLE_DISTANCE = 0.1


@dataclass(eq=False, slots=True)
class Track:
    """An animal that is being followed from frame `start`, for `length` poses so far.

    Attributes:
        motion: The latest.
        appearance: (D,) the mean of its latest poses.
    """

    start: int
    motion: Motion
    appearance: np.ndarray | None
    length: int = 1

    def extend(self, seen: Motion, appearance: np.ndarray | None) -> None:
        before = self.motion
        velocity = (seen.centre - before.centre) / (seen.frame - before.frame)
        if before.velocity is not None:
            velocity = 0.4 * velocity + 0.6 * before.velocity
        self.motion = Motion(*seen[:4], 0.2 * seen.size + 0.8 * before.size, velocity)
        self.length += 1
        if appearance is not None and self.appearance is not None:
            share = 1 / min(self.length, APPEARANCE_MEMORY)
            self.appearance += share * (appearance - self.appearance)


class Link(NamedTuple):
    """A pose's track. `margin` is how much more the next best choice costs: 0 for a new track."""

    track: Track
    margin: float


class Linker:
    """Matches each frame's poses to the tracks, at the least total cost.

    Attributes:
        patience: How many frames a track may go unseen.
        noise: The median distance of an animal from its expected place, in body lengths.
    """

    def __init__(self, patience: int) -> None:
        self.patience = patience
        self.noise = MIN_NOISE
        self.appearance = AppearanceModel()
        self._tracks: list[Track] = []

    def link(self, poses: Sequence[Pose], frame: int) -> dict[Pose, Link]:
        """A link for each pose but the doubles. Frames come in order, and may be left out."""
        self._tracks = [
            track
            for track in self._tracks
            if frame - track.motion.frame <= min(self.patience, 2 * track.length + 1)
        ]
        motions = without_doubles({pose: motion_of(pose, frame) for pose in poses})
        seen, looks = list(motions.values()), [pose.appearance for pose in motions]
        matches = self._match(seen, looks) if self._tracks and poses else {}
        links = {}
        for index, (pose, motion) in enumerate(motions.items()):
            if link := matches.get(index):
                self._learn_noise(link.track.motion, motion)
                link.track.extend(motion, pose.appearance)
            else:
                look = None if pose.appearance is None else pose.appearance.astype(np.float32)
                link = Link(Track(frame, motion, look), 0.0)
                self._tracks.append(link.track)
            links[pose] = link
        return links

    def _match(self, seen: list[Motion], looks: list[np.ndarray | None]) -> dict[int, Link]:
        tracks = self._tracks
        costs = motion_costs([track.motion for track in tracks], seen, self.noise)
        known = [track.appearance for track in tracks]
        learning = seen[0].frame % _LEARN_EVERY == 0 and len(tracks) > 1
        similarities = None
        if (learning or self.appearance.is_useful) and all(a is not None for a in known + looks):
            similarities = np.array(known, np.float64) @ np.array(looks, np.float64).T
            costs += self.appearance.costs(similarities)
        matches = best_matches(costs)
        if learning and similarities is not None:
            self._learn_appearance(similarities, matches)
        return {pose: Link(tracks[track], margin) for track, pose, margin in matches}

    def _learn_noise(self, before: Motion, now: Motion) -> None:
        """Step towards the median."""
        miss = abs(now.centre - before.centre - before.shift(now.frame)) / before.size
        self.noise = max(MIN_NOISE, self.noise * (1.02 if miss > self.noise else 0.98))

    def _learn_appearance(
        self, similarities: np.ndarray, matches: list[tuple[int, int, float]]
    ) -> None:
        sure = [
            (track, pose)
            for track, pose, margin in matches
            if margin >= SURE_MARGIN and self._tracks[track].length >= _LEARN_FROM
        ]
        if len(sure) > 1:
            tracks, poses = map(list, zip(*sure, strict=True))
            others = poses[1:] + poses[:1]
            self.appearance.learn(similarities[tracks, poses], similarities[tracks, others])


def without_doubles(motions: dict[Pose, Motion]) -> dict[Pose, Motion]:
    """Where two poses lie on one animal, keep the surer. Either could else leave as the other."""
    doubles = set()
    for (pose, a), (other, b) in combinations(motions.items(), 2):
        if abs(a.centre - b.centre) < 0.25 * a.size:
            weights = a.weights * b.weights
            distance = np.abs(a.points - b.points) @ weights / weights.sum()
            if distance < _DOUBLE_DISTANCE * a.size:
                doubles.add(other if other.score <= pose.score else pose)
    return {pose: motion for pose, motion in motions.items() if pose not in doubles}


def best_matches(costs: np.ndarray) -> list[tuple[int, int, float]]:
    """The row, column and margin of each match in the cheapest assignment.

    Nothing is matched at `NEW_TRACK_COST` or more. A match's margin is the least that the total
    rises by when its row trades columns with another row, or with none.
    """
    rows, columns = costs.shape
    if rows == columns == 1:
        return [(0, 0, 2 * (NEW_TRACK_COST - costs.item()))] * (costs.item() < NEW_TRACK_COST)
    side = max(rows, columns)
    if rows != columns:
        costs, unpadded = np.full((side, side), np.inf), costs
        costs[:rows, :columns] = unpadded
    _, chosen, _ = lap.lapjv(np.minimum(costs, NEW_TRACK_COST))
    costs = costs[:, chosen]
    capped = np.minimum(costs, NEW_TRACK_COST)
    own = capped.diagonal()
    # In a trade one of the two takes the other's column, and the other may go without.
    trades = (costs - own) + (capped - own).T
    trades = np.minimum(trades, trades.T)
    trades.flat[:: side + 1] = 2 * (NEW_TRACK_COST - own)
    found = zip(chosen.tolist(), own.tolist(), trades.min(axis=1).tolist(), strict=True)
    return [
        (row, column, margin)
        for row, (column, cost, margin) in enumerate(found)
        if cost < NEW_TRACK_COST
    ]
