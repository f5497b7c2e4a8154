"""Read Ultralytics' YOLO data sets: a YAML file, and one text file for each image.

A line is a class, a box (centre, width, height) and the keypoints, as shares of the image's size.
"""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mmfauna_data.boxes import cxcywh_to_xyxy
from mmfauna_data.errors import UserError
from mmfauna_data.files import read_text
from mmfauna_data.labels.formats.yolo_files import label_file, split_images, strays, under
from mmfauna_data.labels.limits import MAX_CLASSES, MAX_KEYPOINTS
from mmfauna_data.labels.model import Animal, Labels
from mmfauna_data.labels.names import UNNAMED, category_species, is_numbered, numbered_names
from mmfauna_data.labels.notes import Notes
from mmfauna_data.labels.parsing import (
    coordinates,
    located,
    note_placeholders,
    pixel_points,
    read_yaml,
)
from mmfauna_data.labels.skeleton import Skeleton
from mmfauna_data.pictures import Picture

#: How YAML files say that a key has no value.
_NOTHING: tuple[Any, ...] = ("", "null", "Null", "NULL", "None", "~", [], {})


class _Class(NamedTuple):
    name: str
    skeleton: Skeleton


def is_yolo(config_path: Path) -> bool:
    """Whether a YAML file describes a YOLO data set."""
    return bool({"kpt_shape", "names", "nc"} & read_yaml(config_path).keys())


def read_yolo(config_path: Path, images: Path | None, split: str) -> Labels:
    """Read the images in the folder `images`, or else `split`, or ``train`` if there is none."""
    config = {key: value for key, value in read_yaml(config_path).items() if value not in _NOTHING}
    if "validation" in config:
        config.setdefault("val", config["validation"])
    root, notes = config_path.absolute().parent, Notes()
    if not images and split != "train" and config.get(split) in (None, config.get("train")):
        notes.add("Splits with no images of their own, for which 'train' is read", split)
        split = "train"
    with located(config_path):
        shape = _shape(config)
        classes = _classes(config, shape[0], notes)
        files = under(images.absolute()) if images else split_images(config, root, split)
        if not files:
            raise UserError(f"{images or repr(split)} has no images. Check the path.")

    pictures, posed, faults, texts = [], [], [], 0
    for image in files:
        picture = Picture(image, _name(image, root))
        text = label_file(image)
        try:
            if text.is_file():
                texts += 1
                posed += _animals(text, picture, classes, shape, notes)
            pictures.append(picture)
        except UserError as error:
            faults.append(str(error))
    # Ultralytics skips a faulty file too. So many of them point to a mistake in the whole set.
    if faults and 2 * len(faults) >= texts:
        raise UserError(faults[0])
    if not texts:
        notes.add("No image has a label file. They were looked for as", str(label_file(files[0])))
    notes.add("Faulty label files, left out with their images", *faults)
    if images or ".txt" not in str(config[split]):  # A list may well skip some of a folder.
        notes.add("Label files with no image, left out", *(_name(p, root) for p in strays(files)))
    skeleton = next(iter(classes.values())).skeleton
    labels = Labels(config_path, skeleton, tuple(pictures), (), split=None if images else split)
    with located(config_path):
        return labels.with_animals(posed).noting(*notes.sentences())


def _name(path: Path, root: Path) -> str:
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


def _shape(config: dict[Any, Any]) -> tuple[int, int]:
    """The number of keypoints, and of numbers for each. A set for detection has none."""
    match config.get("kpt_shape"):
        case None:
            return 0, 2
        case [str(count), "2" | "3" as columns] if count in map(str, range(1, MAX_KEYPOINTS + 1)):
            return int(count), int(columns)
    raise UserError(f"'kpt_shape' must be [keypoints, 2 or 3], with at most {MAX_KEYPOINTS}.")


def _class_names(config: dict[Any, Any]) -> dict[int, str]:
    names = config.get("names")
    if names is None and config.get("nc") in [str(n) for n in range(1, MAX_CLASSES + 1)]:
        count = int(config["nc"])
        names = [f"class_{index}" for index in range(count)] if count > 1 else [UNNAMED]
    if isinstance(names, list):
        names = {str(index): name for index, name in enumerate(names)}
    if not isinstance(names, dict) or not all(
        isinstance(name, str) and index.isdecimal() and len(index) < 10
        for index, name in names.items()
    ):
        raise UserError("'names' must list the classes, or 'nc' must count them.")
    return {int(index): name.strip() for index, name in names.items()}


