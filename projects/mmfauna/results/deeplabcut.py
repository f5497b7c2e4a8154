"""Results as the table that DeepLabCut's own analysis writes, in CSV or HDF5."""

import csv
import json
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from mmfauna.results.model import seconds_of
from mmfauna.results.orientation import stored_poses
from mmfauna.results.pandas_hdf import write_frame
from mmfauna.results.store import PredictionStore, ResultTrack, tracks_in
from mmfauna_data.files import csv_text
from mmfauna_data.pictures import Picture, VideoFrame
from mmfauna_data.progress import notice

_SCORER = "mmfauna"
_COORDS = ("x", "y", "likelihood")
_ROWS_AT_ONCE = 256
#: Each track has columns of its own, unless that takes this many more than the fullest frame needs.
_SPARE_INDIVIDUALS = 8


def write_deeplabcut_csv(results: PredictionStore, path: Path) -> None:
    """Write the header's levels as lines, then a line for each frame."""
    table = _Table(results)
    numbers = ",".join(["%.3f,%.3f,%.4f"] * (table.width // 3))
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        writer = csv.writer(file)
        for level, texts in table.levels.items():
            writer.writerow([level, *map(csv_text, texts)])
        for name, values in zip(table.row_names, table.rows(), strict=True):
            # pandas would take a first row of empty cells for part of the header.
            cells = (numbers % tuple(values.tolist())).replace("nan", "NaN")
            if isinstance(name, int):
                file.write(f"{name},{cells}\r\n")
            else:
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
        file["frame_times"] = table.times()


class _Table:
    """A row for each frame, and x, y and likelihood for each animal and keypoint of its species.

    Attributes:
        row_names: The frames' numbers if they are of one video, and else the pictures' names.
        levels: The header. It has ``individuals`` only if there are several, or one with a name.
        width: The number of columns.
    """

    def __init__(self, results: PredictionStore) -> None:
        self._results = results
        self.row_names = _row_names(results)
        shared = _shared_columns(results)
        owners = {track: shared.get(track, track) for track in results.spans}

        first_columns: dict[tuple[str, str], int] = {}
        columns: list[tuple[str, ...]] = []
        self._first_column: dict[ResultTrack, int] = {}
        nobody = ResultTrack(None, results.species[0], 1)
        for track, owner in sorted(owners.items(), key=_by_owner) or [(nobody, nobody)]:
            name = results.name_of(owner)
            if (owner.species, name) not in first_columns:
                first_columns[owner.species, name] = len(columns)
                for keypoint in results.skeletons[owner.species].keypoints:
                    columns += [(_SCORER, name, keypoint, coord) for coord in _COORDS]
            self._first_column[track] = first_columns[owner.species, name]

        self.width = len(columns)
        names = ("scorer", "individuals", "bodyparts", "coords")
        self.levels = dict(zip(names, zip(*columns, strict=True), strict=True))
        if len(first_columns) == 1 and not any(track.individual for track in owners):
            del self.levels["individuals"]

    def rows(self) -> Iterator[np.ndarray]:
        """The values of each row, with NaN for an animal that is not there."""
        written = 0
        for place, prediction in enumerate(self._results):
            number = self._row_of(place, prediction.picture)
            for _lost in range(written, number):
                yield np.full(self.width, np.nan)
            row = np.full(self.width, np.nan)
            for track, pose in zip(tracks_in(prediction), stored_poses(prediction), strict=True):
                first = self._first_column[track]
                cells = row[first : first + 3 * len(pose.scores)].reshape(-1, 3)
                cells[:, :2], cells[:, 2] = pose.keypoints, pose.scores
            yield row
            written = number + 1

    def times(self) -> np.ndarray:
        """The seconds of each row, or NaN."""
        times = np.full(len(self.row_names), np.nan)
        for place, picture in enumerate(self._results.pictures()):
            times[self._row_of(place, picture)] = seconds_of(picture)
        return times

    def _row_of(self, place: int, picture: Picture) -> int:
        """In the table of one video, a frame that could not be read keeps its row."""
        if isinstance(self.row_names, range) and isinstance(picture, VideoFrame):
            return picture.frame - self.row_names.start
        return place


def _row_names(results: PredictionStore) -> range | list[str]:
    video, last = None, -1
    for picture in results.pictures():
        video = video or picture.path
        if results.from_labels or not isinstance(picture, VideoFrame) or picture.path != video:
            return [picture.name for picture in results.pictures()]
        last = picture.frame
    return range(results.first_frame, last + 1)


def _shared_columns(results: PredictionStore) -> dict[ResultTrack, ResultTrack]:
    """Where there are too many tracks, the one whose columns each is written in. Else nothing.

    A column for each track would make the table grow with the square of the video's length, so
    tracks that are never seen together take turns. Individuals with names always keep their own.
    """
    tracks = [track for track in results.spans if track.video and not track.individual]
    if len(set(map(results.name_of, tracks))) <= results.most_animals + _SPARE_INDIVIDUALS:
        return {}
    notice(
        f"The {len(tracks)} tracks take turns in the table's columns, so a column is not one "
        "animal. A .slp or .json file keeps them apart, and --animals N joins them."
    )
    shared = {}
    taken_until: dict[str, dict[int, int]] = defaultdict(dict)
    for track in tracks:
        first, last = results.spans[track]
        ends = taken_until[track.species]
        number = next((number for number, end in ends.items() if end < first), len(ends) + 1)
        ends[number] = last
        shared[track] = ResultTrack(None, track.species, number)
    return shared


def _by_owner(entry: tuple[ResultTrack, ResultTrack]) -> tuple[str, bool, str, int]:
    """Columns go by species, with the named individuals first."""
    owner = entry[1]
    return owner.species, owner.individual is None, owner.individual or "", owner.number
