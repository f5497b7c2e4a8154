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
