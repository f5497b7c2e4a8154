"""Read COCO files of keypoints or boxes, and Animal-Pose's file, which only looks like one.

Animal-Pose maps image ids to names, gives boxes as corners and nests its keypoint triples.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmfauna_data.boxes import xywh_to_xyxy
from mmfauna_data.errors import UserError
from mmfauna_data.files import read_json
from mmfauna_data.labels.formats.box_repairs import join_label_studio_boxes, settle_boxes
from mmfauna_data.labels.model import Animal, IgnoredBox, Labels
from mmfauna_data.labels.names import category_species, numbered_names
from mmfauna_data.labels.notes import Notes
from mmfauna_data.labels.parsing import (
    coordinates,
    image_size_of,
    located,
    note_placeholders,
    pixel_points,
)
from mmfauna_data.labels.skeleton import Skeleton
from mmfauna_data.paths import locate_files
from mmfauna_data.pictures import Picture

_IGNORE_FLAGS = ("iscrowd", "ignore", "difficult")
_PREDICTIONS = "Annotations that look like predictions, read as labels whether corrected or not"

_Record = dict[str, Any]


class _Category(NamedTuple):
    """A class, and how many numbers its annotations give for a keypoint: 2 or 3."""

    name: str
    skeleton: Skeleton
    columns: int


def read_coco(path: Path, images: Path | None, content: Any = None) -> Labels:
    """Read a COCO or Animal-Pose file. `content` is its JSON, if that is parsed already."""
    content = read_json(path) if content is None else content
    notes = Notes()
    with located(path):
        if not isinstance(content, dict) or "images" not in content:
            raise UserError("this is not a COCO file: it has no 'images'.")
        official = isinstance(content["images"], dict)
        if official:
            content["images"] = [{"id": i, "file_name": n} for i, n in content["images"].items()]
        records = _by_id(content, "images")
        pictures = _pictures(records, [images] if images else _folders(path))
        annotations = _records(content, "annotations")
        categories = _categories(_by_id(content, "categories"), annotations, official, notes)
        posed, ignored = [], []
        for number, annotation in enumerate(annotations):
            with located(f"annotations[{number}]"):
                picture = _referred(annotation, "image_id", pictures)
                category = _referred(annotation, "category_id", categories)
                animal = _animal(annotation, picture, category, official, notes)
            if animal is None:
                notes.add("Annotations with no box and no keypoint, left out", picture.name)
            elif any(annotation.get(flag) not in (None, 0, "0", "") for flag in _IGNORE_FLAGS):
                ignored.append(IgnoredBox(picture, category.name, animal.box))
                notes.add(IgnoredBox.NOTE, picture.name)
            else:
                posed.append((animal, category.skeleton))
        ids = _whole_numbers(categories)
        labels = Labels(
            path,
            next((category.skeleton for category in categories.values()), Skeleton(())),
            tuple(dict.fromkeys(pictures.values())),
            (),
            category_ids={category_species(categories[key].name): ids[key] for key in ids},
            ignored=tuple(ignored),
            incomplete=frozenset(
                pictures[i] for i in records if records[i].get("complete") is False
            ),
        ).with_animals(join_label_studio_boxes(posed, notes))
    return settle_boxes(labels.noting(*notes.sentences()), corners=official)


def _folders(path: Path) -> list[Path]:
    """Where data sets keep their images: beside the file, or beside the file's folder.

    The names in our own results start from the working folder.
    """
    here = path.absolute().parent
    subset = re.sub(r"^(person_keypoints|instances)_", "", path.stem)
    split = re.split(r"[_-]", path.stem)[-1]
    usual = (f"images/{subset}", f"images/{split}", "images", subset, split, "", "data")
    return [*(base / name for base in (here, here.parent) for name in usual), Path.cwd()]


def _records(content: _Record, key: str) -> list[_Record]:
    records = content.get(key)
    if not isinstance(records, list) or not all(isinstance(record, dict) for record in records):
        raise UserError(f"'{key}' must be a list of objects.")
    return records


def _identifier(value: Any) -> str:
    """Ids 7, 7.0 and "7" are one."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _whole_numbers(identifiers: Collection[str]) -> dict[str, int]:
    """The ids as numbers, which results can keep; none unless all are numbers."""
    whole = all(re.fullmatch(r"0|[1-9][0-9]{0,17}", identifier) for identifier in identifiers)
    return {identifier: int(identifier) for identifier in identifiers if whole}


def _by_id(content: _Record, key: str) -> dict[str, _Record]:
    records: dict[str, _Record] = {}
    for number, record in enumerate(_records(content, key)):
        if record.get("id") is None:
            raise UserError(f"{key}[{number}] has no 'id'.")
        if records.setdefault(_identifier(record["id"]), record) != record:
            raise UserError(f"{key}[{number}] repeats id {record['id']}. Give each its own id.")
    return records


def _referred(annotation: _Record, key: str, records: dict[str, Any]) -> Any:
    if key not in annotation:
        raise UserError(f"'{key}' is missing.")
    identifier = _identifier(annotation[key])
    if identifier not in records:
        raise UserError(f"{key} {identifier[:40]} is not listed in the file.")
    return records[identifier]


