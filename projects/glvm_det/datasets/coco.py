"""COCO files, and any other ``Labels``, as images with boxes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from glvm_det.datasets.labelled import LabelledBox, LabelledImage
from mmfauna_data.errors import UserError
from mmfauna_data.labels.formats.coco_writer import write_labels
from mmfauna_data.labels.model import Animal, IgnoredBox, Labels
from mmfauna_data.labels.read import read_labels
from mmfauna_data.labels.skeleton import Skeleton
from mmfauna_data.pictures import Picture


def read_coco_boxes(path: str | Path, image_root: str | Path | None = None) -> list[LabelledImage]:
    """Read every image of a COCO file.

    Without `image_root`, images are looked for beside the file and in the usual folders near it.
    """
    return labelled_images(read_labels(path, images=image_root))


def labelled_images(labels: Labels) -> list[LabelledImage]:
    """Give each picture with its boxes, under their class names as the file spells them.

    Crowds, and other regions that the file says to ignore, are neither objects nor background.
    """
    boxes: dict[Picture, list[LabelledBox]] = {picture: [] for picture in labels.pictures}
    for animal in labels.animals:
        name = animal.category or animal.species
        boxes[animal.picture].append(LabelledBox(name, tuple(animal.box.tolist())))
    for crowd in labels.ignored:
        if crowd.picture in boxes:
            edges = tuple(crowd.box.tolist())
            boxes[crowd.picture].append(LabelledBox(crowd.category, edges, crowd=True))
    for picture in labels.pictures:
        if not picture.path.is_file():
            raise UserError(
                f"{labels.source}: the image {picture.name!r} was not found. "
                f"Put it in {picture.path.parent}, or name the images' folder."
            )
    return [
        LabelledImage.of(picture, own, complete=picture not in labels.incomplete)
        for picture, own in boxes.items()
    ]


def write_coco_boxes(path: Path, images: Sequence[LabelledImage]) -> None:
    """Write a COCO file. Difficult boxes become crowds, as COCO has no other way to mark them."""
    animals, ignored = [], []
    no_points, no_flags = np.empty((0, 2), np.float32), np.empty(0, bool)
    for image in images:
        for box, name, difficult in zip(image.boxes, image.names, image.difficult, strict=True):
            if difficult:
                ignored.append(IgnoredBox(image.picture, name, box))
            else:
                animals.append(Animal(image.picture, name, box, no_points, no_flags))
    labels = Labels(
        path,
        Skeleton(()),
        pictures=tuple(image.picture for image in images),
        animals=tuple(animals),
        ignored=tuple(ignored),
        incomplete=frozenset(image.picture for image in images if not image.complete),
    )
    write_labels(labels, path)
