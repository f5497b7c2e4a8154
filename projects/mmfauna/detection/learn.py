"""Teaching a detector file one more class."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import mmfauna_runtime.openmmlab  # noqa: F401

import numpy as np
from mmengine.config import Config

from glvm_det.datasets.labelled import LabelledImage
from glvm_det.datasets.registered import BoxList
from glvm_det.parts.storage import is_detector_file, load_detector, save_detector
from glvm_det.training.class_images import require_boxes
from mmfauna.detection.box_labels import read_boxes
from mmfauna_data.boxes import box_area
from mmfauna_data.errors import UserError
from mmfauna_data.labels import species_name
from mmfauna_data.locking import only_writer
from mmfauna_data.paths import require_writable
from mmfauna_data.progress import notice
from mmfauna_runtime.running import build_runner, load_config, shipped_config

_DEFAULT_CONFIG = "detection/gdpm_dinov2.py"
_CONFIG_FOR_FEATURES = {"backbone": _DEFAULT_CONFIG, "hog": "detection/gdpm_hog.py"}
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
    device: str | None = None,
) -> LearnedClass:
    """Create the detector file `model`, or add a class to it. Its other classes stay as they are.

    Args:
        labels: A VOC split file, or any other label file or project, of boxes or of poses.
        name: The class to learn, or the name of the animals where the file has none.
        images: The images' folder, if they are not where the format keeps them.
        config: A config to train by. By default `configs/detection/gdpm_dinov2.py`, or
            `gdpm_hog.py` beside it for a file that is on HOG. A file keeps its own features.
        replace: Whether to learn again a class that the file has.
        seed: Seeds every random choice.
        device: Where the backbone runs. By default on a GPU, if there is one that works.
    """
    labels, model, name = Path(labels), Path(model), name.strip()
    _check_arguments(name, model, seed)
    lock = model.resolve().with_name(f".{model.resolve().name}.lock")
    with only_writer(model, lock, remove=True):
        known, default_config = _classes_and_config(model)
        name = _class_name(name, known, model, replace)
        settings = _training_config(config or shipped_config(default_config), seed)
        labelled = read_boxes(labels, name, Path(images) if images else None)
        try:
            require_boxes(name, labelled)
        except UserError as error:
            raise UserError(f"{labels}: {error}") from None
        if known:
            settings.load_from = str(model)
            if config:
                notice(f"{model} keeps its own features, so only the config's recipe is used.")
        elif not config:
            _raise_resolution(settings.model.backbone, name, labelled)

        with tempfile.TemporaryDirectory(prefix="mmfauna-") as work_dir:
            settings.work_dir = work_dir
            runner = build_runner(settings, device)
            runner.give_dataset(BoxList(labelled, metainfo={"classes": (name,)}))
            runner.train()
            detector = runner.unwrap_model().detector
        save_detector(detector, model.resolve())
    count = sum(len(image.boxes_of(name, difficult=False)) for image in labelled)
    return LearnedClass(name, count, len(labelled), model, tuple(detector.names))


def _check_arguments(name: str, model: Path, seed: int) -> None:
    """Refuse now what would otherwise fail after the training."""
    if not name:
        raise UserError("--class is empty. Give the name of the class to learn.")
    if not 0 <= seed < 2**32:
        raise UserError(f"--seed is {seed}. Give a number from 0 to {2**32 - 1}.")
    if model.is_dir() or model.suffix.lower() == ".mat":
        raise UserError(f"{model} is a folder or a .mat model. Name a .safetensors file.")
    if model.exists() and not is_detector_file(model):
        raise UserError(
            f"{model} exists, and is not a whole detector file of MMFauna, so it is left as it is. "
            "Choose another name."
        )
    require_writable(model)


def _classes_and_config(model: Path) -> tuple[list[str], str]:
    """The classes that a file has so far, and the shipped config that suits its features."""
    if not model.exists():
        return [], _DEFAULT_CONFIG
    detector = load_detector(model)
    return detector.names, _CONFIG_FOR_FEATURES[detector.features.kind]


def _class_name(name: str, known: Sequence[str], model: Path, replace: bool) -> str:
    """The name to store: the file's own spelling, if it has the class already."""
    for other in known:
        if species_name(other) == species_name(name):
            if not replace:
                raise UserError(f"{model} already finds {other!r}. Add --replace to learn it anew.")
            return other
    return name


def _training_config(path: str | Path, seed: int) -> Config:
    """A detector config, without its validation and test sets."""
    config = load_config(path)
    if (config.get("train_cfg") or {}).get("type") != "DetectorTrainLoop":
        raise UserError(f"{path} does not train a detector. See configs/{_DEFAULT_CONFIG}.")
    for split in ("val", "test"):
        config.update({f"{split}_{part}": None for part in ("cfg", "dataloader", "evaluator")})
    config.merge_from_dict({"train_cfg.recipe.seed": seed, "randomness.seed": seed})
    return config


def _raise_resolution(backbone: Config, name: str, images: Sequence[LabelledImage]) -> None:
    """Give the backbone more cells if the typical object would cover too few."""
    shares = [
        box_area(box) / (image.picture.width * image.picture.height)
        for image in images
        for box in image.boxes_of(name, difficult=False)
    ]
    typical_share = max(np.median(shares), 1e-9)
    cells = min(round(_CELLS_PER_OBJECT / typical_share), _MOST_CELLS)
    if cells > backbone.cells:
        backbone.cells = cells
        notice(f"The animals are small, so images are read in up to {cells} cells, which is slow.")
