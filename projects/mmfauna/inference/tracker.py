"""Identities for live video, given a frame at a time. A recording has `assign_identities`."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import lap
import numpy as np

from mmfauna.inference.linker import Linker, Track
from mmfauna.results import Pose

#: How many frames an animal may go unseen and still be known again by its motion.
PATIENCE = 60
#: No single frame counts against a name by more than this, however sure the network is.
MIN_LIKENESS = -4.0
#: The share of the evidence for a name that is kept from one frame to the next.
_NAME_MEMORY = 0.95


@dataclass(eq=False)
class _Identity:
    number: int
    species: str
    track: Track
    likeness: dict[str, float] = field(default_factory=dict)


class Tracker:
    """Numbers the animals of one video from 1, by their motion and appearance.

    An animal that is lost comes back as a new one. Where there are at most `animals` of a species,
    it takes the identity of the absent one that was last seen nearest, and any more are left out.
    """

    def __init__(self, animals: int | None = None) -> None:
        self._limit = animals
        self._linkers: dict[str, Linker] = defaultdict(lambda: Linker(PATIENCE))
        self._identities: dict[Track, _Identity] = {}
        self._frame = self._issued = 0

    def follow(self, poses: Sequence[Pose]) -> list[Pose]:
        """Give identities to the poses of the next frame, in their order. Call it on each frame."""
        self._frame += 1
        followed = {}
        for species, own in by_species(poses).items():
            links = self._linkers[species].link(own, self._frame)
            self._admit(species, [link.track for link in links.values()])
            known = {
                pose: (self._identities[link.track], link.margin)
                for pose, link in links.items()
                if link.track in self._identities
            }
            names = _names({identity: pose for pose, (identity, _) in known.items()})
            for pose, (identity, margin) in known.items():
                followed[pose] = replace(
                    pose,
                    identity=identity.number,
                    individual=names.get(identity),
                    identity_score=link_probability(margin),
                )
        return [followed[pose] for pose in poses if pose in followed]

    def _admit(self, species: str, tracks: list[Track]) -> None:
        """Find identities for the tracks that have none."""
        for track in (track for track in tracks if track not in self._identities):
            own = [known for known in self._identities.values() if known.species == species]
            absent = [known for known in own if known.track.motion.frame < self._frame]
            if self._limit is None or len(own) < self._limit:
                self._issued += 1
                self._identities[track] = _Identity(self._issued, species, track)
            elif absent:
                distances = [abs(a.track.motion.centre - track.motion.centre) for a in absent]
                nearest = absent[np.argmin(distances)]
                self._identities[track] = self._identities.pop(nearest.track)
                nearest.track = track
            if self._limit is None:
                for gone in absent:
                    if self._frame - gone.track.motion.frame > PATIENCE:
                        del self._identities[gone.track]


def by_species(poses: Sequence[Pose]) -> dict[str, list[Pose]]:
    """The poses of each species, in their order."""
    groups: dict[str, list[Pose]] = {}
    for pose in poses:
        groups.setdefault(pose.species, []).append(pose)
    return groups


def link_probability(margin: float) -> float:
    """The chance that a choice is right, when the next best costs `margin` more."""
    return 0.5 + 0.5 * math.tanh(margin / 2)


def _names(present: dict[_Identity, Pose]) -> dict[_Identity, str]:
    """A different name for each identity, by the likeness of its latest poses."""
    for identity, pose in present.items():
        for name, likeness in (pose.likeness or {}).items():
            before = identity.likeness.get(name, 0.0)
            identity.likeness[name] = _NAME_MEMORY * before + max(likeness, MIN_LIKENESS)
    named = [identity for identity in present if identity.likeness]
    if not named:
        return {}
    names = list(named[0].likeness)
    costs = np.array([[-identity.likeness[name] for name in names] for identity in named])
    _, chosen, _ = lap.lapjv(costs, extend_cost=True)
    return {identity: names[c] for identity, c in zip(named, chosen, strict=True) if c >= 0}
