"""Saving results in the format that a file's name asks for."""

from collections.abc import Callable, Iterable
from pathlib import Path

from mmfauna.results.coco import write_coco
from mmfauna.results.deeplabcut import write_deeplabcut_csv, write_deeplabcut_h5
from mmfauna.results.sleap import write_sleap
from mmfauna.results.store import PredictionStore
from mmfauna_data.errors import UserError
from mmfauna_data.outputs import check_outputs, writing_output

WRITERS: dict[str, Callable[[PredictionStore, Path], None]] = {
    ".json": write_coco,
    ".csv": write_deeplabcut_csv,
    ".h5": write_deeplabcut_h5,
    ".slp": write_sleap,
}


class Results(PredictionStore):
    """What `predict` returns: a `Prediction` for each frame when iterated, and `save`."""

    def save(self, path: str | Path, job: str = "") -> None:
        """Write COCO (`.json`), DeepLabCut (`.csv`, `.h5`) or SLEAP (`.slp`), as the suffix says.

        Only an unchanged result of MMFauna is replaced, and only once the new file is whole.
        `job` is as for `writing_output`.
        """
        path = Path(path)
        check_destination(path, self.inputs)
        with writing_output(path, job) as partial:
            WRITERS[path.suffix.lower()](self, partial)


def check_destination(path: Path, inputs: Iterable[Path]) -> None:
    """Raise now if results could not be saved at `path` later."""
    if path.suffix.lower() not in WRITERS or path.is_dir():
        raise UserError(
            f"{path} names no format. Name a file that ends in .json (COCO), "
            ".csv or .h5 (DeepLabCut), or .slp (SLEAP)."
        )
    check_outputs([path], inputs)
