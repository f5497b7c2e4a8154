"""Results as a COCO keypoint file."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from mmfauna.results.model import Pose, Results
from mmfauna_data.labels import Picture, Skeleton
from mmfauna_data.pictures import VideoFrame

_Record = dict[str, Any]
_DOUBTFUL, _SURE = 1, 2


def write_coco(results: Results, path: Path) -> None:
    """Write one record at a time. A doubtful keypoint has visibility 1, and a sure one 2."""
    categories = dict(results.category_ids)
    with path.open("w", encoding="ascii") as file:
        file.write(f'{{"info": {json.dumps({"problems": results.problems})}')
        images = (_image(number, p.picture) for number, p in enumerate(results, 1))
        _write_list(file, "images", images)
        _write_list(file, "annotations", _annotations(results, categories))
        _write_list(file, "categories", _categories(categories, results.skeleton))
        file.write("}\n")


def _write_list(file: TextIO, key: str, records: Iterable[_Record]) -> None:
    file.write(f',\n"{key}": [')
    for number, record in enumerate(records):
        file.write(f"{',' * bool(number)}\n{json.dumps(record)}")
    file.write("\n]")


def _image(number: int, picture: Picture) -> _Record:
    record = {
        "id": number if picture.identifier is None else picture.identifier,
        "file_name": picture.name,
        "width": picture.width,
        "height": picture.height,
    }
    if isinstance(picture, VideoFrame):
        record |= {"video": picture.path.as_posix(), "frame_id": picture.frame}
    return record


def _annotations(results: Results, categories: dict[str, int]) -> Iterator[_Record]:
    """Yield the annotations, and add to `categories` each species that it lacks."""
    animals: Iterable[tuple[int, Pose]] = (
        (_image(number, prediction.picture)["id"], animal)
        for number, prediction in enumerate(results, 1)
        for animal in prediction.animals
    )
    if results.from_labels:
        animals = sorted(animals, key=lambda entry: entry[1].number or 0)
    for number, (image, animal) in enumerate(animals, 1):
        if animal.species not in categories:
            categories[animal.species] = max(categories.values(), default=0) + 1
        ids = {"id": number, "image_id": image, "category_id": categories[animal.species]}
        yield ids | _annotation(animal, results.min_score)


def _annotation(animal: Pose, min_score: float) -> _Record:
    box = _rounded(np.concatenate([animal.box[:2], animal.box[2:] - animal.box[:2]]), 3)
    flags = np.where(animal.scores >= min_score, _SURE, _DOUBTFUL).tolist()
    points = zip(_rounded(animal.keypoints, 3), flags, strict=True)
    record = {
        "bbox": box,
        "area": round(box[2] * box[3], 2),
        "iscrowd": 0,
        "score": round(animal.score, 4),
        "keypoints": [value for point, flag in points for value in (*point, flag)],
        "num_keypoints": len(flags),
        "keypoint_scores": _rounded(animal.scores, 4),
    }
    if animal.box_score is not None:
        record["bbox_score"] = round(animal.box_score, 4)
    if animal.identity is not None:
        record["track_id"] = animal.identity
    return record


def _categories(ids: dict[str, int], skeleton: Skeleton) -> list[_Record]:
    return [{"id": id_, "name": name, **skeleton.coco_category()} for name, id_ in ids.items()]


def _rounded(values: np.ndarray, digits: int) -> Any:
    return values.astype(float).round(digits).tolist()
