"""Any label file as the boxes that a detector learns from."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from glvm_det.datasets.coco import is_coco, read_coco_boxes
from glvm_det.datasets.labelled import LabelledBox, LabelledImage, class_names
from glvm_det.datasets.voc import read_voc_split
from mmfauna_data.files import read_json
from mmfauna_data.images import write_image
from mmfauna_data.labels import UNNAMED, Picture, read_labels, species_name
from mmfauna_data.labels.check import check_labels
from mmfauna_data.labels.model import category_species
from mmfauna_data.progress import notice


def read_boxes(path: Path, name: str, images: Path | None, scratch: Path) -> list[LabelledImage]:
    """Read a VOC split file, a COCO file or pose labels, for learning the class ``name``.

    Args:
        path: The label file, or the project's folder.
        name: Replaces each class name that differs from it only in case or spacing. It also names
            the animals of a file that gives no species.
        images: The images' folder, if they are not where the format keeps them.
        scratch: Where frames that lie inside videos are written as image files.
    """
    if path.suffix.lower() == ".txt":
        labelled = read_voc_split(path)
    elif path.suffix.lower() == ".json" and _is_coco_without_poses(read_json(path)):
        labelled = read_coco_boxes(path, images)
    else:
        labelled = _from_poses(path, images, scratch)
    given = class_names(labelled)
    unnamed = {category_species(other) for other in given} == {UNNAMED}
    same = {other for other in given if unnamed or species_name(other) == species_name(name)}
    return [
        replace(image, names=tuple(name if other in same else other for other in image.names))
        for image in labelled
    ]


def _is_coco_without_poses(document: Any) -> bool:
    if not is_coco(document):
        return False
    poses = (entry.get("keypoints") for entry in document["annotations"] if isinstance(entry, dict))
    return not any(isinstance(pose, list) and any(pose) for pose in poses)


def _from_poses(path: Path, images: Path | None, scratch: Path) -> list[LabelledImage]:
    """Give the pictures that have a labelled pose, each with all of its animals' boxes.

    A picture without one is no background: most often nobody has labelled it yet.
    """
    labels = read_labels(path, images=images)
    report = check_labels(labels)
    report.raise_if_untrainable()
    animals, usable = labels.by_picture(), report.usable.pictures
    if left_out := len(labels.pictures) - len(usable):
        notice(f"Left out {left_out} images that are unusable or have no pose (see mmfauna check).")
    return [
        LabelledImage.of(
            _image_file(picture, scratch / f"frame{index}.png"),
            [LabelledBox(a.species, tuple(a.box.tolist())) for a in animals[picture]],
            complete=False,
        )
        for index, picture in enumerate(usable)
    ]


def _image_file(picture: Picture, spare: Path) -> Path:
    if type(picture) is Picture:
        return picture.path
    write_image(spare, picture.read())
    return spare
