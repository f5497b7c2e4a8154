"""Read Ultralytics' YOLO-pose data sets: a YAML file, and one text file per image.

A line is a class, a box (centre, width, height) and the keypoints, as shares of the image's size.
"""

from pathlib import Path
from typing import Any

import numpy as np

from mmfauna_data.errors import UserError
from mmfauna_data.files import read_text
from mmfauna_data.images import find_images
from mmfauna_data.labels.formats.parsing import coordinates, located, read_yaml
from mmfauna_data.labels.limits import MAX_KEYPOINTS
from mmfauna_data.labels.model import Animal, Labels, category_species
from mmfauna_data.labels.skeleton import Skeleton
from mmfauna_data.pictures import Picture


def read_yolo(config_path: Path, images: Path | None, split: str) -> Labels:
    """Read the images in the folder `images`, or by default the data set's ``train`` split."""
    config = read_yaml(config_path)
    root = config_path.absolute().parent
    with located(config_path):
        count, columns = _shape(config)
        skeleton = _skeleton(config, count)
        classes = _classes(config)
        split = split if config.get(split) else "train"
        folders = [images.absolute()] if images else _training_folders(config, root, split)

    pictures, animals = [], []
    for folder in folders:
        label_folder = _label_folder(folder)
        files = {
            path.relative_to(folder).with_suffix(".txt"): path for path in find_images([folder])
        }
        for text in sorted(label_folder.rglob("[!.]*.txt")):
            relative = text.relative_to(label_folder)
            if relative.name != "classes.txt":
                files.setdefault(relative, folder / relative.with_suffix(".jpg"))
        for relative, image in files.items():
            name = image.relative_to(root if image.is_relative_to(root) else folder).as_posix()
            pictures.append(Picture(image, name))
            text = label_folder / relative
            lines = read_text(text).splitlines() if text.is_file() else []
            for number, line in enumerate(lines, 1):
                if line.strip():
                    with located(f"{text}: line {number}"):
                        animals.append(_animal(line, pictures[-1], classes, count, columns))
    return Labels(
        config_path,
        skeleton,
        tuple(pictures),
        tuple(filter(None, animals)),
        split=None if images else split,
    )


def _shape(config: dict[Any, Any]) -> tuple[int, int]:
    match config.get("kpt_shape"):
        case [str(count), "2" | "3" as columns] if count in map(str, range(1, MAX_KEYPOINTS + 1)):
            return int(count), int(columns)
    raise UserError(f"'kpt_shape' must be [keypoints, 2 or 3], with at most {MAX_KEYPOINTS}.")


def _classes(config: dict[Any, Any]) -> dict[str, str]:
    names = config.get("names")
    if isinstance(names, list):
        names = {str(index): name for index, name in enumerate(names)}
    if not isinstance(names, dict) or not all(isinstance(name, str) for name in names.values()):
        raise UserError("'names' must list the classes.")
    return {index: category_species(name) for index, name in names.items()}


def _skeleton(config: dict[Any, Any], count: int) -> Skeleton:
    # Ultralytics lists names per class; sleap-io writes node_names.
    names = config.get("kpt_names") or config.get("node_names")
    if isinstance(names, dict):
        names, *others = names.values()
        if any(other != names for other in others):
            raise UserError("every class must have the same 'kpt_names'.")
    names = names or [f"keypoint_{index}" for index in range(count)]
    if not isinstance(names, list) or len(names) != count:
        raise UserError(f"'kpt_names' must name {count} keypoints, as 'kpt_shape' says.")

    if flips := config.get("flip_idx"):
        indices = [str(index) for index in range(count)]
        if (
            not isinstance(flips, list)
            or len(flips) != count
            or any(i not in flips for i in indices)
        ):
            raise UserError(f"'flip_idx' must hold each number from 0 to {count - 1} once.")
        # Converters write 0, 1, 2, ... when they know of no pairs, which says nothing.
        if pairs := [(names[i], names[j]) for i, j in enumerate(map(int, flips)) if i < j]:
            config = {"flip_pairs": pairs} | config
    return Skeleton.from_names(names, (), config)


def _training_folders(config: dict[Any, Any], root: Path, split: str) -> list[Path]:
    listed = config.get(split)
    base = config.get("path")
    bases = [root, root / base] if isinstance(base, str) else [root]
    folders = []
    for entry in listed if isinstance(listed, list) else [listed]:
        if not isinstance(entry, str) or not entry:
            raise UserError("'train' must name the folder of the training images.")
        # Roboflow writes "../train/images" for a folder beside the file.
        relative = entry.replace("\\", "/").removeprefix("../")
        folder = next((base / relative for base in bases if (base / relative).is_dir()), None)
        if folder is None:
            raise UserError(f"'train' is {entry!r}, but {root / relative} is not a folder.")
        folders.append(folder)
    return folders


def _label_folder(images: Path) -> Path:
    """The last ``images`` in the path becomes ``labels``."""
    parts = list(images.parts)
    if "images" not in parts:
        raise UserError(f"{images} must be in a folder named images, beside one named labels.")
    parts[-1 - parts[::-1].index("images")] = "labels"
    return Path(*parts)


def _animal(
    line: str, picture: Picture, classes: dict[str, str], count: int, columns: int
) -> Animal | None:
    index, *cells = line.split()
    if index not in classes:
        raise UserError(f"class {index[:40]} is not in the data set's 'names'.")
    values = coordinates(cells, "the line")
    if len(values) != 4 + count * columns or np.isnan(values[:4]).any():
        raise UserError(f"a class, a box and {count} keypoints of {columns} numbers are expected.")
    if values[2:4].max() > 2:
        raise UserError("the box is in pixels. YOLO's numbers are shares of the image's size.")
    try:
        size = np.array([picture.width, picture.height])
    except UserError:
        size = np.ones(2)  # The checks report the image. Other species can do without it.
    centre, extent = values[:2], values[2:4]
    box = np.concatenate([(centre - extent / 2) * size, (centre + extent / 2) * size])
    points = values[4:].reshape(count, columns)
    labelled = points[:, 2] > 0 if columns == 3 else (points >= 0).all(1) & points.any(1)
    pixels = np.where(np.reshape(labelled, (-1, 1)), points[:, :2] * size, np.nan)
    return Animal.from_points(picture, classes[index], pixels, box)
