"""The training images, reduced to the boxes of one class."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from glvm_det.datasets.labelled import LabelledImage, class_names
from glvm_det.parts.boxes import has_area
from glvm_det.training.recipe import Recipe
from mmfauna_data.errors import UserError
from mmfauna_data.pictures import Picture

MIN_BOXES = 5


@dataclass(frozen=True, eq=False)
class ClassImage:
    """An image, or its mirror image, with the boxes of one class.

    Attributes:
        picture: Where its pixels are.
        flipped: Whether the image is flipped from left to right. The boxes already are.
        boxes: ``(N, 4)`` objects to learn from.
        occupied: ``(M, 4)`` all objects of the class, difficult ones too: never background.
        crowds: ``(K, 4)`` crowds of the class. No window inside one is background.
        complete: Whether every object of the class is labelled.
    """

    picture: Picture
    flipped: bool
    boxes: np.ndarray
    occupied: np.ndarray
    crowds: np.ndarray
    complete: bool


def images_for_class(
    name: str, images: Sequence[LabelledImage], add_flips: bool
) -> list[ClassImage]:
    """Give each image. With ``add_flips``, one that has a box is followed by its mirror image."""
    require_boxes(name, images)
    found = []
    for image in images:
        objects = image.boxes_of(name, difficult=False)
        objects = objects[has_area(objects)]
        regions = objects, image.boxes_of(name), image.crowds_of(name)
        found.append(ClassImage(image.picture, False, *regions, image.complete))
        if add_flips and len(objects):
            objects, occupied, crowds = (flip_boxes(r, image.picture.width) for r in regions)
            found.append(ClassImage(image.picture, True, objects, occupied, crowds, image.complete))
    return found


def require_boxes(name: str, images: Sequence[LabelledImage]) -> None:
    """Refuse a class that has too few boxes to learn from."""
    count = sum(has_area(image.boxes_of(name, difficult=False)).sum() for image in images)
    if name not in class_names(images):
        labelled = ", ".join(class_names(images)) or "nothing"
        raise UserError(f"No box is labelled {name!r}. The labels have: {labelled}.")
    if count < MIN_BOXES:
        raise UserError(
            f"{name!r} has {count} of the {MIN_BOXES} boxes that a detector needs at least, not "
            "counting empty or difficult ones. Label more: 30 is a fair start."
        )


def minable(images: Sequence[ClassImage], recipe: Recipe) -> list[int]:
    """Give the indices of the images that background may come from."""
    anywhere = recipe.negative_overlap is not None
    return [index for index, image in enumerate(images) if anywhere or not len(image.occupied)]


def flip_boxes(boxes: np.ndarray, width: float) -> np.ndarray:
    """Mirror ``(..., 4)`` boxes in an image of that width."""
    left, top, right, bottom = np.moveaxis(boxes.astype(float), -1, 0)
    return np.stack([width - right, top, width - left, bottom], axis=-1)
