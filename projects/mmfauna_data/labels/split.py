"""Split labels so that no picture, and no moment of a video, is on both sides."""

import re
from collections import defaultdict
from collections.abc import Sequence
from hashlib import sha256
from itertools import accumulate, pairwise

from mmfauna_data.fingerprint import group_matches
from mmfauna_data.labels.model import Labels
from mmfauna_data.pictures import Picture, VideoFrame, scan_pictures

#: How DeepLabCut and other tools name the frames that they extract: img0123, day1_frame_000123.
_EXTRACTED = re.compile(r"(.*(?:img|frame[-_]?))(\d+)")
#: Frames this far apart are no longer neighbours, so a wider gap is no better a place to cut.
_FAR = 100
#: A stretch may be this much longer or shorter than its share, to end in a gap.
_SLACK = 0.5

#: Of this many pictures one is held out, however small the fraction.
_ENOUGH = 10

_Group = list[Picture]


def group_duplicates(pictures: Sequence[Picture]) -> list[_Group]:
    """Partition pictures into groups that are the same: copies, also re-encoded ones."""
    scan_pictures(pictures)
    groups = group_matches([picture.fingerprint for picture in pictures])
    return [[pictures[position] for position in group] for group in groups]


def place_in_video(picture: Picture) -> tuple[str, int] | None:
    """A name for the video that a picture is a frame of, and its number. None for a photograph."""
    if isinstance(picture, VideoFrame):
        return f"{picture.path}/{picture.dataset or ''}", picture.frame
    if extracted := _EXTRACTED.fullmatch(picture.path.stem):
        return str(picture.path.with_name(extracted[1])), int(extracted[2])
    return None


def split_labels(labels: Labels, fraction: float, seed: int) -> tuple[Labels, Labels]:
    """Hold out about `fraction` of each species' pictures. Return (train, held out).

    Each photograph draws a lot from its name and the seed, and the lowest lots are held out. Of a
    video, one stretch of time is held out. A species' split depends on its own pictures only, and
    not on their order. Duplicates stay together, and a picture with several species is on the
    same side for all of them.
    """
    held_out: set[tuple[str, Picture]] = set()
    for species in labels.species:
        own = labels.of_species([species])
        shared_frames = [[picture] for picture in own.shared if place_in_video(picture)]
        shared_held_out = {
            p for p in own.shared if not place_in_video(p) and _lot(p, seed) < fraction
        }
        shared_held_out.update(_stretches(shared_frames, fraction, seed))

        chosen: list[Picture] = []
        photographs, frames = [], []
        for group in group_duplicates(sorted(own.pictures, key=lambda picture: picture.name)):
            if shared := [picture for picture in group if picture in own.shared]:
                chosen += group if shared[0] in shared_held_out else []
            elif place_in_video(group[0]):
                frames.append(group)
            else:
                photographs.append(group)
        chosen += _stretches(frames, fraction, seed)
        wanted = _share(len(own.pictures), fraction)
        for group in sorted(photographs, key=lambda group: _lot(group[0], seed)):
            chosen += group if len(chosen) + len(group) <= wanted else []
        held_out.update((species, picture) for picture in chosen)
    return (
        labels.keeping(a for a in labels.animals if (a.species, a.picture) not in held_out),
        labels.keeping(a for a in labels.animals if (a.species, a.picture) in held_out),
    )


def _share(count: int, fraction: float) -> int:
    """How many of `count` pictures to hold out. One at least is left to train on."""
    least = 1 if fraction > 0 and count >= _ENOUGH else 0
    return min(max(round(fraction * count), least), count - 1)


def _stretches(groups: list[_Group], fraction: float, seed: int) -> list[Picture]:
    """The frames to hold out: a stretch of each video. What one falls short, the next makes up."""
    videos: dict[str, list[tuple[int, _Group]]] = defaultdict(list)
    for group in sorted(groups, key=lambda group: group[0].name):
        if place := place_in_video(group[0]):
            videos[place[0]].append((place[1], group))
    chosen: list[Picture] = []
    seen = 0
    for frames in sorted(videos.values(), key=lambda frames: _lot(frames[0][1][0], seed)):
        frames.sort(key=lambda frame: frame[0])
        seen += sum(len(group) for _, group in frames)
        share = _share(seen, fraction) - len(chosen)
        chosen += _stretch(frames, share, seed) if share > 0 else []
    return chosen


def _stretch(frames: list[tuple[int, _Group]], share: int, seed: int) -> list[Picture]:
    """About `share` pictures in a row, from one video's (number, duplicates) in order of time.

    The best stretch has the widest gaps at its ends, and then the length nearest to its share.
    """
    numbers = [number for number, _ in frames]
    inner_gaps = [min(after - before, _FAR) for before, after in pairwise(numbers)]
    # A gap is worth a longer or shorter stretch only if it is twice as wide as another.
    gaps = [gap.bit_length() for gap in (_FAR, *inner_gaps, _FAR)]
    counts = [0, *accumulate(len(group) for _, group in frames)]
    longest = int(share * (1 + _SLACK))
    candidates = []
    for start, (_, group) in enumerate(frames):
        lot = _lot(group[0], seed)
        ranked = []
        for stop in range(start + 1, min(start + longest, len(frames)) + 1):
            length = counts[stop] - counts[start]
            if length <= longest and (length < counts[-1] or length <= share):
                too_short = max(share * (1 - _SLACK) - length, 0)
                rank = (too_short, -min(gaps[start], gaps[stop]), abs(length - share), lot)
                ranked.append((rank, start, stop))
        candidates += sorted(ranked)[:1]
    if not candidates:
        return []
    _, start, stop = min(candidates)
    return [picture for _, group in frames[start:stop] for picture in group]


def _lot(picture: Picture, seed: int) -> float:
    """A number in [0, 1) that is fixed by the picture's name and the seed."""
    digest = sha256(f"{seed} {picture.name}".encode(errors="replace")).digest()
    return int.from_bytes(digest[:6]) / 2**48
