"""Identities that stay with the animals through a video."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from mmfauna.results import Pose

#: How many frames an animal may go unseen and still be known again by its motion.
_PATIENCE = 60


class Tracker:
    """Numbers the animals of one video from 1, with C-BIoU (Yang et al., WACV 2023).

    C-BIoU matches boxes after widening them, which suits animals that look alike and dart about.
    An animal that it loses comes back as a new one. Where there are at most `animals`, it takes
    the identity of the absent animal that was last seen nearest.
    """

    def __init__(self, animals: int | None = None) -> None:
        self._limit = animals
        self._track_of: dict[int, int] = {}
        self._last_seen: dict[int, np.ndarray] = {}

    def follow(self, animals: list[Pose]) -> list[Pose]:
        """Give identities to the animals of the next frame."""
        # The pose model's own guess is always at the one animal of its video.
        if self._limit == 1 or any(animal.box_score is None for animal in animals):
            return [replace(animal, identity=1) for animal in animals]
        tracks = self._tracks(animals)
        identities = self._within_limit(tracks, animals) if self._limit else tracks
        return [replace(a, identity=i) for a, i in zip(animals, identities, strict=True)]

    @cached_property
    def _tracker(self) -> Any:
        from trackers import CBIoUTracker

        return CBIoUTracker(lost_track_buffer=_PATIENCE, minimum_consecutive_frames=1)

    def _tracks(self, animals: list[Pose]) -> list[int]:
        from supervision import Detections

        boxes = np.array([animal.box for animal in animals], float).reshape(-1, 4)
        places = np.arange(len(boxes))
        # Only on its first frame does the tracker number new animals at once.
        self._tracker.frame_id = 0
        tracked = self._tracker.update(
            Detections(boxes, confidence=np.ones(len(boxes)), class_id=places)
        )
        return (tracked.tracker_id[np.argsort(tracked.class_id)] + 1).tolist() if animals else []

    def _within_limit(self, tracks: list[int], animals: list[Pose]) -> list[int]:
        from scipy.optimize import linear_sum_assignment

        known = {track: identity for identity, track in self._track_of.items()}
        identities = [known.get(track, 0) for track in tracks]
        new = [place for place, identity in enumerate(identities) if not identity]
        free = [i for i in range(1, (self._limit or 0) + 1) if i not in identities]
        costs = np.array([self._distance(animals[place], i) for place in new for i in free])
        matches = linear_sum_assignment(costs.reshape(len(new), len(free)))
        for row, column in zip(*matches, strict=True):
            identities[new[row]] = free[column]
        for identity, track, animal in zip(identities, tracks, animals, strict=True):
            self._track_of[identity], self._last_seen[identity] = track, animal.box
        return identities

    def _distance(self, animal: Pose, identity: int) -> float:
        """An identity that nobody has had counts as two body lengths away."""
        if identity not in self._last_seen:
            return 2 * float((animal.box[2:] - animal.box[:2]).max())
        return float(np.linalg.norm(animal.box - self._last_seen[identity]) / np.sqrt(2))
