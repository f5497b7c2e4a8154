"""Results as a COCO file."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mmfauna.results.model import Pose
from mmfauna.results.store import PredictionStore
from mmfauna_data.pictures import Picture, VideoFrame

Record = Mapping[str, Any]
#: COCO's flags. Its 1 means "labelled, though hidden", so other tools would train on such a point.
_NOT_LABELLED, _VISIBLE = 0, 2


def write_coco_file(
    path: Path,
    info: Record,
    images: Iterable[Record],
    annotations: Iterable[Record],
    categories: Iterable[Record],
) -> None:
    """Write a COCO file of any size, one record at a time and each on a line of its own."""
    lists = {"images": images, "annotations": annotations, "categories": categories}
    with path.open("w", encoding="ascii", newline="\n") as file:
        file.write(f'{{"info": {json.dumps(info)}')
        for key, records in lists.items():
            file.write(f',\n"{key}": [')
            separator = "\n"
            for record in records:
                file.write(separator + json.dumps(record))
                separator = ",\n"
            file.write("\n]")
        file.write("}\n")


def coco_box(box: np.ndarray, digits: int = 2) -> list[float]:
    """COCO's x, y, width and height for a box of xmin, ymin, xmax and ymax."""
    left, top, right, bottom = box.tolist()
    return [round(value, digits) for value in (left, top, right - left, bottom - top)]


def write_coco(results: PredictionStore, path: Path) -> None:
    """Write an annotation for each pose, and a category with its own keypoints for each species."""
    ids = dict(results.category_ids)
    for species in results.species:
        ids.setdefault(species, max(ids.values(), default=0) + 1)
    categories = [
        {"id": number, "name": species, **results.skeletons[species].coco_category()}
        for species, number in ids.items()
        if species in results.skeletons
    ]
    images = (_image(number, picture) for number, picture in enumerate(results.pictures(), 1))
    write_coco_file(path, results.provenance, images, _annotations(results, ids), categories)


def _image_id(number: int, picture: Picture) -> int:
    return number if picture.identifier is None else picture.identifier


def _image(number: int, picture: Picture) -> Record:
    record = {
        "id": _image_id(number, picture),
        "file_name": picture.name,
        "width": picture.width,
        "height": picture.height,
    }
    if isinstance(picture, VideoFrame):
        record |= {"video": picture.path.as_posix(), "frame_id": picture.frame}
        if picture.time is not None:
            record["time"] = round(picture.time, 6)
        if picture.crop:
            record["crop"] = picture.crop
    elif not picture.upright:
        record["upright"] = False  # As in labels: the image's orientation tag was ignored.
    return record


def _annotations(results: PredictionStore, category_ids: Mapping[str, int]) -> Iterator[Record]:
    poses: Iterable[tuple[int, Pose]] = (
        (_image_id(number, prediction.picture), pose)
        for number, prediction in enumerate(results, 1)
        for pose in prediction.animals
    )
    if results.from_labels:
        poses = sorted(poses, key=lambda entry: entry[1].number or 0)
    for number, (image_id, pose) in enumerate(poses, 1):
        ids = {"id": number, "image_id": image_id, "category_id": category_ids[pose.species]}
        yield ids | _annotation(pose, results.min_score)


def _annotation(pose: Pose, min_score: float) -> dict[str, Any]:
    box = coco_box(pose.box, 3)
    points = pose.keypoints.astype(float).round(3).tolist()
    triples: list[float] = []
    for (x, y), is_sure in zip(points, (pose.scores >= min_score).tolist(), strict=True):
        if math.isfinite(x + y):
            triples += x, y, _VISIBLE if is_sure else _NOT_LABELLED
        else:
            triples += 0, 0, _NOT_LABELLED
    record = {
        "bbox": box,
        "area": round(box[2] * box[3], 2),
        "iscrowd": 0,
        "score": round(pose.score, 4),
        "keypoints": triples,
        "num_keypoints": triples[2::3].count(_VISIBLE),
        "keypoint_scores": pose.scores.astype(float).round(4).tolist(),
    }
    if pose.box_score is not None:
        record["bbox_score"] = round(pose.box_score, 4)
    if pose.identity is not None:
        record |= {"track_id": pose.identity, "track_score": round(pose.identity_score, 4)}
    if pose.individual is not None:
        record["individual"] = pose.individual
    return record
