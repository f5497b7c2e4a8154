"""The training images as one class sees them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from glvm_det.datasets.labelled import LabelledImage, class_names
from glvm_det.parts.boxes import has_area
from glvm_det.training.recipe import Recipe
from mmfauna_data.errors import UserError
from mmfauna_data.images import image_size

MIN_BOXES = 5


@dataclass(frozen=True, eq=False)
class Scene:
    """An image, or its mirror image, with the boxes of one class.

    Attributes:
        path: The image file.
        flipped: Whether the image is flipped from left to right. The boxes already are.
        boxes: ``(N, 4)`` objects to learn from.
        occupied: ``(M, 4)`` all objects of the class, difficult ones too: never background.
        complete: Whether every object of the class is labelled.
    """

    path: Path
    flipped: bool
    boxes: np.ndarray
    occupied: np.ndarray
    complete: bool


def class_scenes(name: str, images: Sequence[LabelledImage], add_flips: bool) -> list[Scene]:
    """Give a scene for each image and, with ``add_flips``, another for each that has a box."""
    require_boxes(name, images)
    scenes = []
    for image in images:
        boxes, occupied = image.boxes_of(name, difficult=False), image.boxes_of(name)
        boxes = boxes[has_area(boxes)]
        scenes.append(Scene(image.path, False, boxes, occupied, image.complete))
        if add_flips and len(boxes):
            width = image_size(image.path)[0]
            flipped = flip_boxes(boxes, width), flip_boxes(occupied, width)
            scenes.append(Scene(image.path, True, *flipped, image.complete))
    return scenes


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


def minable(scenes: Sequence[Scene], recipe: Recipe) -> list[int]:
    """Give the indices of the scenes that background may come from."""
    anywhere = recipe.negative_overlap is not None
    return [index for index, scene in enumerate(scenes) if anywhere or not len(scene.occupied)]


def flip_boxes(boxes: np.ndarray, width: float) -> np.ndarray:
    """Mirror ``(..., 4)`` boxes in an image of that width."""
    return boxes[..., [2, 1, 0, 3]] * [-1, 1, -1, 1] + [width, 0, width, 0]
