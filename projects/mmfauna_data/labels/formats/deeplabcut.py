"""Read DeepLabCut's labels: a project, or one ``CollectedData`` CSV, of one animal or several.

The CSV is parsed here because sleap-io 0.9 pairs labels with the wrong images once one image is
missing. The ``.h5`` twin is never opened: reading one unpickles parts of it.
"""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mmfauna_data.errors import UserError
from mmfauna_data.files import read_text
from mmfauna_data.labels.formats.parsing import coordinates, located, read_yaml
from mmfauna_data.labels.model import UNNAMED, Animal, Labels
from mmfauna_data.labels.skeleton import Skeleton
from mmfauna_data.pictures import Picture, locate_files

_HEADER_START = re.compile(r'^"?scorer *"?([,;\t])', re.IGNORECASE | re.MULTILINE)
_EMPTY = {"", "nan", "na", "n/a", "#n/a", "null"}
#: The "individual" that holds a scene's landmarks, such as an arena's corners.
_LANDMARKS = "single"

_Rows = Iterator[tuple[int, list[str]]]


@dataclass(frozen=True)
class _Table:
    """One CSV: per image, per individual, per body part, x and y (NaN where empty)."""

    path: Path
    parts: list[str]
    landmarks: list[str]
    frames: dict[str, list[dict[str, list[float]]]]


def read_deeplabcut_project(config_path: Path, images: Path | None) -> Labels:
    """Read every video's labels in the project of a ``config.yaml``."""
    config = read_yaml(config_path)
    files = []
    for folder in sorted(config_path.parent.glob("labeled-data/*/")):
        files += _collected_data(folder, config)
    if not files:
        raise UserError(f"{config_path.parent} has no labeled-data/*/CollectedData_*.csv.")
    return _assemble(config_path, files, config, images)


def read_deeplabcut_table(path: Path, images: Path | None) -> Labels:
    """Read one CSV, or the one in a video's folder, with the project's skeleton if it is in one."""
    folder = path.absolute() if path.is_dir() else path.absolute().parent
    config_path = folder.parent.parent / "config.yaml"
    in_project = folder.parent.name == "labeled-data" and config_path.is_file()
    config = read_yaml(config_path) if in_project else {}
    return _assemble(
        path, _collected_data(path, config) if path.is_dir() else [path], config, images
    )


def _collected_data(folder: Path, config: dict[Any, Any]) -> list[Path]:
    tables = sorted(folder.glob("CollectedData*.csv"))
    if not tables and (stored := next(folder.glob("CollectedData*.h5"), None)):
        raise UserError(
            f"{stored} has no CSV beside it. Write one with pandas: read_hdf(FILE).to_csv(...)."
        )
    if len(tables) > 1:
        tables = [path for path in tables if path.stem == f"CollectedData_{config.get('scorer')}"]
        if not tables:
            raise UserError(f"{folder} has the labels of several scorers. Name one CSV file.")
    return tables


def _assemble(
    source: Path, files: list[Path], config: dict[Any, Any], images: Path | None
) -> Labels:
    tables = [_read_table(path) for path in files]
    names = list(dict.fromkeys(part for table in tables for part in table.parts))
    edges = config.get("skeleton")
    edges = [e for e in edges if _is_edge(e, names)] if isinstance(edges, list) else []
    with located(source):
        skeleton = Skeleton.from_names(names, edges, config)

    pictures, animals = [], []
    for table in tables:
        here = table.path.absolute().parent
        project = [here.parent.parent] if here.parent.name == "labeled-data" else []
        paths = locate_files(
            table.frames, [images] if images else [*project, here, here / "images"]
        )
        for name, individuals in table.frames.items():
            pictures.append(Picture(paths[name], name, upright=False))
            for parts in individuals:
                with located(f"{table.path}: {name}"):
                    points = coordinates([parts.get(n, (None, None)) for n in names], "the row")
                animals.append(Animal.from_points(pictures[-1], UNNAMED, points))
    landmarks = ", ".join(dict.fromkeys(name for table in tables for name in table.landmarks))
    notes = (
        (f"Body parts that belong to no animal are left out: {landmarks}.",) if landmarks else ()
    )
    unique = tuple(dict.fromkeys(pictures))
    return Labels(source, skeleton, unique, tuple(filter(None, animals)), notes=notes)


