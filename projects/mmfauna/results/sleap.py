"""Results as a SLEAP project.

The file is written with h5py. sleap-io would hold every frame in memory, and takes half a second
to import.
"""

import json
from collections.abc import Hashable, Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from mmfauna.results.model import Prediction, seconds_of
from mmfauna.results.orientation import stored_poses, stored_size
from mmfauna.results.store import PredictionStore
from mmfauna_data.labels import Skeleton
from mmfauna_data.pictures import Picture, VideoFrame

_FORMAT = 1.4
_FRAMES_AT_ONCE = 128
_PREDICTED = 1
_NONE = -1
_BONE, _SYMMETRY = 1, 2
_POINT = [("x", "<f8"), ("y", "<f8"), ("visible", "?"), ("complete", "?")]
_COLUMNS = {
    "frames": [
        ("frame_id", "<u8"),
        ("video", "<u4"),
        ("frame_idx", "<u8"),
        ("instance_id_start", "<u8"),
        ("instance_id_end", "<u8"),
    ],
    "instances": [
        ("instance_id", "<i8"),
        ("instance_type", "u1"),
        ("frame_id", "<u8"),
        ("skeleton", "<u4"),
        ("track", "<i4"),
        ("from_predicted", "<i8"),
        ("score", "<f4"),
        ("point_id_start", "<u8"),
        ("point_id_end", "<u8"),
        ("tracking_score", "<f4"),
    ],
    "points": _POINT,
    "pred_points": [*_POINT, ("score", "<f8")],
}


def write_sleap(results: PredictionStore, path: Path, suggest: bool = False) -> None:
    """Write predicted instances with their scores. `suggest` also lists each frame to label."""
    import h5py

    videos = _Videos(results.pictures())
    tracks = _tracks(results)
    suggested = list(map(videos.place, results.pictures())) if suggest else []
    lists: dict[str, list[Any]] = {
        "videos_json": videos.listed,
        "tracks_json": [[0, name] for name in tracks],
        "suggestions_json": [
            {"video": str(video), "frame_idx": frame, "group": 0} for video, frame in suggested
        ],
    }
    with h5py.File(path, "w") as file:
        metadata = file.create_group("metadata").attrs
        metadata["format_id"] = _FORMAT
        metadata["json"] = np.bytes_(json.dumps(_metadata(results), separators=(",", ":")))
        file["provenance_json"] = np.bytes_(json.dumps(results.provenance))
        for name, entries in lists.items():
            texts = [json.dumps(entry) for entry in entries]
            file.create_dataset(name, (len(texts),), h5py.string_dtype("ascii"), texts)
        _write_tables(file, results, videos, tracks)


def _tracks(results: PredictionStore) -> dict[str, int]:
    """The number of each track's name, in the order of the identities."""
    tracks = sorted((track for track in results.spans if track.video), key=lambda t: t.number)
    return {name: number for number, name in enumerate(dict.fromkeys(map(results.name_of, tracks)))}


def _metadata(results: PredictionStore) -> dict[str, Any]:
    """The skeletons, which number their keypoints in one list of nodes."""
    nodes: list[dict[str, Any]] = []
    skeletons = []
    for species in results.species:
        skeleton = results.skeletons[species]
        skeletons.append(_graph(species, skeleton, first_node=len(nodes)))
        nodes += [{"name": name, "weight": 1.0} for name in skeleton.keypoints]
    # The list of problems could outgrow an HDF5 attribute. It is in `provenance_json`.
    provenance = {key: value for key, value in results.provenance.items() if key != "problems"}
    return {
        "version": "2.0.0",
        "skeletons": skeletons,
        "nodes": nodes,
        "videos": [],
        "tracks": [],
        "suggestions": [],
        "negative_anchors": {},
        "provenance": provenance,
    }


def _graph(name: str, skeleton: Skeleton, first_node: int) -> dict[str, Any]:
    """A skeleton as SLEAP stores it: a networkx graph that went through jsonpickle."""
    ids = {keypoint: number for number, keypoint in enumerate(skeleton.keypoints, first_node)}
    links = []
    for kind, pairs in ((_BONE, skeleton.edges), (_SYMMETRY, skeleton.flip_pairs or ())):
        edge_type = {"py/reduce": [{"py/type": "sleap.skeleton.EdgeType"}, {"py/tuple": [kind]}]}
        for number, (source, target) in enumerate(pairs):
            link = {"key": 0, "source": ids[source], "target": ids[target], "type": edge_type}
            links.append(link | {"edge_insert_idx": number} if kind == _BONE else link)
    return {
        "directed": True,
        "graph": {"name": name, "num_edges_inserted": len(skeleton.edges)},
        "links": links,
        "multigraph": True,
        "nodes": [{"id": number} for number in ids.values()],
    }


