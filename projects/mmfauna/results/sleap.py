"""Results as a SLEAP project.

sleap-io writes the project without its frames, since it would hold them all in memory. The three
tables that grow with a video are then filled in place.
"""

from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import sleap_io

from mmfauna.results.model import Results
from mmfauna_data.labels import Picture, Skeleton
from mmfauna_data.pictures import VideoFrame

_PREDICTED = 1
_NONE = -1
_ROWS_AT_ONCE = 256


def write_sleap(results: Results, path: Path, suggest: bool = False) -> None:
    """Write predicted instances with their scores. `suggest` also lists each frame to label."""
    videos = _Videos(prediction.picture for prediction in results)
    suggested = [videos.place(prediction.picture) for prediction in results] if suggest else []
    project = sleap_io.Labels(
        videos=videos.listed,
        skeletons=[_skeleton(results.skeleton)],
        tracks=[sleap_io.Track(f"animal_{number + 1}") for number in range(results.identities)],
        suggestions=[sleap_io.SuggestionFrame(videos.listed[v], frame) for v, frame in suggested],
    )
    sleap_io.save_slp(project, str(path.absolute()), verbose=False)
    with h5py.File(path, "r+") as file:
        _fill(file, results, videos)


class _Videos:
    """SLEAP's videos for some pictures. Images of one size make a video together."""

    def __init__(self, pictures: Iterable[Picture]) -> None:
        self._images: dict[Path, int] = {}
        members: dict[Hashable, list[Picture]] = {}
        for picture in pictures:
            group = members.setdefault(self._key(picture), [])
            if isinstance(picture, VideoFrame):
                group[:] = [picture]
            elif self._images.setdefault(picture.path, len(group)) == len(group):
                group.append(picture)
        self._numbers = {key: number for number, key in enumerate(members)}
        self.listed = [_video(group) for group in members.values()]

    def place(self, picture: Picture) -> tuple[int, int]:
        """The number of the picture's video, and of its frame in that."""
        frame = picture.frame if isinstance(picture, VideoFrame) else self._images[picture.path]
        return self._numbers[self._key(picture)], frame

    @staticmethod
    def _key(picture: Picture) -> Hashable:
        if isinstance(picture, VideoFrame):
            return picture.path, picture.dataset
        return picture.width, picture.height


def _video(pictures: list[Picture]) -> Any:
    first = pictures[0]
    files = [picture.path.absolute().as_posix() for picture in pictures]
    backend: dict[str, Any] = {"filename": files[0], "grayscale": False}
    if not isinstance(first, VideoFrame):
        shape = [len(files), first.height, first.width, 3]
        backend |= {"type": "ImageVideo", "filenames": files, "shape": shape}
    elif first.dataset:
        backend |= {"type": "HDF5Video", "dataset": first.dataset, "input_format": "channels_last"}
    else:
        backend |= {"type": "MediaVideo", "bgr": True, "dataset": "", "input_format": ""}
    filename = files[0] if isinstance(first, VideoFrame) else files
    return sleap_io.Video(filename, backend_metadata=backend, open_backend=False)


def _skeleton(skeleton: Skeleton) -> Any:
    return sleap_io.Skeleton(
        list(skeleton.keypoints), list(skeleton.edges), list(skeleton.flip_pairs or ())
    )


def _fill(file: h5py.File, results: Results, videos: _Videos) -> None:
    count = len(results.skeleton)
    frames = _Table(file, "frames", len(results))
    instances = _Table(file, "instances", results.animals)
    points = _Table(file, "pred_points", results.animals * count)
    for frame, prediction in enumerate(results):
        first = instances.length
        for animal in prediction.animals:
            number, track = instances.length, (animal.identity or 0) - 1
            span = (points.length, points.length + count)
            instances.add((number, _PREDICTED, frame, 0, track, _NONE, animal.score, *span, 0))
            for (x, y), score in zip(animal.keypoints.tolist(), animal.scores, strict=True):
                points.add((x, y, True, False, score))
        frames.add((frame, *videos.place(prediction.picture), first, instances.length))


class _Table:
    """Replaces one of the file's empty tables by one with the same columns and `rows` rows."""

    def __init__(self, file: h5py.File, name: str, rows: int) -> None:
        self._dataset = file.create_dataset(name, (rows,), file.pop(name).dtype)
        self._waiting: list[tuple[Any, ...]] = []
        self._rows = rows
        self.length = 0

    def add(self, row: tuple[Any, ...]) -> None:
        self._waiting.append(row)
        self.length += 1
        if len(self._waiting) == _ROWS_AT_ONCE or self.length == self._rows:
            rows, self._waiting = np.array(self._waiting, self._dataset.dtype), []
            self._dataset[self.length - len(rows) : self.length] = rows
