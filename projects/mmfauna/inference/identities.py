"""Identities for whole recordings: cut tracklets, count the animals, join and name them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmfauna.inference.joining import Chain, join_tracklets
from mmfauna.inference.linker import Track
from mmfauna.inference.tracker import by_species, link_probability
from mmfauna.inference.tracklets import Tracklet, TrackletCutter
from mmfauna.results import Pose, Prediction
from mmfauna_data.pictures import VideoFrame

#: In poses: a shorter tracklet may be a false detection, and a longer one is surely an animal.
_BRIEF, _LASTING = 4, 50
#: A group is fixed if all of it is in view on this share of the frames that show any animal.
_FIXED_SHARE = 0.3
#: On up to this share of the frames, a network may see an animal too many.
_SPURIOUS_SHARE = 0.15
#: In body lengths: an animal that turns up farther from where one was lost may be another.
_FAR = 4


class _Label(NamedTuple):
    """What the poses of a tracklet are given. Only its first pose has the `score` of the join."""

    identity: int
    individual: str | None
    first_frame: int
    score: float


def assign_identities(
    predictions: Iterable[Prediction], animals: int | None = None
) -> Iterator[Prediction]:
    """Yield the predictions with identities, from 1 in each video. Images pass unchanged.

    Spurious poses are left out, and `appearance` and `likeness` are used up.

    Args:
        predictions: Each video's frames in order. They are read twice, and none is kept.
        animals: The most animals of a species in a video. By default the video shows how many.
    """
    videos: dict[Path, dict[str, TrackletCutter]] = defaultdict(lambda: defaultdict(TrackletCutter))
    for prediction in predictions:
        if isinstance(picture := prediction.picture, VideoFrame):
            for species, poses in by_species(prediction.animals).items():
                videos[picture.path][species].add(poses, picture.frame)
    labels = {path: _labels(cutters, animals) for path, cutters in videos.items()}
    del videos

    for prediction in predictions:
        if isinstance(picture := prediction.picture, VideoFrame):
            poses = [
                _labelled(pose, label, picture.frame)
                for pose in prediction.animals
                if (label := next(labels[picture.path][pose.species]))
            ]
            prediction = Prediction(picture, sorted(poses, key=lambda pose: pose.identity or 0))
        yield prediction


def _labelled(pose: Pose, label: _Label, frame: int) -> Pose:
    return replace(
        pose,
        identity=label.identity,
        individual=label.individual,
        identity_score=label.score if frame == label.first_frame else 1.0,
        appearance=None,
        likeness=None,
    )


def _labels(
    cutters: dict[str, TrackletCutter], animals: int | None
) -> dict[str, Iterator[_Label | None]]:
    """For each species of a video, the label of each pose in turn. Named animals come first."""
    chains = [chain for cutter in cutters.values() for chain in _chains(cutter, animals)]
    chains.sort(key=lambda c: (c.name is None, c.name, c.tracklets[0].first.frame))
    labels = {
        tracklet: _Label(identity, chain.name, tracklet.first.frame, link_probability(margin))
        for identity, chain in enumerate(chains, 1)
        for tracklet, margin in zip(chain.tracklets, chain.margins, strict=True)
    }
    in_turn: dict[str, Iterator[_Label | None]] = {}
    for species, cutter in cutters.items():
        by_number = {tracklet.number: labels.get(tracklet) for tracklet in cutter.tracklets}
        in_turn[species] = map(by_number.get, cutter.numbers)
    return in_turn


def _chains(cutter: TrackletCutter, animals: int | None) -> list[Chain]:
    """Join one species' tracklets, as a fixed group if it is one."""
    tracklets = cutter.tracklets
    lengths = np.array([tracklet.length for tracklet in tracklets])
    scores = np.array([tracklet.score for tracklet in tracklets]) / lengths
    # Networks score on scales of their own, so a tracklet is judged against the usual pose.
    usual_score = _weighted_median(scores, lengths)
    confidence = np.interp((scores + 1e-6) / (usual_score + 1e-6), (0.4, 0.8), (0.1, 1))
    track_lengths = np.array([tracklet.track.length for tracklet in tracklets])
    brief = min(_BRIEF, _weighted_median(track_lengths, lengths))
    if brief < _BRIEF:
        confidence *= 2  # Frames are far apart in time, so a pose that jumps is no less believed.

    def chains_for(names: list[str | None] | None) -> list[Chain]:
        return join_tracklets(cutter, confidence, names)

    fullest = max(cutter.frames_with)
    if animals:
        return chains_for(_names(tracklets, min(animals, fullest), animals))

    believed = {tracklet.track for tracklet in tracklets if confidence[tracklet.number] > 0.5}
    counts = _head_counts([track for track in believed if track.length >= brief] or believed)
    usual = min(int(np.quantile(counts, 1 - _SPURIOUS_SHARE, method="higher")), fullest)
    # A visitor counts too, however small a part of a long recording it stays for.
    lasting = np.sort(_head_counts([track for track in believed if track.length >= _LASTING]))
    # Tracks span their gaps, so it must also have been seen beside all of the others.
    seen = np.sort(list(cutter.frames_with.elements()))
    count = max(usual, min(each[: -_LASTING // 2].max(initial=0) for each in (lasting, seen)))
    names = _names(tracklets, count, None)
    if all(names) or np.mean(counts >= usual - usual // 10) >= _FIXED_SHARE:
        chains = chains_for(names)
        if all(names) or count <= 2 or not _has_turnover(chains):
            return chains
    return [c for c in chains_for(None) if sum(t.length for t in c.tracklets) >= brief]


def _weighted_median(values: np.ndarray, weights: np.ndarray) -> float:
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))


def _head_counts(tracks: Collection[Track]) -> np.ndarray:
    """How many of the tracks span each frame, for the frames that any of them spans."""
    starts = np.array([track.start for track in tracks], int)
    stops = np.array([track.motion.frame + 1 for track in tracks], int)
    changes = -np.bincount(stops)
    np.add.at(changes, starts, 1)
    counts = changes.cumsum()
    return counts[counts > 0]


def _names(tracklets: Sequence[Tracklet], count: int, most: int | None) -> list[str | None]:
    """A name for each of `count` animals, or None where the names run out.

    The names are those that the most poses look like. Animals that take turns are never all in
    view at once, so there is also a place, up to `most`, for each that is plainly seen for long.
    """
    votes = Counter({name: 0 for tracklet in tracklets for name in tracklet.likeness})
    plain: Counter[str] = Counter()
    for tracklet in tracklets:
        if tracklet.likeness:
            name = max(tracklet.likeness, key=tracklet.likeness.__getitem__)
            votes[name] += tracklet.length
            if tracklet.length >= _LASTING and tracklet.likeness[name] / tracklet.length > -0.3:
                plain[name] += tracklet.length
    names: list[str | None] = [
        name
        for rank, (name, _) in enumerate(votes.most_common(most))
        if rank < count or plain[name] > 0.1 * votes.total() / count
    ]
    return names + [None] * (count - len(names))


def _has_turnover(chains: list[Chain]) -> bool:
    """Whether the count is steady only because newcomers replace the animals that leave."""
    returns = far = 0
    for chain in chains:
        lasting = [tracklet for tracklet in chain.tracklets if tracklet.length >= _BRIEF]
        for before, after in pairwise(lasting):
            is_far = abs(after.first.centre - before.last.centre) > _FAR * before.last.size
            far += is_far
            returns += is_far or after.first.frame - before.last.frame > 2 * _BRIEF
    return far >= max(len(chains) / 2, returns / 2)
