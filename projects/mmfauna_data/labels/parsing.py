"""What the readers share: YAML, numbers, and errors that name their place."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from numpy.typing import NDArray

from mmfauna_data.errors import UserError
from mmfauna_data.files import read_text
from mmfauna_data.labels.limits import MAX_COORDINATE, MAX_YAML_BYTES
from mmfauna_data.labels.notes import Notes


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put `place` in front of any user's mistake raised inside."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{place}: {error}") from None


def read_yaml(path: Path) -> dict[Any, Any]:
    """Read a YAML (or JSON) mapping. Every scalar stays text, so a keypoint may be ``no``."""
    try:
        content = yaml.load(read_text(path, MAX_YAML_BYTES), yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    except RecursionError:
        raise UserError(f"{path} is nested too deeply.") from None
    if not isinstance(content, dict):
        raise UserError(f"{path} must hold 'key: value' lines.")
    return content


def coordinates(values: Any, what: str) -> NDArray[np.float32]:
    """Convert numbers to an array, in which None becomes NaN."""
    try:
        array = np.array(values, dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
        raise UserError(f"{what} must hold numbers only.") from None
    if (np.abs(array) > MAX_COORDINATE).any():
        raise UserError(f"{what} holds a number over {MAX_COORDINATE:.0e}, which is no pixel.")
    return array.astype(np.float32)


def image_size_of(width: Any, height: Any) -> tuple[int, int] | None:
    """The size that a file states for an image, unless it is missing or zero."""
    size = coordinates([width, height], "the image's size")
    return (int(size[0]), int(size[1])) if size.ndim == 1 and (size >= 1).all() else None


def pixel_points(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    """(K, 2) points, NaN where unlabelled, from rows of x, y and perhaps a visibility.

    Converters write 0, 0 or -1, -1 for a point that nobody placed, whatever its visibility.
    """
    points = rows[:, :2]
    placed = points.any(axis=1) & (points != -1).any(axis=1)
    visible = rows[:, 2] > 0 if rows.shape[1] == 3 else (points >= 0).all(axis=1)
    return np.where((placed & visible)[:, None], points, np.float32("nan"))


def note_placeholders(rows: NDArray[np.float32], place: str, notes: Notes) -> None:
    """Note the points that `pixel_points` leaves out although they are marked visible."""
    if rows.shape[1] == 3 and (np.isnan(pixel_points(rows)[:, 0]) & (rows[:, 2] > 0)).any():
        notes.add("Visible points at 0, 0 or -1, -1, read as unlabelled", place)


@contextmanager
def well_formed(place: object) -> Iterator[None]:
    """Like `located`, and report a missing field or one of the wrong type as the file's fault."""
    with located(place):
        try:
            yield
        except OSError as error:
            raise UserError(f"a file that it names can't be read: {error.strerror}.") from None
        except KeyError as error:
            raise UserError(f"{error} is missing. Export the labels again.") from None
        except (TypeError, ValueError, AttributeError, IndexError, OverflowError) as error:
            raise UserError(f"a value is not as the format has it ({error}).") from None
