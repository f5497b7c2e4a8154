"""Write labels as a COCO file, of keypoints or of boxes alone."""

from collections.abc import Sequence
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
from mmfauna_data.outputs import writing_output
from mmfauna_data.paths import relative_path, safe_name
from mmfauna_data.pictures import Picture, read_pictures


def write_labels(labels: Labels, path: Path, images: Path | None = None) -> None:
    """Write `labels`, naming each image by its path from `images` or from the file's folder."""
    write_json(path, coco_content(labels, path, images), indent=None)


def coco_content(labels: Labels, path: Path, images: Path | None = None) -> dict[str, Any]:
    """What `write_labels` writes to `path`.

    COCO can't point into a video, so such frames are saved now, in a folder beside `path`.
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
    files = _image_files(labels.pictures, path.with_name(f"{path.stem}_frames"))
    return {
        "info": {},
        "images": [
            {"id": number, **_image(picture, files[picture], images or path.parent)}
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


def _image_files(pictures: Sequence[Picture], frame_folder: Path) -> dict[Picture, Path]:
    """Each picture's own file, or a new one where it lies inside a video or a label file."""
    files = {picture: picture.path for picture in pictures if type(picture) is Picture}
    for picture, pixels in read_pictures(p for p in pictures if p not in files):
        files[picture] = frame_folder / f"{safe_name(picture.name)}.png"
        with writing_output(files[picture]) as partial:
            write_image(partial, pixels)
    return files


def _image(picture: Picture, file: Path, root: Path) -> dict[str, Any]:
    name = relative_path(file.resolve(), root.resolve())
    record = {"file_name": name, "width": picture.width, "height": picture.height}
    return record if picture.upright else record | {"upright": False}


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
