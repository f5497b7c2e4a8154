"""Read labels in any format."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mmfauna_data.errors import UserError
from mmfauna_data.files import read_bytes, read_json
from mmfauna_data.labels.formats.box_repairs import with_plausible_boxes
from mmfauna_data.labels.formats.coco import read_coco
from mmfauna_data.labels.formats.cvat import read_cvat
from mmfauna_data.labels.formats.deeplabcut import read_deeplabcut_project, read_deeplabcut_table
from mmfauna_data.labels.formats.label_studio import is_label_studio, read_label_studio
from mmfauna_data.labels.formats.labelme import is_labelme, read_labelme
from mmfauna_data.labels.formats.sleap import read_sleap
from mmfauna_data.labels.formats.yolo import is_yolo, read_yolo
from mmfauna_data.labels.model import Labels
from mmfauna_data.labels.names import UNNAMED, did_you_mean, species_name
from mmfauna_data.paths import files_below

_FORMATS = (
    "Give a COCO, Animal-Pose or Label Studio .json, a DeepLabCut project, .csv or .h5, "
    "a SLEAP .slp, a YOLO .yaml, a CVAT .xml, or a folder of LabelMe files."
)
#: Where exports keep their label files: converters, Label Studio and CVAT, then Roboflow.
_LABEL_FILES = ("*.json", "*.xml", "*.slp", "annotations/*.json", "*/_annotations.coco.json")
#: The words by which the path of a split's file is known.
_SPLIT_WORDS = {
    "train": {"train", "training"},
    "val": {"val", "valid", "validation"},
    "test": {"test"},
}
_ANIMAL_POSE_HELP = (
    " Animal-Pose is at https://sites.google.com/view/animal-pose/. Put its keypoints.json and "
    "images/ in {folder}, or set MMFAUNA_DATA to the folder that holds animalpose/."
)


def read_labels(
    path: Path | str,
    *,
    species: Sequence[str] = (),
    images: Path | str | None = None,
    split: str = "train",
) -> Labels:
    """Read a label file or project. `docs/file-formats.md` lists the formats.

    Args:
        path: The label file, or the project's folder.
        species: The species to keep. Where the file has none, the one name to give its animals.
        images: The folder of the images, if they are not where the format keeps them.
        split: Which part to read of a YOLO set, or of a folder with a file for each part:
            "train", "val" or "test". `Labels.split` says which was read.
    """
    path = Path(path)
    if split not in _SPLIT_WORDS:
        raise UserError(f"The split must be one of {', '.join(_SPLIT_WORDS)}, not {split!r}.")
    if not path.exists():
        hint = did_you_mean(path.name, (other.name for other in path.parent.glob("*")))
        if "animalpose" in path.parts:
            hint = _ANIMAL_POSE_HELP.format(folder=path.parent)
        raise UserError(f"{path} does not exist.{hint}")
    labels = with_plausible_boxes(_read(path, Path(images) if images else None, split))
    if not species:
        return labels
    if labels.species != (UNNAMED,):
        return labels.of_species(species)
    names = {species_name(name) for name in species}
    if len(names) > 1 or not all(names):
        raise UserError(f"{path} does not tell species apart, so give exactly one name for them.")
    return labels.named(names.pop())


def _read(path: Path, images: Path | None, split: str) -> Labels:
    if path.is_dir():
        return _read_folder(path, images, split)
    match path.suffix.lower():
        case ".json":
            return _read_json(path, images)
        case ".xml":
            return read_cvat(path, images)
        case ".csv" | ".h5":
            return read_deeplabcut_table(path, images)
        case ".slp":
            return read_sleap(path, images)
        case ".yaml" | ".yml":
            if is_yolo(path):
                return read_yolo(path, images, split)
            return read_deeplabcut_project(path, images)
        case ".zip":
            raise UserError(f"{path} is an archive. Unpack it, and name its folder.")
    raise UserError(f"{path} is not a label file. {_FORMATS}")


def _read_json(path: Path, images: Path | None) -> Labels:
    content = read_json(path)
    if is_labelme(content):
        return read_labelme(path, [path], images)
    if is_label_studio(content):
        return read_label_studio(path, content, images)
    return read_coco(path, images, content)


def _read_folder(folder: Path, images: Path | None, split: str) -> Labels:
    if (folder / "labeled-data").is_dir() and (folder / "config.yaml").is_file():
        return read_deeplabcut_project(folder / "config.yaml", images)
    if any(folder.glob("CollectedData*")):
        return read_deeplabcut_table(folder, images)
    if config := _yolo_config(folder):
        return read_yolo(config, images, split)
    # The images of one split of a YOLO set: images/val, valid/images, or val with its text files.
    whole = folder.resolve()
    if "images" in whole.parts[-2:] or any(folder.glob("*.txt")):
        for root in whole.parents[:2]:
            if config := _yolo_config(root):
                return read_yolo(config, whole, split)
    files = files_below(folder, {".json"})
    if any(b'"imagePath"' in read_bytes(file) for file in files[:5]):
        return read_labelme(folder, files, images)
    return _read_export(folder, images, split)


def _yolo_config(folder: Path) -> Path | None:
    """Among several, Ultralytics takes the one that is named as the folder."""
    configs = [path for path in sorted(folder.glob("[!.]*.y*ml")) if is_yolo(path)]
    preferred = [path for path in configs if path.stem in (folder.resolve().name, "data")]
    return next(iter(preferred or configs), None)


def _read_export(folder: Path, images: Path | None, split: str) -> Labels:
    """Read a folder's only label file, or the one that is named for `split`."""
    found = [path for pattern in _LABEL_FILES for path in sorted(folder.glob(pattern))]
    files = {path.relative_to(folder).as_posix(): path for path in found if path.name[0] != "."}
    if not files:
        raise UserError(f"{folder} holds no labels. {_FORMATS}")
    if len(files) == 1:
        return _read(next(iter(files.values())), images, split)
    for part in (split, "train"):
        names = [n for n in files if _SPLIT_WORDS[part] & set(re.findall("[a-z]+", n.lower()))]
        if len(names) == 1:
            labels = replace(_read(files[names[0]], images, part), split=part)
            missing = f"{folder} has no file for {split!r}, so {names[0]} is read."
            return labels if part == split else labels.noting(missing)
        if names:
            break
    raise UserError(f"{folder} holds several label files. Name one: {', '.join(list(files)[:8])}.")
