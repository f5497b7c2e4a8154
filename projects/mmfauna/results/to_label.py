"""Frames to label, with predictions to correct, as SLEAP or DeepLabCut takes them."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from mmfauna.results.model import Pose, Prediction
from mmfauna.results.pandas_hdf import write_frame
from mmfauna.results.sleap import write_sleap
from mmfauna.results.store import PredictionStore
from mmfauna_data.errors import UserError
from mmfauna_data.files import csv_text
from mmfauna_data.frames import FrameSource
from mmfauna_data.images import write_image
from mmfauna_data.labels import Skeleton
from mmfauna_data.labels.formats.deeplabcut_project import (
    LANDMARKS,
    ProjectHeader,
    read_project_header,
    table_files,
)
from mmfauna_data.labels.formats.deeplabcut_table import read_table
from mmfauna_data.outputs import check_outputs, writing_output
from mmfauna_data.paths import require_writable, safe_name
from mmfauna_data.pictures import Picture, VideoFrame
from mmfauna_data.progress import notice
from mmfauna_data.video import open_video

_CONFIG, _DATA, _SCORER = "config.yaml", "labeled-data", "mmfauna"


class SleapTarget:
    """A SLEAP project that lists the frames as suggestions."""

    def __init__(self, path: Path, recordings: FrameSource) -> None:
        check_outputs([path], recordings.paths)
        self._path = path

    def has(self, picture: Picture) -> bool:
        return False

    def save(self, results: PredictionStore, learned: Mapping[str, Any] | None) -> None:
        with writing_output(self._path) as partial:
            write_sleap(results, partial, suggest=True)


class DeepLabCutTarget:
    """The ``labeled-data`` of a DeepLabCut project, or of a new folder. Files are only added.

    When napari-deeplabcut saves corrected predictions, it gives the person's whole table the header
    of ours, and so drops every column that ours lacks. Our table must have the project's header.
    """

    def __init__(self, root: Path, recordings: FrameSource) -> None:
        self._root, self._recordings = root, recordings
        is_project = (root / _CONFIG).is_file()
        if not is_project and (root.is_file() or any(root.glob("*"))):
            raise UserError(
                f"{root} exists already, and may hold labels. "
                "Name a new folder, or a DeepLabCut project: the folder that has config.yaml."
            )
        require_writable(root / _DATA / _CONFIG)
        self._header = read_project_header(root / _CONFIG) if is_project else None
        self._folders = _folder_names(recordings)
        self._held = {
            source: {_frame_or_name(image) for image in (root / _DATA / folder).glob("*")}
            for source, folder in self._folders.items()
        }

    def has(self, picture: Picture) -> bool:
        """Whether the project has this frame already, so that someone may have labelled it."""
        held = self._held[_source_of(picture)]
        if isinstance(picture, VideoFrame):
            return picture.frame in held
        return _frame_or_name(picture.path) in held or _frame_or_name(_file_of(picture)) in held

    def save(self, results: PredictionStore, learned: Mapping[str, Any] | None) -> None:
        """`learned` is the header that the model remembers from its labels, if any."""
        header = (
            self._header or self._header_beside_recordings(results) or _header(results, learned)
        )
        tables: dict[Path, dict[Path, Prediction]] = defaultdict(dict)
        images = {}
        for prediction in results:
            folder = self._root / _DATA / self._folders[_source_of(prediction.picture)]
            images[prediction.picture] = image = folder / _file_of(prediction.picture)
            tables[folder][image] = prediction
        columns = {folder: _columns(header, folder) for folder in tables}
        check_outputs(images.values(), self._recordings.paths)
        for frame in self._recordings.pick(images):
            write_image(images[frame.picture], frame.pixels)
        for folder, predictions in tables.items():
            rows = [image.parts[-3:] for image in predictions]
            values = [_row(p.animals, columns[folder], results) for p in predictions.values()]
            _write_table(folder, columns[folder], rows, np.array(values))
        if results.animals and not _fits(header, results.skeletons.values()):
            notice(f"warning: The model knows none of the body parts of {self._root}.")
        notice("DeepLabCut trains on a folder only if its video is in config.yaml's video_sets.")

    def _header_beside_recordings(self, results: PredictionStore) -> ProjectHeader | None:
        """That of the project whose ``videos`` folder holds the videos. It is the freshest."""
        for folder in dict.fromkeys(path.absolute().parent for path in self._recordings.paths):
            if folder.name == "videos" and (config := folder.parent / _CONFIG).is_file():
                header = read_project_header(config)
                if _fits(header, results.skeletons.values()):
                    return header
        return None


def open_target(path: Path, recordings: FrameSource) -> SleapTarget | DeepLabCutTarget:
    """Where to save frames to label, as the name says. Raises now if they can't be saved there."""
    if path.suffix.lower() == ".slp":
        return SleapTarget(path, recordings)
    if path.suffix.lower() in (".json", ".csv", ".h5"):
        raise UserError(f"{path} can't hold frames to label. Name a .slp file or a folder.")
    return DeepLabCutTarget(path.parent if path.name == _CONFIG else path, recordings)


