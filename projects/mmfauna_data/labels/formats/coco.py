"""Read COCO keypoint files, and Animal-Pose's official file, which only looks like one.

Animal-Pose maps image ids to names, gives boxes as corners and nests its keypoint triples.
"""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmfauna_data.errors import UserError
from mmfauna_data.files import read_json
from mmfauna_data.labels.formats.box_conventions import settle_boxes
from mmfauna_data.labels.formats.parsing import coordinates, located
from mmfauna_data.labels.model import Animal, IgnoredBox, Labels
from mmfauna_data.labels.names import category_species
from mmfauna_data.labels.skeleton import Skeleton
from mmfauna_data.pictures import Picture, locate_files

_IGNORE_FLAGS = ("iscrowd", "ignore", "difficult")


@dataclass(frozen=True)
class _Category:
    name: str
    skeleton: Skeleton


def read_coco(path: Path, images: Path | None) -> Labels:
    """Read a COCO or Animal-Pose file, of keypoints or of boxes alone."""
    content = read_json(path)
    with located(path):
        if not isinstance(content, dict) or "images" not in content:
            raise UserError("this is not a COCO file: it has no 'images'.")
        official = isinstance(content["images"], dict)
        if official:
            content["images"] = [{"id": i, "file_name": n} for i, n in content["images"].items()]
        records = _by_id(content, "images")
        pictures = _pictures(records, [images] if images else _folders(path))
        annotations = _records(content, "annotations")
        used = {_identifier(annotation.get("category_id")) for annotation in annotations}
        categories = _categories(_by_id(content, "categories"), used, official)
        posed, ignored, empty = [], [], 0
        for number, annotation in enumerate(annotations):
            with located(f"annotations[{number}]"):
                category = _referred(annotation, "category_id", categories)
                animal = Animal.from_points(
                    _referred(annotation, "image_id", pictures),
                    category_species(category.name),
                    _points(annotation, len(category.skeleton)),
                    _box(annotation, corners=official),
                    category=category.name,
                )
            if animal is None:
                empty += 1
            elif any(annotation.get(flag) not in (None, 0, "0", "") for flag in _IGNORE_FLAGS):
                ignored.append(IgnoredBox(animal.picture, category.name, animal.box))
            else:
                posed.append((animal, category.skeleton))
    counted = {
        "Annotations with no box and no keypoint, left out": empty,
        "Crowds and difficult boxes, which are neither animals nor background": len(ignored),
        "Annotations with keypoint scores, which look like predictions": sum(
            "keypoint_scores" in annotation for annotation in annotations
        ),
    }
    labels = Labels(
        path,
        next((category.skeleton for category in categories.values()), Skeleton(())),
        tuple(dict.fromkeys(pictures.values())),
        (),
        notes=tuple(f"{title}: {count}." for title, count in counted.items() if count),
        category_ids={
            category_species(categories[key].name): number
            for key, number in _whole_numbers(categories).items()
        },
        ignored=tuple(ignored),
        incomplete=frozenset(pictures[i] for i in records if records[i].get("complete") is False),
    )
    with located(path):
        return settle_boxes(labels.with_animals(posed), corners=official)


def _folders(path: Path) -> list[Path]:
    """Where data sets keep their images: beside the file, or beside its ``annotations/``.

    The names in our own results start from the working folder.
    """
    here = path.absolute().parent
    split = re.split(r"[_-]", path.stem)[-1]
    usual = (f"images/{split}", "images", split, "data", "")
    folders = [base / name for base in (here, here.parent) for name in usual]
    return [*folders, Path.cwd()]


def _records(content: dict[str, Any], key: str) -> list[dict[str, Any]]:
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


def _by_id(content: dict[str, Any], key: str) -> dict[str, dict[str, Any]]:
    records: dict[str, dict[str, Any]] = {}
    for number, record in enumerate(_records(content, key)):
        if record.get("id") is None:
            raise UserError(f"{key}[{number}] has no 'id'.")
        if records.setdefault(_identifier(record["id"]), record) != record:
            raise UserError(f"{key}[{number}] repeats id {record['id']}. Give each its own id.")
    return records


def _referred(annotation: dict[str, Any], key: str, records: dict[str, Any]) -> Any:
    if key not in annotation:
        raise UserError(f"'{key}' is missing.")
    identifier = _identifier(annotation[key])
    if identifier not in records:
        raise UserError(f"{key} {identifier[:40]} is not listed in the file.")
    return records[identifier]


def _pictures(records: dict[str, dict[str, Any]], folders: list[Path]) -> dict[str, Picture]:
    for identifier, record in records.items():
        if not isinstance(record.get("file_name"), str) or not record["file_name"].strip():
            raise UserError(f"image {identifier} has no 'file_name'.")
    paths = locate_files((record["file_name"] for record in records.values()), folders)
    pictures, numbers = {}, _whole_numbers(records)
    for identifier, record in records.items():
        size = coordinates(
            [record.get("width"), record.get("height")], f"image {identifier}'s size"
        )
        stated = (int(size[0]), int(size[1])) if size.ndim == 1 and (size >= 1).all() else None
        name = record["file_name"]
        pictures[identifier] = Picture(paths[name], name, stated, numbers.get(identifier))
    return pictures


def _categories(
    records: dict[str, dict[str, Any]], used: set[str], official: bool
) -> dict[str, _Category]:
    categories = {}
    for identifier, record in records.items():
        if used and identifier not in used:
            continue
        with located(f"category {identifier}"):
            if not isinstance(record.get("name"), str):
                raise UserError("'name' must give the species.")
            categories[identifier] = _Category(record["name"].strip(), _skeleton(record, official))
    return categories


def _skeleton(category: dict[str, Any], official: bool) -> Skeleton:
    names = category.get("keypoints") or []
    if not isinstance(names, list):
        raise UserError("'keypoints' must be a list of names.")
    names = [name.strip() if isinstance(name, str) else name for name in names]
    return Skeleton.from_names(names, _edges(category.get("skeleton"), names, official), category)


def _edges(listed: Any, names: list[str], official: bool) -> Iterable[list[str]]:
    """COCO counts from one, but many files count from zero."""
    ends = coordinates(listed or [], "'skeleton'")
    if not ends.size:
        return []
    ends -= 0 if official or ends.min() == 0 else 1
    if ends.shape[1:] != (2,) or not np.isin(ends, np.arange(len(names))).all():
        raise UserError(f"'skeleton' must list pairs of keypoint numbers, 1 to {len(names)}.")
    return [[names[a], names[b]] for a, b in ends.astype(int)]


def _points(annotation: dict[str, Any], count: int) -> NDArray[np.float32]:
    """Return (count, 2) points, NaN where the visibility is zero."""
    values = coordinates(annotation.get("keypoints") or [], "'keypoints'")
    if not values.size:
        return np.full((count, 2), np.nan, np.float32)
    if values.shape not in ((3 * count,), (count, 3)):
        raise UserError(
            f"'keypoints' has {values.size} numbers, but its category names {count} keypoints, "
            "each of which needs x, y and a visibility."
        )
    triples = values.reshape(count, 3)
    return np.where(triples[:, 2:] > 0, triples[:, :2], np.nan)


def _box(annotation: dict[str, Any], corners: bool) -> NDArray[np.float32] | None:
    box = coordinates(annotation.get("bbox") or [], "'bbox'")
    if not box.any():
        return None
    if box.shape != (4,) or np.isnan(box).any():
        raise UserError("'bbox' must be four numbers.")
    if not corners:
        box[2:] += box[:2]
    return box
