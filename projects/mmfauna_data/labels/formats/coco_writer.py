"""Write labels as a COCO keypoint file."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from mmfauna_data.errors import UserError
from mmfauna_data.files import write_json
from mmfauna_data.images import write_image
from mmfauna_data.labels.model import Animal, Labels
from mmfauna_data.paths import safe_name
from mmfauna_data.pictures import Picture, VideoFrame


def write_labels(labels: Labels, path: Path) -> None:
    """Write `labels`, naming each image by its path from the file's folder.

    COCO can't point into a video, so such frames are saved in a folder beside the file.
    """
    if path.suffix.lower() != ".json":
        raise UserError(f"{path} is not a .json file. End its name in .json.")
    images = {picture: number for number, picture in enumerate(labels.pictures, 1)}
    species = {name: number for number, name in enumerate(labels.species, 1)}
    skeleton = labels.skeleton.coco_category()
    content = {
        "info": {},
        "images": [{"id": number, **_image(picture, path)} for picture, number in images.items()],
        "annotations": [
            {"id": number, "image_id": images[a.picture], "category_id": species[a.species]}
            | _annotation(a)
            for number, a in enumerate(labels.animals, 1)
        ],
        "categories": [{"id": id_, "name": name, **skeleton} for name, id_ in species.items()],
    }
    write_json(path, content, indent=None)


def _image(picture: Picture, label_file: Path) -> dict[str, Any]:
    file = picture.path
    if isinstance(picture, VideoFrame):
        file = label_file.with_name(f"{label_file.stem}_frames") / f"{safe_name(picture.name)}.png"
        write_image(file, picture.read())
    name = Path(os.path.relpath(file.resolve(), label_file.parent.resolve())).as_posix()
    return {"file_name": name, "width": picture.width, "height": picture.height}


def _annotation(animal: Animal) -> dict[str, Any]:
    """An animal that had no box gets none, so that it is cropped as before."""
    left, top, right, bottom = animal.box.astype(float).round(3).tolist()
    points = zip(animal.keypoints.astype(float).round(3).tolist(), animal.labelled, strict=True)
    return {
        **({"bbox": [left, top, right - left, bottom - top]} if animal.boxed else {}),
        "area": (right - left) * (bottom - top),
        "iscrowd": 0,
        "keypoints": [value for point, flag in points for value in (*point, 2 * int(flag))],
        "num_keypoints": int(np.sum(animal.labelled)),
    }
