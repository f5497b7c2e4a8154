"""Which frames were trained on and which are held out, so that later steps keep the two apart."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

from inc_animal_pose.datasets.crop import Crop
from inc_animal_pose.storage.learned import Learned
from mmfauna_data.fingerprint import Fingerprint
from mmfauna_data.labels.split import place_in_video
from mmfauna_data.pictures import Picture, VideoFrame

#: Frames that are at most this far apart show much the same, so one can't test the other.
NEAR = 10


def is_near_trained(learned: Learned, picture: Picture) -> bool:
    """Whether an earlier step trained on this frame, or on one near it."""
    if not (moment := _moment(picture)):
        return False
    video, number = moment
    return any(abs(number - other) <= NEAR for other in learned.trained_frames.get(video, ()))


def held_out_near(learned: Learned, pictures: Iterable[Picture]) -> dict[Crop, str]:
    """The held-out animals near any of `pictures` that is new, each with a name for its frame."""
    crops = defaultdict(list)
    for crop in learned.held_out:
        crops[_digest(crop)].append(crop)
    found = {}
    for picture in pictures:
        video, number = _moment(picture) or ("", 0)
        if number in learned.trained_frames.get(video, ()):
            continue
        for digest, held in learned.held_out_frames.get(video, {}).items():
            for crop in crops[digest] if abs(number - held) <= NEAR else ():
                # Photographs from two sources may have the same numbered names.
                if picture.fingerprint.resembles(Fingerprint.from_text(crop.picture)):
                    found[crop] = f"frame {held} of {video}"
    return found


def with_frames(
    learned: Learned, training: Iterable[Picture], held_out: Mapping[Crop, Picture]
) -> Learned:
    """Note the frames of `training`, and those of the `held_out` animals whose picture is given."""
    trained = defaultdict(set, {video: set(own) for video, own in learned.trained_frames.items()})
    for video, number in filter(None, map(_moment, training)):
        trained[video].add(number)

    earlier = learned.held_out_frames.items()
    moments = {digest: (video, own[digest]) for video, own in earlier for digest in own}
    held: dict[str, dict[str, int]] = defaultdict(dict)
    for crop in learned.held_out:
        given = _moment(held_out[crop]) if crop in held_out else None
        if moment := given or moments.get(_digest(crop)):
            held[moment[0]][_digest(crop)] = moment[1]
    trained_frames = {video: sorted(numbers) for video, numbers in trained.items()}
    return replace(learned, trained_frames=trained_frames, held_out_frames=dict(held))


def _moment(picture: Picture) -> tuple[str, int] | None:
    """A frame's video and number. The video's name is the same wherever the files lie.

    Frame 7 of ``day1.mp4`` is of "day1", and so are ``day1/img007.png`` and ``day1_frame_7.png``.
    """
    if not (place := place_in_video(picture)):
        return None
    if isinstance(picture, VideoFrame):
        return "/".join(filter(None, (picture.path.stem, picture.dataset))), picture.frame
    prefix = re.sub(r"[-_]?(img|frame[-_]?)\d+$", "", picture.path.stem)
    return prefix or picture.path.absolute().parent.name, place[1]


def _digest(crop: Crop) -> str:
    return hashlib.sha256(crop.picture.encode()).hexdigest()[:16]