def _classes(config: dict[Any, Any], count: int, notes: Notes) -> dict[int, _Class]:
    # Ultralytics lists names by class; sleap-io writes node_names.
    listed = config.get("kpt_names") or config.get("node_names")
    classes, keypoints = _class_names(config), {}
    for index, name in classes.items():
        own = listed.get(str(index), listed.get(name)) if isinstance(listed, dict) else listed
        own = own or numbered_names(count)
        if not isinstance(own, list) or len(own) > count:
            raise UserError(f"'kpt_names' must name {count} keypoints, as 'kpt_shape' says.")
        keypoints[index] = Skeleton(tuple(own)).keypoints

    swaps = _flip_swaps(config, count, notes)
    skeletons = {}
    for names in (distinct := set(keypoints.values())):
        # One flip_idx can't be right for classes with different keypoints.
        applies = len(names) == count and (len(distinct) == 1 or all(map(is_numbered, names)))
        pairs = [(names[i], names[j]) for i, j in swaps] if applies else []
        declared = {"flip_pairs": pairs} | config if pairs else config
        skeletons[names] = Skeleton.from_names(names, (), declared)
    return {index: _Class(name, skeletons[keypoints[index]]) for index, name in classes.items()}


def _flip_swaps(config: dict[Any, Any], count: int, notes: Notes) -> list[tuple[int, int]]:
    """The pairs in ``flip_idx``. Converters that know of none write 0, 1, 2, which says nothing."""
    listed, numbers = config.get("flip_idx"), [str(index) for index in range(count)]
    if listed is None:
        return []
    if isinstance(listed, list) and len(listed) == count and all(n in numbers for n in listed):
        mirror = [int(number) for number in listed]
        if all(mirror[other] == index for index, other in enumerate(mirror)):
            return [(index, other) for index, other in enumerate(mirror) if index < other]
    notes.add("Settings that are not used", f"'flip_idx' does not pair off {count} keypoints")
    return []


def _animals(
    text: Path, picture: Picture, classes: dict[int, _Class], shape: tuple[int, int], notes: Notes
) -> list[tuple[Animal, Skeleton]]:
    try:
        size = np.array([picture.width, picture.height])
    except UserError:
        size = np.ones(2)  # The checks report the image. Other species can do without it.
    posed, seen = [], set()
    for number, line in enumerate(read_text(text).splitlines(), 1):
        if not line.strip():
            continue
        place = f"{text.name}, line {number}"
        with located(f"{text}: line {number}"):
            values = coordinates(line.split(), "the line")
            if values[0] not in classes:
                raise UserError(f"class {line.split()[0][:40]} is not in the data set's 'names'.")
            name, skeleton = classes[int(values[0])]
            box, rows = _numbers(values[1:], shape, len(skeleton))
        if values.tobytes() in seen:
            notes.add("Repeated lines, read once", place)
            continue
        seen.add(values.tobytes())
        note_placeholders(rows, place, notes)
        points, edges = size * pixel_points(rows), np.tile(size, 2) * cxcywh_to_xyxy(box)
        if animal := Animal.from_points(picture, category_species(name), points, edges, None, name):
            posed.append((animal, skeleton))
    return posed


def _numbers(
    values: np.ndarray, shape: tuple[int, int], named: int
) -> tuple[np.ndarray, np.ndarray]:
    """A line's box, and the rows of the keypoints that its class names. The rest is padding."""
    count, columns = shape
    if len(values) not in (4, 4 + count * columns) or np.isnan(values[:4]).any():
        if not count:
            raise UserError("this is not a class and a box. A pose set needs 'kpt_shape'.")
        raise UserError(f"a class, a box and {count} keypoints of {columns} numbers are expected.")
    if values[:4].max() > 2:
        raise UserError("the box is in pixels. YOLO's numbers are shares of the image's size.")
    rows = values[4:].reshape(shape) if len(values) > 4 else np.zeros(shape, np.float32)
    labelled = np.isfinite(pixel_points(rows)[:, 0])
    if (rows[labelled, :2] > 2).any():
        raise UserError("a point is in pixels. YOLO's numbers are shares of the image's size.")
    if labelled[named:].any():
        raise UserError(
            f"'kpt_names' has only {named} names for this class, but more are labelled."
        )
    return values[:4], rows[:named]