def _is_edge(edge: Any, names: list[str]) -> bool:
    """New projects list edges between placeholder parts, which DeepLabCut ignores too."""
    return isinstance(edge, list) and len(edge) == 2 and all(end in names for end in edge)


def _read_table(path: Path) -> _Table:
    text = read_text(path)
    with located(path):
        start = _HEADER_START.search(text)
        if start is None:
            raise UserError("this is not a DeepLabCut table: no row starts with 'scorer'.")
        separator = start[1]
        rows = _rows(text[start.start() :], separator, text.count("\n", 0, start.start()))
        first, columns = _header(rows)
        frames: dict[str, list[dict[str, list[float]]]] = {}
        for line, row in rows:
            with located(f"line {line}"):
                name = "/".join(filter(None, row[:first])).replace("\\", "/")
                if not name or name in frames:
                    raise UserError(f"each row needs an image of its own, but this has {name!r}.")
                if len(row) < first + len(columns) or any(row[first + len(columns) :]):
                    raise UserError(
                        f"there are {len(row)} cells, and {first + len(columns)} in the header."
                    )
                frames[name] = _individuals(columns, row[first:], separator)
    parts = [part for individual, part, _ in columns if individual != _LANDMARKS]
    landmarks = [part for individual, part, _ in columns if individual == _LANDMARKS]
    return _Table(path, parts, landmarks, frames)


def _rows(text: str, separator: str, lines_before: int) -> _Rows:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield lines_before + reader.line_num, cells
    except csv.Error as error:
        raise UserError(f"line {lines_before + reader.line_num}: {error}.") from None


def _header(rows: _Rows) -> tuple[int, list[tuple[str, str, str]]]:
    """Return the first column of numbers, and the individual, part and axis of each."""
    header = {}
    for _, row in rows:
        header[row[0].casefold()] = row
        if "coords" in header:
            break
    if not {"bodyparts", "coords"} <= header.keys():
        raise UserError("the header needs a 'bodyparts' row and then a 'coords' row.")
    axes = [axis.casefold() for axis in header["coords"]]
    if "likelihood" in axes:
        raise UserError("this table holds predictions, not labels. Use a CollectedData file.")
    used = [column for column, axis in enumerate(axes) if axis and column]
    individuals = header.get("individuals", [""] * len(axes))
    columns = list(zip(individuals, header["bodyparts"], axes, strict=False))
    columns = columns[used[0] : used[-1] + 1] if used else []
    points = dict.fromkeys(column[:2] for column in columns)
    expected = [(*point, axis) for point in points for axis in "xy"]
    if not columns or len(columns) != len(used) or sorted(columns) != sorted(expected):
        raise UserError("the header must give each body part one x column and one y column.")
    return used[0], columns


def _individuals(
    columns: list[tuple[str, str, str]], cells: list[str], separator: str
) -> list[dict[str, list[float]]]:
    found: dict[str, dict[str, list[float]]] = {}
    for (individual, part, axis), cell in zip(columns, cells, strict=False):
        # Spreadsheets separate with semicolons where the decimal mark is a comma.
        number = cell.replace(",", ".") if separator == ";" else cell
        try:
            value = np.nan if cell.casefold() in _EMPTY else float(number)
        except ValueError:
            raise UserError(f"{part}'s {axis} is {cell[:40]!r}, which is not a number.") from None
        found.setdefault(individual, {}).setdefault(part, [np.nan, np.nan])[axis == "y"] = value
    return [parts for individual, parts in found.items() if individual != _LANDMARKS]