def _pictures(records: dict[str, _Record], folders: list[Path]) -> dict[str, Picture]:
    for identifier, record in records.items():
        if not isinstance(record.get("file_name"), str) or not record["file_name"].strip():
            raise UserError(f"image {identifier} has no 'file_name'.")
    paths = locate_files((record["file_name"] for record in records.values()), folders)
    pictures, numbers = {}, _whole_numbers(records)
    for identifier, record in records.items():
        with located(f"image {identifier}"):
            size = image_size_of(record.get("width"), record.get("height"))
        name = record["file_name"]
        upright = record.get("upright") is not False  # Our writer's mark for an ignored EXIF tag.
        number = numbers.get(identifier)
        pictures[identifier] = Picture(paths[name], name, size, number, upright=upright)
    return pictures


def _categories(
    records: dict[str, _Record], annotations: Sequence[_Record], official: bool, notes: Notes
) -> dict[str, _Category]:
    """The categories in use. Roboflow and CVAT list others, which are no species."""
    poses = defaultdict(list)
    for annotation in annotations:
        poses[_identifier(annotation.get("category_id"))].append(annotation.get("keypoints"))
    categories = {}
    for identifier, record in records.items():
        if annotations and identifier not in poses:
            continue
        with located(f"category {identifier}"):
            if not isinstance(record.get("name"), str):
                raise UserError("'name' must give the species.")
            listed = record.get("keypoints") or []
            if not isinstance(listed, list) or not all(isinstance(n, str | int) for n in listed):
                raise UserError("'keypoints' must be a list of names.")
            count, columns = _layout([pose for pose in poses[identifier] if pose], len(listed))
            names = [str(name).strip() for name in listed] or numbered_names(count)
            skeleton = Skeleton.from_names(names, _edges(record, names, official, notes), record)
            categories[identifier] = _Category(record["name"].strip(), skeleton, columns)
    return categories


def _layout(poses: Sequence[Any], named: int) -> tuple[int, int]:
    """The number of keypoints, and of numbers for each. Some converters give no visibility."""
    try:
        values = coordinates(poses[:1000], "'keypoints'")
    except UserError:  # The faulty annotation is named when it is read.
        return named or (len(poses[0]) // 3 if isinstance(poses[0], list) else 0), 3
    if not values.size or values.ndim == 1:
        return named, 3
    size = values[0].size
    if values.ndim == 3 and values.shape[2] in (2, 3):
        return named or values.shape[1], values.shape[2]
    has_visibility = size % 3 == 0 and not (values.reshape(-1, 3)[:, 2] > 2).any()
    is_pairs = not has_visibility and (size == 2 * named if named else size % 2 == 0)
    columns = 2 if is_pairs else 3
    return named or size // columns, columns


def _edges(category: _Record, names: list[str], official: bool, notes: Notes) -> list[list[str]]:
    """COCO counts keypoints from one, but many files count from zero, and some use the names."""
    listed = category.get("skeleton") or []
    if not isinstance(listed, list):
        raise UserError("'skeleton' must list pairs of keypoints.")
    pairs = [list(map(_identifier, edge)) if isinstance(edge, list) else [] for edge in listed]
    first = 0 if official or any("0" in pair for pair in pairs) else 1
    known = {name: name for name in names} | {str(n): name for n, name in enumerate(names, first)}
    edges = []
    for edge, pair in zip(listed, pairs, strict=True):
        if len(pair) == 2 and all(end in known for end in pair):
            edges.append([known[end] for end in pair])
        else:
            case = f"{str(edge)[:40]} of {category['name']}"
            notes.add("Edges that do not join two keypoints, left out", case)
    return edges


def _animal(
    annotation: _Record, picture: Picture, category: _Category, corners: bool, notes: Notes
) -> Animal | None:
    shape = (len(category.skeleton), category.columns)
    values = coordinates(annotation.get("keypoints") or np.zeros(shape), "'keypoints'")
    if values.shape not in (shape, (shape[0] * shape[1],)):
        raise UserError(
            f"'keypoints' has {values.size} numbers, but its category has {shape[0]} keypoints, "
            "each of which needs x, y and a visibility."
        )
    note_placeholders(values.reshape(shape), picture.name, notes)
    if "keypoint_scores" in annotation or annotation.get("score") not in (None, 1):
        notes.add(_PREDICTIONS, picture.name)
    points, box = pixel_points(values.reshape(shape)), _box(annotation, corners)
    species = category_species(category.name)
    return Animal.from_points(picture, species, points, box, _individual(annotation), category.name)


def _box(annotation: _Record, corners: bool) -> NDArray[np.floating] | None:
    box = coordinates(annotation.get("bbox") or [], "'bbox'")
    if not box.any() or np.isnan(box).all():
        return None
    if box.shape != (4,) or np.isnan(box).any():
        raise UserError("'bbox' must be four numbers.")
    return box if corners else xywh_to_xyxy(box)


def _individual(annotation: _Record) -> str | None:
    """Our own ``individual``, or a ``track_id``, which CVAT keeps among the attributes."""
    if isinstance(annotation.get("individual"), str):
        return str(annotation["individual"])
    attributes = annotation.get("attributes")
    track = (attributes if isinstance(attributes, dict) else {}).get("track_id")
    track = annotation.get("track_id", track)
    return None if track in (None, -1) else f"track_{_identifier(track)}"
