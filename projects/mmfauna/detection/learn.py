"""Teaching a detector file one more class."""

import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import mmfauna_runtime.openmmlab  # noqa: F401

import numpy as np
from mmengine.config import Config

from glvm_det.datasets.coco import write_coco_boxes
from glvm_det.datasets.labelled import LabelledImage
from glvm_det.engine.loop import DETECTOR_FILE
from glvm_det.features.hog import HogFeatures
from glvm_det.parts.storage import load_detector
from glvm_det.training.scenes import require_boxes
from mmfauna.detection.box_labels import read_boxes
from mmfauna_data.errors import UserError
from mmfauna_data.files import replacing
from mmfauna_data.images import image_size
from mmfauna_data.labels import species_name
from mmfauna_data.locking import only_writer
from mmfauna_data.paths import refuse_overwrite, require_writable
from mmfauna_data.progress import notice
from mmfauna_runtime.running import build_runner, load_config, shipped_config

_DEFAULT_CONFIG, _HOG_CONFIG = "detection/gdpm_dinov2.py", "detection/gdpm_hog.py"
_CELLS_PER_OBJECT, _MOST_CELLS = 16, 4000


@dataclass(frozen=True)
class LearnedClass:
    """What `learn_detector` did: a class, its boxes and images, and the file's classes now."""

    name: str
    boxes: int
    images: int
    model: Path
    classes: tuple[str, ...]

    def __str__(self) -> str:
        return (
            f"Learned {self.name} from {self.boxes} boxes in {self.images} images. "
            f"{self.model} finds {', '.join(self.classes)}."
        )


def learn_detector(
    labels: str | Path,
    name: str,
    model: str | Path,
    *,
    images: str | Path | None = None,
    config: str | Path | None = None,
    replace: bool = False,
    seed: int = 0,
) -> LearnedClass:
    """Create the detector file `model`, or add a class to it. Its other classes stay as they are.

    Args:
        labels: A VOC split file, a COCO file, or a pose label file or project.
        name: The class to learn, or the name of the animals where the file has none.
        images: The images' folder, if they are not where the format keeps them.
        config: A config to train by. By default `configs/detection/gdpm_dinov2.py`, or
            `gdpm_hog.py` beside it for a file that is on HOG. A file keeps its own features.
        replace: Whether to learn again a class that the file has.
    """
    labels, model, name = Path(labels), Path(model), name.strip()
    _check_arguments(labels, name, model, seed)
    lock = model.resolve().with_name(f".{model.resolve().name}.lock")
    with only_writer(model, lock), tempfile.TemporaryDirectory(prefix="mmfauna-") as scratch:
        folder = Path(scratch)
        known, default = _classes_and_config(model)
        if twin := next((k for k in known if species_name(k) == species_name(name)), None):
            if not replace:
                raise UserError(f"{model} already finds {twin!r}. Add --replace to learn it again.")
            name = twin
        settings = _training_config(config or shipped_config(default))
        labelled = read_boxes(labels, name, Path(images) if images else None, folder)
        try:
            require_boxes(name, labelled)
        except UserError as error:
            raise UserError(f"{labels}: {error}") from None
        if known:
            settings.load_from = str(model)
            if config:
                notice(f"{model} keeps its own features, so only the config's recipe is used.")
        elif not config:
            _zoom_in(settings.model.backbone, name, labelled)

        write_coco_boxes(boxes := folder / "boxes.json", labelled)
        dataset = {"type": "CocoBoxes", "ann_file": str(boxes), "metainfo": {"classes": (name,)}}
        settings.train_dataloader.dataset = dataset
        settings.merge_from_dict(
            {"work_dir": scratch, "train_cfg.recipe.seed": seed, "randomness.seed": seed}
        )
        trained = build_runner(settings).train()
        with replacing(model.resolve()) as partial:
            shutil.copyfile(folder / DETECTOR_FILE, partial)
    count = sum(len(image.boxes_of(name, difficult=False)) for image in labelled)
    return LearnedClass(name, count, len(labelled), model, tuple(trained.detector.names))


def _check_arguments(labels: Path, name: str, model: Path, seed: int) -> None:
    """Refuse now what would otherwise fail after the training."""
    if not name:
        raise UserError("--class is empty. Give the name of the class to learn.")
    if not 0 <= seed < 2**32:
        raise UserError(f"--seed is {seed}. Give a number from 0 to {2**32 - 1}.")
    if model.is_dir() or model.suffix.lower() == ".mat":
        raise UserError(f"{model} is a folder or a .mat model. Name a .safetensors file.")
    refuse_overwrite([model], [labels])
    require_writable(model)


def _classes_and_config(model: Path) -> tuple[list[str], str]:
    """The classes that a file has so far, and the shipped config that suits its features."""
    if not model.exists():
        return [], _DEFAULT_CONFIG
    detector = load_detector(model)
    is_hog = isinstance(detector.features, HogFeatures)
    return detector.names, _HOG_CONFIG if is_hog else _DEFAULT_CONFIG


def _training_config(path: str | Path) -> Config:
    """A detector config, without its validation and test sets."""
    config = load_config(path)
    if (config.get("train_cfg") or {}).get("type") != "DetectorTrainLoop":
        raise UserError(f"{path} does not train a detector. See configs/{_DEFAULT_CONFIG}.")
    for split in ("val", "test"):
        config.update({f"{split}_{part}": None for part in ("cfg", "dataloader", "evaluator")})
    return config


def _zoom_in(backbone: Config, name: str, images: Sequence[LabelledImage]) -> None:
    """Give the backbone more cells if the typical object would cover too few."""
    shares = [
        np.prod(box[2:] - box[:2]) / np.prod(image_size(image.path))
        for image in images
        for box in image.boxes_of(name, difficult=False)
    ]
    cells = round(_CELLS_PER_OBJECT / max(np.median(shares), _CELLS_PER_OBJECT / _MOST_CELLS))
    if cells > backbone.cells:
        backbone.cells = cells
        notice(f"The animals are small, so images are read in up to {cells} cells, which is slow.")
