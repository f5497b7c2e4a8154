"""Read SLEAP's ``.slp`` files and packages, through sleap-io."""

from collections import defaultdict
from pathlib import Path, PureWindowsPath
from typing import Any

from mmfauna_data.errors import UserError
from mmfauna_data.labels.formats.parsing import coordinates, located
from mmfauna_data.labels.model import UNNAMED, Animal, Labels
from mmfauna_data.labels.skeleton import Skeleton
from mmfauna_data.packages import SLEAP_IO_ERRORS
from mmfauna_data.pictures import Picture, VideoFrame, locate_files


def read_sleap(path: Path, images: Path | None) -> Labels:
    """Read the instances that a person placed. Predicted ones are not labels."""
    import sleap_io  # slow to import

    try:
        # Videos stay closed: the file may name any path or address.
        project = sleap_io.load_slp(str(path.absolute()), open_videos=False)
    except SLEAP_IO_ERRORS as error:
        raise UserError(f"{path} is not a readable SLEAP file ({error}). Save it again.") from None
    frames = [frame for frame in project.labeled_frames if frame.user_instances]
    instances = [instance for frame in frames for instance in frame.user_instances]
    used = [instance.skeleton for instance in instances] or project.skeletons
    with located(path):
        if len({tuple(skeleton.node_names) for skeleton in used}) != 1:
            raise UserError("its instances must all have one skeleton. Export one file for each.")
        skeleton = _skeleton(used[0])
        pictures = _pictures(path, frames, images)
        animals = [
            Animal.from_points(picture, UNNAMED, coordinates(instance.numpy(), picture.name))
            for frame, picture in zip(frames, pictures, strict=True)
            for instance in frame.user_instances
        ]
    predicted = sum(len(frame.predicted_instances) for frame in project.labeled_frames)
    notes = (f"Predicted instances are not labels: {predicted} left out.",) if predicted else ()
    unique = tuple(dict.fromkeys(pictures))
    return Labels(path, skeleton, unique, tuple(filter(None, animals)), notes=notes)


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
    namesakes = defaultdict(set)
    for file in files:
        namesakes[PureWindowsPath(file).name].add(file)

    pictures = []
    for frame, file in zip(frames, files, strict=True):
        short = PureWindowsPath(file).name
        name = short if len(namesakes[short]) == 1 else file
        stored = frame.video.backend_metadata
        if stored.get("crop") is not None:
            raise UserError(f"{name} is a cropped view. Export a package with the frames in it.")
        if isinstance(frame.video.filename, list):
            pictures.append(Picture(paths[file], name, upright=False))
        else:
            dataset, index = stored.get("dataset") or None, int(frame.frame_idx)
            name = "/".join(filter(None, (name, dataset, f"{index:06d}")))
            pictures.append(VideoFrame(paths[file], name, frame=index, dataset=dataset))
    return pictures


def _file_of(frame: Any) -> str:
    """The video's file or, where the video is a list of images, the frame's own."""
    files = frame.video.filename
    if not isinstance(files, list):
        return str(files)
    if frame.frame_idx >= len(files):
        raise UserError(f"frame {frame.frame_idx} is labelled in a list of {len(files)} images.")
    return str(files[frame.frame_idx])