class _Videos:
    """SLEAP's videos for some pictures. Images of one size make a video together."""

    def __init__(self, pictures: Iterable[Picture]) -> None:
        self._images: dict[Path, tuple[Hashable, int]] = {}
        members: dict[Hashable, list[Picture]] = {}
        for picture in pictures:
            group = members.setdefault(key := self._key(picture), [])
            if isinstance(picture, VideoFrame):
                group[:] = [picture]
            elif picture.path not in self._images:
                self._images[picture.path] = key, len(group)
                group.append(picture)
        self._numbers = {key: number for number, key in enumerate(members)}
        self.listed = [_video(group) for group in members.values()]

    def place(self, picture: Picture) -> tuple[int, int]:
        """The number of the picture's video, and of its frame in that."""
        if isinstance(picture, VideoFrame):
            return self._numbers[self._key(picture)], picture.frame
        key, frame = self._images[picture.path]
        return self._numbers[key], frame

    @staticmethod
    def _key(picture: Picture) -> Hashable:
        if isinstance(picture, VideoFrame):
            return picture.path, picture.dataset
        return stored_size(picture)


def _video(pictures: list[Picture]) -> dict[str, Any]:
    first = pictures[0]
    files = [picture.path.absolute().as_posix() for picture in pictures]
    backend: dict[str, Any] = {"filename": files[0], "grayscale": False}
    if not isinstance(first, VideoFrame):
        width, height = stored_size(first)
        shape = [len(files), height, width, 3]
        backend |= {"type": "ImageVideo", "filenames": files, "shape": shape}
    elif first.dataset:
        backend |= {"type": "HDF5Video", "dataset": first.dataset, "input_format": "channels_last"}
    else:
        backend |= {"type": "MediaVideo", "bgr": True, "dataset": "", "input_format": ""}
    return {"filename": files[0] if isinstance(first, VideoFrame) else files, "backend": backend}


def _write_tables(
    file: Any, results: PredictionStore, videos: _Videos, tracks: dict[str, int]
) -> None:
    """Write the frames, their instances and those instances' points, some frames at a time."""
    point_count = sum(len(results.skeletons[name]) * n for name, n in results.counts.items())
    frames = _Table(file, "frames", len(results))
    instances = _Table(file, "instances", results.animals)
    points = _Table(file, "pred_points", point_count)
    _Table(file, "points", 0)  # A person's points.
    file["frame_times"] = np.fromiter(map(seconds_of, results.pictures()), float, len(results))
    skeletons = {species: number for number, species in enumerate(results.species)}

    remaining = iter(results)
    while chunk := list(islice(remaining, _FRAMES_AT_ONCE)):
        frame_ids = frames.written + np.arange(len(chunk))
        places = np.array([videos.place(prediction.picture) for prediction in chunk])
        counts = np.array([len(prediction.animals) for prediction in chunk])
        ends = instances.written + counts.cumsum()
        frames.add(
            frame_id=frame_ids,
            video=places[:, 0],
            frame_idx=places[:, 1],
            instance_id_start=ends - counts,
            instance_id_end=ends,
        )
        if not (poses := [pose for prediction in chunk for pose in prediction.animals]):
            continue
        sizes = np.array([len(pose.scores) for pose in poses])
        ends = points.written + sizes.cumsum()
        names = [results.track_of(pose) for pose in poses]
        instances.add(
            instance_id=instances.written + np.arange(len(poses)),
            instance_type=_PREDICTED,
            frame_id=frame_ids.repeat(counts),
            skeleton=[skeletons[pose.species] for pose in poses],
            track=[_NONE if name is None else tracks[name] for name in names],
            from_predicted=_NONE,
            score=[pose.score for pose in poses],
            point_id_start=ends - sizes,
            point_id_end=ends,
            tracking_score=[pose.identity_score for pose in poses],
        )
        _add_points(points, chunk, results.min_score)


def _add_points(table: "_Table", chunk: list[Prediction], min_score: float) -> None:
    """A doubtful point is not visible, or a double-click in SLEAP would make it a label."""
    places = np.concatenate([points for prediction in chunk for points in _as_shown(prediction)])
    scores = np.concatenate([pose.scores for prediction in chunk for pose in prediction.animals])
    visible = (scores >= min_score) & np.isfinite(places).all(axis=1)
    table.add(x=places[:, 0], y=places[:, 1], visible=visible, complete=False, score=scores)


def _as_shown(prediction: Prediction) -> list[np.ndarray]:
    """Each pose's points in what SLEAP shows: a video's whole frame, or an image as stored."""
    picture = prediction.picture
    if isinstance(picture, VideoFrame) and picture.crop:
        return [pose.keypoints + picture.crop[:2] for pose in prediction.animals]
    return [pose.keypoints for pose in stored_poses(prediction)]


class _Table:
    """One of the file's tables, filled from the top."""

    def __init__(self, file: Any, name: str, length: int) -> None:
        self._columns = np.dtype(_COLUMNS[name])
        self._dataset = file.create_dataset(name, (length,), self._columns)
        self.written = 0

    def add(self, **columns: Any) -> None:
        """Add rows, from a sequence or one value for each column, by name."""
        rows = np.zeros(max(np.size(values) for values in columns.values()), self._columns)
        for name, values in columns.items():
            rows[name] = values
        self._dataset[self.written : self.written + len(rows)] = rows
        self.written += len(rows)