def _source_of(picture: Picture | Path) -> Path:
    """A frame's video, or an image's folder."""
    if isinstance(picture, Path):
        return picture
    return picture.path if isinstance(picture, VideoFrame) else picture.path.absolute().parent


def _folder_names(recordings: FrameSource) -> dict[Path, str]:
    """DeepLabCut finds a video's folder by the video's own name. Namesakes are numbered."""
    folders: dict[Path, str] = {}
    taken: set[str] = set()
    for source in dict.fromkeys(map(_source_of, recordings.sources)):
        own = source.resolve().name if source.is_dir() else source.stem
        name = own = own if own.strip(". ") else safe_name(own)
        numbers = count(2)
        while name.casefold() in taken:
            name = f"{own}_{next(numbers)}"
        folders[source] = name
        taken.add(name.casefold())
    return folders


def _file_of(picture: Picture) -> Path:
    """A frame's number has as many digits as DeepLabCut would give it."""
    if isinstance(picture, VideoFrame):
        digits = len(str((open_video(picture.path).length or 10**6) - 1))
        return Path(f"img{picture.frame:0{digits}d}.png")
    return Path(f"{picture.path.name.removesuffix('.png')}.png")


def _frame_or_name(image: Path) -> int | str:
    numbered = re.fullmatch(r"img(\d+)", image.stem)
    return int(numbered[1]) if numbered else image.name


def _header(results: PredictionStore, learned: Mapping[str, Any] | None) -> ProjectHeader:
    if learned:
        return ProjectHeader.from_dict(learned)
    notice(
        "warning: The model learned from no DeepLabCut project, so the table has its own names. "
        "To add frames to a project, give the project as --out. Do not copy these into one."
    )
    names = [pose.individual for p in results for pose in p.animals if pose.individual]
    individuals = sorted(set(names))
    individuals += [f"animal_{n + 1}" for n in range(len(individuals), results.most_animals)]
    parts = [name for species in results.species for name in results.skeletons[species].keypoints]
    several = tuple(individuals) if len(individuals) > 1 else ()
    return ProjectHeader(_SCORER, several, tuple(dict.fromkeys(parts)))


def _fits(header: ProjectHeader, skeletons: Iterable[Skeleton]) -> bool:
    return any(s.own_name(part) in s.keypoints for s in skeletons for part in header.bodyparts)


def _columns(header: ProjectHeader, folder: Path) -> list[tuple[str, str]]:
    """The individual and body part of each point. A project of one animal calls it ""."""
    columns = [(name, part) for name in header.individuals or [""] for part in header.bodyparts]
    columns += [(LANDMARKS, part) for part in header.unique_bodyparts]
    for table in map(read_table, table_files(folder)):
        columns += [column for column in table.columns if bool(column[0]) == bool(columns[0][0])]
    return list(dict.fromkeys(columns))


def _row(
    poses: Sequence[Pose], columns: list[tuple[str, str]], results: PredictionStore
) -> np.ndarray:
    """x, y and likelihood for each column. A doubtful point is left for the person to place."""
    free = list(dict.fromkeys(name for name, _ in columns if name != LANDMARKS))
    named = {pose.individual: pose for pose in poses if pose.individual in free}
    others = sorted((p for p in poses if p not in named.values()), key=lambda pose: -pose.score)
    placed = named | dict(zip([name for name in free if name not in named], others, strict=False))
    cells = np.full((len(columns), 3), np.nan)
    for cell, (individual, part) in zip(cells, columns, strict=True):
        if pose := placed.get(individual):
            skeleton = results.skeletons[pose.species]
            if (name := skeleton.own_name(part)) in skeleton.keypoints:
                index = skeleton.keypoints.index(name)
                if pose.scores[index] >= results.min_score:
                    cell[:] = *pose.keypoints[index], pose.scores[index]
    return cells.ravel().round(3)


def _write_table(
    folder: Path, columns: list[tuple[str, str]], rows: list[tuple[str, ...]], values: np.ndarray
) -> None:
    """Write ``machinelabels`` as .h5 and .csv, under a number that no file there has."""
    stems = (f"machinelabels-iter{number}" for number in count())
    stem = next(stem for stem in stems if not any(folder.glob(f"{stem}.*")))
    cells = [(_SCORER, *column, axis) for column in columns for axis in ("x", "y", "likelihood")]
    titles = "scorer", "individuals", "bodyparts", "coords"
    levels = dict(zip(titles, zip(*cells, strict=True), strict=True))
    if not any(levels["individuals"]):
        del levels["individuals"]
    with writing_output(folder / f"{stem}.h5") as partial:
        write_frame(partial, levels, rows, [values])
    with (
        writing_output(folder / f"{stem}.csv") as partial,
        partial.open("w", encoding="utf-8", errors="replace", newline="") as file,
    ):
        table = csv.writer(file)
        table.writerows([title, "", "", *map(csv_text, level)] for title, level in levels.items())
        for row, numbers in zip(rows, values.tolist(), strict=True):
            table.writerow([*map(csv_text, row), *numbers])
