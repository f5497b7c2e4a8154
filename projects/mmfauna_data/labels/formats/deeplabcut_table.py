"""Parse one ``CollectedData`` table of DeepLabCut or Lightning Pose.

The CSV is parsed here because sleap-io 0.9 pairs labels with the wrong images once one image is
missing.
"""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np
from numpy.typing import NDArray

from mmfauna_data.errors import UserError
from mmfauna_data.files import read_text
from mmfauna_data.labels.formats.pandas_hdf import read_hdf_rows
from mmfauna_data.labels.parsing import coordinates, located

#: pandas may have put a column of row numbers before it.
_HEADER_START = re.compile(r'^[,;\t]?"?scorer *"?([,;\t])', re.IGNORECASE | re.MULTILINE)
_EMPTY = {"", "nan", "na", "n/a", "#n/a", "null", "none", "<na>"}
#: What pandas calls a header cell that was empty.
_UNNAMED = re.compile(r"Unnamed: \d+(_level_\d+)?")
_AXES = ("x", "y", "visible")

_Rows = Iterator[tuple[int, list[str]]]


@dataclass(frozen=True)
class Table:
    """The content of one table.

    Attributes:
        columns: The individual ("" if the table has none) and the body part of each point.
        images: Each row's image, with forward slashes.
        points: (rows, columns, 2), NaN where a cell is empty.
        hidden: (rows, columns), True where Lightning Pose's `visible` is 0 or 1. That program
            then takes no notice of the coordinates.
        unread: The titles of other columns: a lab's notes, or the likelihoods of refinement.
    """

    path: Path
    scorer: str
    columns: list[tuple[str, str]]
    images: list[str]
    points: NDArray[np.float32]
    hidden: NDArray[np.bool_]
    unread: list[str]


def read_table(path: Path) -> Table:
    """Read a ``.csv`` or ``.h5`` table."""
    text = "" if path.suffix.lower() == ".h5" else read_text(path)
    with located(path):
        if path.suffix.lower() == ".h5":
            return _parse(path, enumerate(read_hdf_rows(path), 1), decimal_mark=".")
        if (start := _HEADER_START.search(text)) is None:
            raise UserError("this is not a DeepLabCut table: no row starts with 'scorer'.")
        # Spreadsheets separate with semicolons or tabs where the decimal mark may be a comma.
        return _parse(path, _csv_rows(text, start), decimal_mark="." if start[1] == "," else ",")


def _csv_rows(text: str, start: re.Match[str]) -> _Rows:
    """The rows from the header on, each with its line number."""
    lines_before = text.count("\n", 0, start.start())
    first_column = 1 if start[0].startswith(start[1]) else 0
    lines = io.StringIO(text[start.start() :])
    reader = csv.reader(lines, delimiter=start[1], skipinitialspace=True)
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row[first_column:]]):
                yield lines_before + reader.line_num, cells
    except csv.Error as error:
        raise UserError(f"line {lines_before + reader.line_num}: {error}.") from None


def _parse(path: Path, rows: _Rows, decimal_mark: str) -> Table:
    header = _header(rows)
    places = _point_columns(header)
    if "likelihood" in header["coords"] and not path.name.casefold().startswith("collecteddata"):
        raise UserError("this table holds predictions, not labels. Use a CollectedData file.")
    used = [place for axes in places.values() for place in axes.values()]
    first = min(used)
    titles = {column: cell for row in header.values() for column, cell in enumerate(row) if cell}
    width = max(titles) + 1
    images, values = [], []
    for line, row in rows:
        name = "/".join(filter(None, row[:first])).replace("\\", "/")
        if not any(row[first:]) and not PurePosixPath(name).suffix:
            continue  # pandas puts the index's own name in a row of its own.
        with located(f"line {line}"):
            if not name:
                raise UserError("the row does not name its image.")
            if any(row[width:]):
                raise UserError(f"there are {len(row)} cells, and {width} in the header.")
            cells = dict(enumerate(row))  # Spreadsheets leave out the empty cells at a row's end.
            numbers = [
                _number(cells.get(axes.get(axis, -1), ""), f"{part}'s {axis}", decimal_mark)
                for (_, part), axes in places.items()
                for axis in ("x", "y", "visible")
            ]
            values.append(coordinates(numbers, "the row"))
        images.append(name)
    table = np.array(values, np.float32).reshape(len(images), len(places), 3)
    hidden = table[..., 2] < 2
    scorer = next(filter(None, header.get("scorer", [])[first:]), "")
    unread = {title for column, title in titles.items() if column > first and column not in used}
    return Table(path, scorer, list(places), images, table[..., :2], hidden, sorted(unread))


def _header(rows: _Rows) -> dict[str, list[str]]:
    """Take the header's rows, and return them by their first cell."""
    header = {}
    for _, row in rows:
        header[row[0].casefold()] = ["" if _UNNAMED.fullmatch(cell) else cell for cell in row]
        if "coords" in header:
            break
    if not {"bodyparts", "coords"} <= header.keys():
        raise UserError("the header needs a 'bodyparts' row and then a 'coords' row.")
    return header | {"coords": [cell.casefold() for cell in header["coords"]]}


def _point_columns(header: dict[str, list[str]]) -> dict[tuple[str, str], dict[str, int]]:
    """For each individual's body part, the column of each axis."""

    def name_at(level: str, column: int) -> str:
        """A spreadsheet's merged cells have their text only in the first."""
        return next(filter(None, reversed(header.get(level, [])[1 : column + 1])), "")

    places: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)
    for column, axis in enumerate(header["coords"]):
        if axis not in _AXES:
            continue
        individual, part = name_at("individuals", column), name_at("bodyparts", column)
        if axis in places[individual, part]:
            raise UserError(f"the header gives {part!r} two {axis} columns. Remove one.")
        places[individual, part][axis] = column
    if not places or not all(
        part and {"x", "y"} <= set(axes) for (_, part), axes in places.items()
    ):
        raise UserError("the header must give each body part one x column and one y column.")
    return dict(places)


def _number(cell: str, what: str, decimal_mark: str) -> float:
    try:
        return np.nan if cell.casefold() in _EMPTY else float(cell.replace(decimal_mark, "."))
    except ValueError:
        raise UserError(f"{what} is {cell[:40]!r}, which is not a number.") from None
