"""Notice a file whose boxes are corners where sizes are due, or the other way round."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from mmfauna_data.labels.model import Animal, Labels

_NAMES = {True: "corners (xmin, ymin, xmax, ymax)", False: "sizes (x, y, width, height)"}
#: How much better, in overlap with the keypoints' extent, one reading must fit to get a vote.
_CLEARLY_BETTER = 0.1


def settle_boxes(labels: Labels, corners: bool) -> Labels:
    """Note boxes that fit their keypoints better when read the other way.

    They are read that way only if the format's own reading is also impossible: boxes inside out,
    or far beyond their images. `corners` says how they were read.
    """
    animals = [animal for animal in labels.animals if animal.boxed and animal.labelled.sum() > 1]
    if not animals:
        return labels
    boxes = np.stack([animal.box for animal in animals])
    others = np.stack([_other_reading(animal.box, corners) for animal in animals])
    extents = np.stack([_extent(animal) for animal in animals])
    gain = _overlap(others, extents) - _overlap(boxes, extents)
    if (gain > _CLEARLY_BETTER).mean() < 0.3 or (gain < -_CLEARLY_BETTER).mean() > 0.05:
        return labels

    sizes = np.array([animal.picture.stated_size or (np.inf, np.inf) for animal in animals])
    note = f"The boxes look like {_NAMES[not corners]}, but this format has {_NAMES[corners]}."
    if _impossible(boxes, sizes) < 0.1 or _impossible(others, sizes) > 0.02:
        return replace(labels, notes=(*labels.notes, f"{note} Look at the contact sheet."))
    return replace(
        labels,
        animals=tuple(
            replace(animal, box=_other_reading(animal.box, corners)) if animal.boxed else animal
            for animal in labels.animals
        ),
        notes=(*labels.notes, f"{note} Only the first fits the images, so they are read that way."),
    )


def _other_reading(box: NDArray[np.float32], corners: bool) -> NDArray[np.float32]:
    return np.concatenate([box[:2], box[2:] + box[:2] if corners else box[2:] - box[:2]])


def _extent(animal: Animal) -> NDArray[np.float32]:
    points = animal.keypoints[animal.labelled]
    return np.concatenate([points.min(axis=0), points.max(axis=0)])


def _overlap(first: NDArray[np.float32], second: NDArray[np.float32]) -> NDArray[np.float32]:
    """Intersection over union of (N, 4) boxes, row by row."""

    def area(low: NDArray[np.float32], high: NDArray[np.float32]) -> NDArray[np.float32]:
        return (high - low).clip(0).prod(axis=1)

    both = area(np.maximum(first, second)[:, :2], np.minimum(first, second)[:, 2:])
    either = area(first[:, :2], first[:, 2:]) + area(second[:, :2], second[:, 2:]) - both
    return both / either.clip(1)


def _impossible(boxes: NDArray[np.float32], sizes: NDArray[np.floating]) -> float:
    """The share of boxes that are inside out, or end well outside their image."""
    wrong = (boxes[:, 2:] <= boxes[:, :2]) | (boxes[:, 2:] > 1.05 * sizes)
    return float(wrong.any(axis=1).mean())
