"""Read labels in any format."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mmfauna_data.boxes import box_around
from mmfauna_data.errors import UserError
from mmfauna_data.labels.formats.coco import read_coco
from mmfauna_data.labels.formats.deeplabcut import read_deeplabcut_project, read_deeplabcut_table
from mmfauna_data.labels.formats.parsing import read_yaml
from mmfauna_data.labels.formats.sleap import read_sleap
from mmfauna_data.labels.formats.yolo import read_yolo
from mmfauna_data.labels.model import Labels
from mmfauna_data.labels.names import UNNAMED, species_name

_FORMATS = (
    "Give a COCO or Animal-Pose .json, a DeepLabCut project or CollectedData .csv, "
    "a SLEAP .slp, or a YOLO-pose .yaml."
)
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
    """Read a COCO, Animal-Pose, DeepLabCut, SLEAP or YOLO-pose file or project.

    Args:
        path: The label file, or the project's folder.
        species: The species to keep. Where the file has none, the one name to give its animals.
        images: The folder of the images, if they are not where the format keeps them.
        split: Which part of a YOLO data set: "train", "val" or "test".
    """
    path = Path(path)
    if not path.exists():
        hint = _ANIMAL_POSE_HELP.format(folder=path.parent) if "animalpose" in path.parts else ""
        raise UserError(f"{path} does not exist.{hint}")
    labels = _with_plausible_boxes(_read(path, Path(images) if images else None, split))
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
            return read_coco(path, images)
        case ".csv":
            return read_deeplabcut_table(path, images)
        case ".slp":
            return read_sleap(path, images)
        case ".yaml" | ".yml":
            if _is_yolo(path):
                return read_yolo(path, images, split)
            return read_deeplabcut_project(path, images)
    raise UserError(f"{path} is not a label file. {_FORMATS}")


def _read_folder(folder: Path, images: Path | None, split: str) -> Labels:
    if (folder / "labeled-data").is_dir() and (folder / "config.yaml").is_file():
        return read_deeplabcut_project(folder / "config.yaml", images)
    if any(folder.glob("CollectedData*")):
        return read_deeplabcut_table(folder, images)
    # A YOLO data set, or the images of one of its splits: images/val or valid/images.
    whole = folder.resolve()
    in_split = "images" in whole.parts[-2:]
    for root in (folder, *whole.parents[: 2 if in_split else 0]):
        if config := next(filter(_is_yolo, sorted(root.glob("*.y*ml"))), None):
            return read_yolo(config, images if root is folder else whole, split)
    raise UserError(f"{folder} is not a DeepLabCut or YOLO project. {_FORMATS}")


def _is_yolo(config: Path) -> bool:
    return bool({"kpt_shape", "names"} & read_yaml(config).keys())


def _with_plausible_boxes(labels: Labels) -> Labels:
    """Replace boxes with no area, and grow those derived from part of an animal.

    Such a box gets half its species' median side or more: a lone snout is not a tiny animal.
    """
    sides = defaultdict(list)
    for animal in labels.animals:
        sides[animal.species].append((animal.box[2:] - animal.box[:2]).max())
    floor = {species: float(np.median(values)) / 2 for species, values in sides.items()}

    animals, flat = [], 0
    for animal in labels.animals:
        has_area = bool((animal.box[2:] > animal.box[:2]).all())
        flat += not has_area
        if has_area and (animal.boxed or animal.labelled.all()):
            animals.append(animal)
        elif animal.labelled.any():
            box = box_around(animal.keypoints[animal.labelled], floor[animal.species])
            animals.append(replace(animal, box=box, boxed=False))
    notes = (
        (f"Boxes with no area: {flat} ignored, for boxes around their keypoints.",) if flat else ()
    )
    return replace(labels, animals=tuple(animals), notes=labels.notes + notes)
