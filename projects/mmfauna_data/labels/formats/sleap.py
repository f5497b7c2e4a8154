"""Read SLEAP's ``.slp`` files and packages, through sleap-io."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from mmfauna_data.errors import UserError
from mmfauna_data.labels.model import Animal, Labels
from mmfauna_data.labels.names import UNNAMED, category_species
from mmfauna_data.labels.parsing import coordinates, located
from mmfauna_data.labels.skeleton import Skeleton
from mmfauna_data.packages import SLEAP_IO_ERRORS
from mmfauna_data.paths import locate_files
from mmfauna_data.pictures import Picture, VideoFrame
from mmfauna_data.video import SUFFIXES, Video

#: Files with no index of their frames, in which a seek may miss.
_STREAMS = (".mpg", ".mpeg", ".mts", ".m2ts", ".ts", ".h264", ".h265", ".hevc")


def read_sleap(path: Path, images: Path | None) -> Labels:
    """Read the instances that a person placed, and the frames marked as having no animal."""
    import sleap_io  # slow to import

    try:
        # Videos stay closed: the file may name any path or address.
        project = sleap_io.load_slp(str(path.absolute()), open_videos=False)
    except SLEAP_IO_ERRORS as error:
        raise UserError(f"{path} is not a readable SLEAP file ({error}). Save it again.") from None
    frames = [
        frame for frame in project.labeled_frames if frame.user_instances or frame.is_negative
    ]
    used = {instance.skeleton for frame in frames for instance in frame.user_instances}
    posed, empty = [], 0
    with located(path):
        skeletons = {stored: _skeleton(stored) for stored in project.skeletons}
        several = len({skeletons[stored].keypoints for stored in used}) > 1
        pictures, notes = _fitted_to_videos(frames, _pictures(path, frames, images))
        for frame, picture in zip(frames, pictures, strict=True):
            for instance in frame.user_instances:
                species = category_species(instance.skeleton.name or "") if several else UNNAMED
                points = coordinates(instance.numpy(), picture.name)
                track = instance.track.name if instance.track else None
                if animal := Animal.from_points(picture, species, points, individual=track or None):
                    posed.append((animal, skeletons[instance.skeleton]))
                else:
                    empty += 1
    if predicted := sum(len(frame.predicted_instances) for frame in project.labeled_frames):
        notes.append(f"Predicted instances are not labels: {predicted} left out.")
    if empty:
        notes.append(f"Instances with no visible point: {empty} left out.")
    skeleton = next(iter(skeletons.values()), Skeleton(()))
    labels = Labels(path, skeleton, tuple(dict.fromkeys(pictures)), (), notes=tuple(notes))
    return labels.with_animals(posed)


def _skeleton(stored: Any) -> Skeleton:
    order = stored.node_names.index
    pairs = [sorted(pair, key=order) for pair in stored.symmetry_names]
    return Skeleton.from_names(
        stored.node_names, stored.edge_names, {"flip_pairs": pairs} if pairs else None
    )


def _pictures(path: Path, frames: list[Any], images: Path | None) -> list[Picture]:
    here = path.absolute().parent
    files = [_file_of(frame) for frame in frames]
    paths = locate_files(files, [images] if images else [here, here / "videos", here / "images"])
    paths[path.absolute().as_posix()] = path.absolute()  # A package holds its own frames.
    namesakes = defaultdict(set)
    for file in files:
        namesakes[PureWindowsPath(file).name].add(file)

    pictures = []
    for frame, file in zip(frames, files, strict=True):
        short = PureWindowsPath(file).name
        name = short if len(namesakes[short]) == 1 else file
        stored = frame.video.backend_metadata
        crop = tuple(map(int, stored.get("crop") or ())) or None
        is_image = isinstance(frame.video.filename, list)
        if is_image and not crop:  # SLEAP takes no notice of an orientation tag.
            pictures.append(Picture(paths[file], name, upright=False))
            continue
        dataset, number = stored.get("dataset") or None, 0 if is_image else int(frame.frame_idx)
        view = crop and "crop_{}_{}_{}_{}".format(*crop)
        name = "/".join(filter(None, (name, dataset, view, f"{number:06d}")))
        pictures.append(VideoFrame(paths[file], name, frame=number, dataset=dataset, crop=crop))
    return pictures


def _file_of(frame: Any) -> str:
    """The video's file or, where the video is a list of images, the frame's own."""
    files = frame.video.filename
    if not isinstance(files, list):
        return str(files)
    if frame.frame_idx >= len(files):
        raise UserError(f"frame {frame.frame_idx} is labelled in a list of {len(files)} images.")
    return str(files[frame.frame_idx])


def _fitted_to_videos(
    frames: list[Any], pictures: list[Picture]
) -> tuple[list[Picture], list[str]]:
    """Turn each video's frames as SLEAP did, and note where SLEAP may have shown other pictures."""
    by_video = defaultdict(list)
    for frame, picture in zip(frames, pictures, strict=True):
        if isinstance(picture, VideoFrame) and picture.path.suffix.lower() in SUFFIXES:
            by_video[picture.path].append((frame, picture))
    fitted: dict[Picture, Picture] = {}
    notes = []
    for path, labelled in by_video.items():
        with suppress(UserError):  # An unreadable video is reported when the labels are checked.
            video = Video(path)
            stored = labelled[0][0].video.backend_metadata
            shape = stored.get("source_shape") or stored.get("shape")
            size = (shape[2], shape[1]) if shape else video.size
            upright = not (video.turns % 2 and size == video.size[::-1] != video.size)
            if upright and size != video.size:
                notes.append(
                    f"{path} is {video.size[0]}x{video.size[1]}, but was {size[0]}x{size[1]} when "
                    "it was added to the project. If it has been replaced, its labels won't fit."
                )
                size = video.size
            for _, picture in labelled:
                stated = None if picture.crop else size
                fitted[picture] = replace(picture, stated_size=stated, upright=upright)
            if note := _seeking_note(video, [picture.frame for _, picture in labelled]):
                notes.append(note)
    return [fitted.get(picture, picture) for picture in pictures], notes


def _seeking_note(video: Video, numbers: list[int]) -> str | None:
    """SLEAP finds frame N at N over the frame rate, which is wrong if the frames come unevenly."""
    if video.path.suffix.lower() in _STREAMS:
        cause = "has no index of its frames"
    elif video.can_skip and _drifts(video.times(), numbers, float(video.rate)):
        cause = "has dropped frames or a varying frame rate"
    else:
        return None
    return (
        f"{video.path} {cause}. SLEAP seeks by time, so it may have shown other pictures than "
        "the numbered frames that are read here. Look at them with `mmfauna check --sheet`. If "
        "the points are off, re-encode the video and correct the labels on the copy: ffmpeg -r "
        f"{float(video.rate):g} -i VIDEO -c:v libx264 -pix_fmt yuv420p -crf 18 COPY.mp4"
    )


def _drifts(times: np.ndarray, numbers: list[int], usual_rate: float) -> bool:
    """Whether a numbered frame is over half a frame from where an even rate would put it."""
    present = np.array([number for number in numbers if number < len(times)], int)
    mean_rate = (len(times) - 1) / times[-1] if times[-1] > 0 else usual_rate
    return any(
        (np.abs(times[present] * rate - present) > 0.5).any() for rate in (usual_rate, mean_rate)
    )
