"""Joining tracklets into identities, by a beam search through time.

A hypothesis has a slot for each animal, which holds that animal's latest tracklet. Each tracklet
in turn goes into a slot that is free by then, or is left out as spurious. As many hypotheses are
kept, an ambiguous meeting is settled by what the animals look like after it.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mmfauna.inference.link_costs import APPEARANCE_MEMORY, NEW_TRACK_COST, motion_costs
from mmfauna.inference.linker import Track
from mmfauna.inference.tracker import PATIENCE
from mmfauna.inference.tracklets import Tracklet, TrackletCutter

_BEAM_WIDTH = 32
_EMPTY = -1
#: One of a fixed group that turns up anywhere costs a new track and up to this more, by distance.
_MAX_DETOUR_COST = 3.0
#: Beside named animals, each tracklet of one with no name costs this. Its slot would otherwise
#: be an easy way round any hard link.
_STRANGER_COST = 10.0


@dataclass(eq=False)
class Chain:
    """The tracklets of one identity, each with the margin by which it was joined on."""

    name: str | None
    tracklets: list[Tracklet]
    margins: list[float]


class _Step(NamedTuple):
    """What each kept hypothesis did with a tracklet. Each is (hypotheses,)."""

    parents: np.ndarray
    slots: np.ndarray
    was_empty: np.ndarray
    margins: np.ndarray


def join_tracklets(
    cutter: TrackletCutter,
    confidence: np.ndarray,
    names: Sequence[str | None] | None,
) -> list[Chain]:
    """Join tracklets into chains, so that no two in a chain share a frame.

    Args:
        cutter: Has the tracklets, and what it learned of their noise and looks.
        confidence: (tracklets,) how far each is believed to be an animal. 1 is usual.
        names: A name or None for each animal of a fixed group. None where animals come and go.
    """
    beam = _Beam(cutter, names)
    order = sorted(cutter.tracklets, key=lambda t: (t.first.frame, -t.margin, -t.length))
    steps = [beam.place(tracklet, confidence[tracklet.number]) for tracklet in order]

    choices, hypothesis = [], 0
    for step in reversed(steps):
        hypothesis, *choice = (column[hypothesis].item() for column in step)
        choices.append(choice)
    chains: list[Chain] = []
    in_slot: dict[int, Chain] = {}
    for tracklet, (slot, was_empty, margin) in zip(order, reversed(choices), strict=True):
        if slot == _EMPTY:
            continue
        if was_empty:
            in_slot[slot], margin = Chain(names[slot] if names else None, [], []), math.inf
            chains.append(in_slot[slot])
        in_slot[slot].tracklets.append(tracklet)
        in_slot[slot].margins.append(margin)
    return chains


class _Beam:
    """The hypotheses, best first. Arrays are (hypotheses, slots), and the looks have D more."""

    def __init__(self, cutter: TrackletCutter, names: Sequence[str | None] | None) -> None:
        tracklets = self._tracklets = cutter.tracklets
        self._linker, self._name_trust = cutter.linker, cutter.names.trust
        self._is_fixed = names is not None
        self._names = list(names or [None])
        looks = [tracklet.first_look for tracklet in tracklets if tracklet.first_look is not None]
        self._by_look = self._linker.appearance.is_useful and len(looks) == len(tracklets)
        depth = len(looks[0]) if self._by_look else 0
        # The entry after the last is the one that an empty slot reads.
        self._ends = np.array([tracklet.last.frame for tracklet in tracklets] + [-math.inf])
        self._openings: dict[Track, list[Tracklet]] = defaultdict(list)
        for tracklet in tracklets:
            if tracklet.first.frame < tracklet.track.start + PATIENCE:
                self._openings[tracklet.track].append(tracklet)
        self._totals = np.zeros(1)
        self._latest = np.full((1, len(self._names)), _EMPTY)
        self._looks = np.zeros((*self._latest.shape, depth), np.float32)
        self._look_counts = np.zeros(self._latest.shape, np.float32)

    def place(self, tracklet: Tracklet, confidence: float) -> _Step:
        """Try the tracklet in every slot of every hypothesis, and keep the best outcomes."""
        if not self._is_fixed:
            self._make_room(tracklet.first.frame)
        costs = self._motion_costs(tracklet) + self._look_costs(tracklet)
        if any(self._names):
            costs += _STRANGER_COST * np.array([name is None for name in self._names])
        leaving_out = confidence * (NEW_TRACK_COST + _MAX_DETOUR_COST + tracklet.length)
        options = np.column_stack([costs, np.full(len(costs), leaving_out)])
        totals = (self._totals[:, None] + options).ravel()
        best = np.argsort(totals, kind="stable")[: 2 * _BEAM_WIDTH]
        best = best[np.isfinite(totals[best])]
        parents, slots = np.divmod(best, options.shape[1])
        slots[slots == costs.shape[1]] = _EMPTY

        latest = self._latest[parents]
        was_empty = latest[np.arange(len(best)), slots] == _EMPTY
        latest[slots != _EMPTY, slots[slots != _EMPTY]] = tracklet.number
        kept = self._distinct(latest)
        parents, slots = parents[kept], slots[kept]
        self._totals, self._latest = totals[best[kept]], latest[kept]
        if self._by_look:
            self._remember_look(tracklet, parents, slots)

        rows, rivals = np.arange(len(kept)), costs[parents]
        rivals[rows, slots] = np.inf
        margins = (rivals.min(axis=1) - options[parents, slots]).astype(np.float32)
        return _Step(parents.astype(np.int8), slots.astype(np.int16), was_empty[kept], margins)

    def _motion_costs(self, tracklet: Tracklet) -> np.ndarray:
        first = tracklet.first
        held, places = np.unique(self._latest, return_inverse=True)
        costs = np.where(held == _EMPTY, NEW_TRACK_COST, np.inf)
        is_over = (self._ends[held] < first.frame) & (held != _EMPTY)
        if ended := [self._tracklets[number].last for number in held[is_over].tolist()]:
            links = motion_costs(ended, [first], self._linker.noise)[:, 0]
            if self._is_fixed:
                bodies = np.array([abs(end.centre - first.centre) / end.size for end in ended])
                links = np.minimum(links, NEW_TRACK_COST + _MAX_DETOUR_COST * bodies / (bodies + 2))
            costs[is_over] = links
        costs = costs[places]
        # Empty slots with no name are all alike, so only the first is offered.
        blank = (self._latest == _EMPTY) & np.array([name is None for name in self._names])
        costs[blank & (blank.cumsum(axis=1) > 1)] = np.inf
        return costs

    def _look_costs(self, tracklet: Tracklet) -> np.ndarray:
        """Frames in a row err alike, so evidence grows only with the root of their number."""
        costs = np.zeros(self._latest.shape)
        if self._by_look and tracklet.first_look is not None:
            count = min(tracklet.length, APPEARANCE_MEMORY)
            per_pose = self._linker.appearance.costs(self._looks @ (tracklet.first_look / count))
            costs += per_pose * np.sqrt(np.minimum(self._look_counts, count)) / 2
        if any(self._names) and tracklet.likeness:
            own = self._name_costs([tracklet])
            if (empty := self._latest == _EMPTY).any():
                # An animal's first tracklet may be too short to name it, so its track's start does.
                own = np.where(empty, self._name_costs(self._openings[tracklet.track]), own)
            costs += own
        # In a fixed group, looks say which animal it is, and never that it is none.
        return costs - costs.max() if self._is_fixed else costs

    def _name_costs(self, tracklets: list[Tracklet]) -> np.ndarray:
        """(slots,) at most 0, for tracklets of one animal. A slot with no name is average."""
        sums = np.zeros(len(self._names))
        for likeness in (tracklet.likeness for tracklet in tracklets if tracklet.likeness):
            average = sum(likeness.values()) / len(likeness)
            sums += [likeness.get(name or "", average) for name in self._names]
        poses = sum(tracklet.length for tracklet in tracklets)
        return self._name_trust * (sums.min() - sums) / math.sqrt(poses)

    def _remember_look(self, tracklet: Tracklet, parents: np.ndarray, slots: np.ndarray) -> None:
        assert tracklet.first_look is not None
        self._looks, self._look_counts = self._looks[parents], self._look_counts[parents]
        filled = np.flatnonzero(slots != _EMPTY), slots[slots != _EMPTY]
        before = self._look_counts[filled]
        after = before + min(tracklet.length, APPEARANCE_MEMORY)
        total = self._looks[filled] * before[:, None] + tracklet.first_look
        self._looks[filled] = total / after[:, None]
        self._look_counts[filled] = np.minimum(after, 2 * APPEARANCE_MEMORY)

    def _distinct(self, latest: np.ndarray) -> np.ndarray:
        """The first of each set of hypotheses that have the same future."""
        if not (self._is_fixed and (self._by_look or any(self._names))):
            latest = np.sort(latest, axis=1)
        firsts: dict[bytes, int] = {}
        for index, row in enumerate(latest):
            firsts.setdefault(row.tobytes(), index)
        return np.array(list(firsts.values())[:_BEAM_WIDTH])

    def _make_room(self, frame: int) -> None:
        """Empty the slots of animals that have gone, and see that there is one for a newcomer."""
        gone = self._ends[self._latest] < frame - PATIENCE
        self._latest[gone] = _EMPTY
        if self._by_look:
            self._look_counts[gone] = 0
        if not gone.any(axis=1).all():
            self._names.append(None)
            self._latest = np.pad(self._latest, ((0, 0), (0, 1)), constant_values=_EMPTY)
            self._looks = np.pad(self._looks, ((0, 0), (0, 1), (0, 0)))
            self._look_counts = np.pad(self._look_counts, ((0, 0), (0, 1)))
