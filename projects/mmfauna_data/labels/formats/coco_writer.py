"""Write labels as a COCO file, of keypoints or of boxes alone."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from mmfauna_data.boxes import xyxy_to_xywh
from mmfauna_data.errors import UserError
from mmfauna_data.files import write_json
from mmfauna_data.images import write_image
from mmfauna_data.labels.model import Animal, Labels
from mmfauna_data.labels.names import category_species
from mmfauna_data.labels.skeleton import Skeleton
from mmfauna_data.paths import safe_name
from mmfauna_data.pictures import Picture, VideoFrame


def write_labels(labels: Labels, path: Path, images: Path | None = None) -> None:
    """Write `labels`, naming each image by its path from `images` or else from the file's folder.

    COCO can't point into a video, so such frames are saved in a folder beside the file.
    """
    if path.suffix.lower() != ".json":
        raise UserError(f"{path} is not a .json file. End its name in .json.")
    image_ids = {picture: number for number, picture in enumerate(labels.pictures, 1)}
    species = [*labels.species, *(category_species(box.category) for box in labels.ignored)]
    category_ids = {name: number for number, name in enumerate(dict.fromkeys(species), 1)}
    entries = [
        (animal.picture, animal.species, _annotation(labels.on_own_skeleton(animal)[0]))
        for animal in labels.animals
    ]
    entries += [
        (ignored.picture, category_species(ignored.category), _box(ignored.box) | {"iscrowd": 1})
        for ignored in labels.ignored
        if ignored.picture in image_ids
    ]
    content = {
        "info": {},
        "images": [
            {"id": number, **_image(picture, path, images or path.parent)}
            | ({"complete": False} if picture in labels.incomplete else {})
            for picture, number in image_ids.items()
        ],
        "annotations": [
            {"id": number, "image_id": image_ids[picture], "category_id": category_ids[name]} | rest
            for number, (picture, name, rest) in enumerate(entries, 1)
        ],
        "categories": [
            {"id": number, "name": name} | _keypoints(labels.skeleton_of(name))
            for name, number in category_ids.items()
        ],
    }
    write_json(path, content, indent=None)


def _image(picture: Picture, label_file: Path, root: Path) -> dict[str, Any]:
    file = picture.path
    if isinstance(picture, VideoFrame):
        file = label_file.with_name(f"{label_file.stem}_frames") / f"{safe_name(picture.name)}.png"
        write_image(file, picture.read())
    name = Path(os.path.relpath(file.resolve(), root.resolve())).as_posix()
    return {"file_name": name, "width": picture.width, "height": picture.height}


def _keypoints(skeleton: Skeleton) -> dict[str, Any]:
    return skeleton.coco_category() if len(skeleton) else {}


def _box(edges: np.ndarray) -> dict[str, Any]:
    left, top, width, height = xyxy_to_xywh(edges).round(3).tolist()
    return {"bbox": [left, top, width, height], "area": width * height}


def _annotation(animal: Animal) -> dict[str, Any]:
    annotation = _box(animal.box) | {"iscrowd": 0}
    if not animal.boxed:  # Read back, it is then cropped around its keypoints as before.
        del annotation["bbox"]
    if len(animal.keypoints):
        points = zip(animal.keypoints.astype(float).round(3).tolist(), animal.labelled, strict=True)
        annotation["keypoints"] = [v for (x, y), flag in points for v in (x, y, 2 * int(flag))]
        annotation["num_keypoints"] = int(animal.labelled.sum())
    if animal.individual is not None:
        annotation["individual"] = animal.individual
    return annotation
