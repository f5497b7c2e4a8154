"""Results as the table that DeepLabCut's own analysis writes, in CSV or HDF5."""

import csv
import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from mmfauna.results.model import Pose
from mmfauna.results.pandas_hdf import write_frame
from mmfauna.results.store import PredictionStore
from mmfauna_data.files import csv_text
from mmfauna_data.pictures import VideoFrame
from mmfauna_data.progress import notice

_SCORER = "mmfauna"
_COORDS = ("x", "y", "likelihood")
_ROWS_AT_ONCE = 256
#: Each track has columns of its own, unless that takes this many more than the fullest frame needs.
_SPARE_INDIVIDUALS = 8

#: An animal of a table: its species, and its name or else its number from 1.
_Animal = tuple[str, str | int]


def write_deeplabcut_csv(results: PredictionStore, path: Path) -> None:
    """Write the header's levels as lines, then a line for each frame."""
    table = _Table(results)
    numbers = ",".join(["%.3f,%.3f,%.4f"] * (table.width // 3))
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        writer = csv.writer(file)
        for name, texts in table.levels.items():
            writer.writerow([name, *map(csv_text, texts)])
        for name, values in zip(table.row_names, table.rows(), strict=True):
            # pandas would take a first row of empty cells for part of the header.
            cells = (numbers % tuple(values.tolist())).replace("nan", "NaN")
            writer.writerow([csv_text(str(name)), *cells.split(",")])


def write_deeplabcut_h5(results: PredictionStore, path: Path) -> None:
    """Write the table for pandas, and beside it each row's time and the results' provenance."""
    import h5py

    table = _Table(results)
    rows = table.rows()
    blocks = (
        np.array(list(islice(rows, _ROWS_AT_ONCE)))
        for _ in range(0, len(table.row_names), _ROWS_AT_ONCE)
    )
    write_frame(path, table.levels, table.row_names, blocks)
    with h5py.File(path, "r+") as file:
        file["provenance_json"] = np.bytes_(json.dumps(results.provenance))
        times = (time for time, _ in table.frames())
        file["frame_times"] = np.fromiter(times, float, len(table.row_names))


class _Table:
    """A row for each frame, and x, y and likelihood for each animal and keypoint of its species.

    Attributes:
        row_names: The frames' numbers if they are of one video, and else the pictures' names.
        levels: The header. It has ``individuals`` only if there are several, or one with a name.
        width: The number of columns.
    """

    def __init__(self, results: PredictionStore) -> None:
        self._results = results
        self.row_names: Sequence[int] | Sequence[str] = _row_names(results)
        spans = _spans(results)
        self._shared = _shared_columns(spans, results.crowd)
        animals = {self._shared.get((video, animal), animal) for video, animal in spans}

        self._first_column: dict[_Animal, int] = {}
        columns: list[tuple[str, ...]] = []
        for animal in sorted(animals, key=_named_first) or [(results.species[0], 1)]:
            species, name = animal
            self._first_column[animal] = len(columns)
            individual = name if isinstance(name, str) else results.name_of(species, name)
            for keypoint in results.skeletons[species].keypoints:
                columns += [(_SCORER, individual, keypoint, coord) for coord in _COORDS]
        self.width = len(columns)
        names = ("scorer", "individuals", "bodyparts", "coords")
        self.levels = dict(zip(names, zip(*columns, strict=True), strict=True))
        if len(animals) <= 1 and not any(isinstance(name, str) for _, name in animals):
            del self.levels["individuals"]

    def frames(self) -> Iterator[tuple[float, list[tuple[int, Pose]]]]:
        """For each row, its time in seconds or NaN, and its poses with their first columns."""
        expected = self._results.first_frame
        for prediction in self._results:
            picture, time = prediction.picture, None
            if isinstance(picture, VideoFrame):
                time = picture.time
                if isinstance(self.row_names, range):
                    yield from ((np.nan, []) for _lost in range(expected, picture.frame))
                    expected = picture.frame + 1
            poses = [
                (self._first_column[self._shared.get((picture.path, animal), animal)], pose)
                for animal, pose in _animals(prediction.animals)
            ]
            yield np.nan if time is None else time, poses

    def rows(self) -> Iterator[np.ndarray]:
        """The values of each row, with NaN for an animal that is not there."""
        for _, poses in self.frames():
            row = np.full(self.width, np.nan)
            for first, pose in poses:
                cells = row[first : first + 3 * len(pose.scores)].reshape(-1, 3)
                cells[:, :2], cells[:, 2] = pose.keypoints, pose.scores
            yield row


def _row_names(results: PredictionStore) -> range | list[str]:
    video, last = None, -1
    for prediction in results:
        picture = prediction.picture
        video = video or picture.path
        if results.from_labels or not isinstance(picture, VideoFrame) or picture.path != video:
            return [prediction.picture.name for prediction in results]
        last = picture.frame
    return range(results.first_frame, last + 1)


def _animals(poses: list[Pose]) -> Iterator[tuple[_Animal, Pose]]:
    """The poses of a frame, each as an animal of the table. In a still they are just counted."""
    counts: Counter[str] = Counter()
    for pose in poses:
        counts[pose.species] += 1
        if pose.identity is None:
            yield (pose.species, counts[pose.species]), pose
        else:
            yield (pose.species, pose.individual or pose.identity), pose


def _spans(results: PredictionStore) -> dict[tuple[Path | None, _Animal], tuple[int, int]]:
    """The first and last row of each animal of each video, in the order of their first rows."""
    spans: dict[tuple[Path | None, _Animal], tuple[int, int]] = {}
    for row, prediction in enumerate(results):
        for animal, pose in _animals(prediction.animals):
            key = (None if pose.identity is None else prediction.picture.path), animal
            spans[key] = spans.get(key, (row,))[0], row
    return spans


def _shared_columns(
    spans: dict[tuple[Path | None, _Animal], tuple[int, int]], crowd: int
) -> dict[tuple[Path | None, _Animal], _Animal]:
    """Where there are too many tracks, the columns that each takes turns in. Else nothing.

    A column for each track would make the table grow with the square of the video's length.
    Individuals with names always keep their own.
    """
    tracks = [(video, animal) for video, animal in spans if video and isinstance(animal[1], int)]
    if len({animal for _, animal in tracks}) <= crowd + _SPARE_INDIVIDUALS:
        return {}
    notice(
        f"The {len(tracks)} tracks take turns in the table's columns, so a column is not one "
        "animal. A .slp or .json file keeps them apart, and --animals N joins them."
    )
    shared: dict[tuple[Path | None, _Animal], _Animal] = {}
    taken_until: dict[str, list[int]] = defaultdict(list)
    for track in tracks:
        species, (first, last) = track[1][0], spans[track]
        ends = taken_until[species]
        column = next((column for column, end in enumerate(ends) if end < first), len(ends))
        if column == len(ends):
            ends.append(last)
        ends[column] = last
        shared[track] = species, column + 1
    return shared


def _named_first(animal: _Animal) -> tuple[str, bool, str | int]:
    species, name = animal
    return species, isinstance(name, int), name
