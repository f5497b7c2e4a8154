"""Saving results in the format that a file's name asks for."""

from collections.abc import Callable, Iterable
from pathlib import Path

from mmfauna.results.coco import write_coco
from mmfauna.results.deeplabcut import write_deeplabcut
from mmfauna.results.model import Results
from mmfauna.results.sleap import write_sleap
from mmfauna_data.errors import UserError
from mmfauna_data.files import replacing
from mmfauna_data.paths import refuse_overwrite, require_writable

_WRITERS: dict[str, Callable[[Results, Path], None]] = {
    ".json": write_coco,
    ".csv": write_deeplabcut,
    ".slp": write_sleap,
}


def check_destination(path: Path, inputs: Iterable[Path]) -> None:
    """Raise now if results could not be saved at `path` later."""
    if path.suffix.lower() not in _WRITERS or path.is_dir():
        raise UserError(
            f"{path} names no format. Name a file that ends in .json (COCO), "
            ".csv (DeepLabCut) or .slp (SLEAP)."
        )
    refuse_overwrite([path], inputs)
    require_writable(path)


def save_results(results: Results, path: Path) -> None:
    """Write `results`, replacing a file at `path` only once the new one is whole."""
    check_destination(path, results.inputs)
    with replacing(path) as partial:
        _WRITERS[path.suffix.lower()](results, partial)
