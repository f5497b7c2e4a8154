"""Repair the boxes that converters and exporters get wrong, and say so."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from mmfauna_data.boxes import (
    box_area,
    box_around,
    enclosing_box,
    paired_iou,
    xywh_to_xyxy,
    xyxy_to_xywh,
)
from mmfauna_data.labels.formats.shapes import box_for
from mmfauna_data.labels.model import Animal, Labels
from mmfauna_data.labels.notes import Notes
from mmfauna_data.labels.skeleton import Skeleton

_Posed = tuple[Animal, Skeleton]

_NAMES = {True: "corners (xmin, ymin, xmax, ymax)", False: "sizes (x, y, width, height)"}
#: How much better, in overlap with the keypoints' extent, one reading must fit to get a vote.
_CLEARLY_BETTER = 0.1


def settle_boxes(labels: Labels, corners: bool) -> Labels:
    """Note boxes that fit their keypoints better when read the other way.

    They are read that way only if the format's own reading is also impossible: boxes inside out,
    or far beyond their images. `corners` says how they were read.
    """
    animals = [animal for animal in labels.animals if animal.boxed and animal.labelled.sum() > 1]
    if len(animals) < 2:
        return labels
    boxes = np.stack([animal.box for animal in animals])
    others = np.stack([_other_reading(animal.box, corners) for animal in animals])
    extents = np.stack([enclosing_box(animal.keypoints[animal.labelled]) for animal in animals])
    gain = paired_iou(others, extents) - paired_iou(boxes, extents)
    if (gain > _CLEARLY_BETTER).mean() < 0.3 or (gain < -_CLEARLY_BETTER).mean() > 0.05:
        return labels

    sizes = np.array([animal.picture.stated_size or (np.inf, np.inf) for animal in animals])
    note = f"The boxes look like {_NAMES[not corners]}, but this format has {_NAMES[corners]}."
    if _impossible(boxes, sizes) < 0.1 or _impossible(others, sizes) > 0.02:
        return labels.noting(f"{note} Look at the contact sheet.")
    return replace(
        labels,
        animals=tuple(
            replace(animal, box=_other_reading(animal.box, corners)) if animal.boxed else animal
            for animal in labels.animals
        ),
        notes=(*labels.notes, f"{note} Only the first fits the images, so they are read that way."),
    )


def _other_reading(box: NDArray[np.float32], corners: bool) -> NDArray[np.float32]:
    return (xywh_to_xyxy(box) if corners else xyxy_to_xywh(box)).astype(np.float32)


def _impossible(boxes: NDArray[np.float32], sizes: NDArray[np.floating]) -> float:
    """The share of boxes that are inside out, or end well outside their image."""
    wrong = (boxes[:, 2:] <= boxes[:, :2]) | (boxes[:, 2:] > 1.05 * sizes)
    return float(wrong.any(axis=1).mean())


def with_plausible_boxes(labels: Labels) -> Labels:
    """Replace boxes with no area, and grow those derived from part of an animal.

    Such a box gets half its species' median side or more: a lone snout is not a tiny animal.
    """
    sides = defaultdict(list)
    for animal in labels.animals:
        sides[animal.species].append((animal.box[2:] - animal.box[:2]).max())
    floor = {species: float(np.median(values)) / 2 for species, values in sides.items()}

    animals, notes = [], Notes()
    areas = box_area(np.reshape([animal.box for animal in labels.animals], (-1, 4)))
    for animal, area in zip(labels.animals, areas, strict=True):
        if not area:
            notes.add("Boxes with no area, left out", animal.picture.name)
        if area and (animal.boxed or animal.labelled.all()):
            animals.append(animal)
        elif animal.labelled.any():
            box = box_around(animal.keypoints[animal.labelled], floor[animal.species])
            animals.append(replace(animal, box=box, boxed=False))
    return replace(labels, animals=tuple(animals)).noting(*notes.sentences())


def join_label_studio_boxes(posed: Sequence[_Posed], notes: Notes) -> Sequence[_Posed]:
    """Join the boxes of Label Studio's COCO export to the keypoints that it files under "default".

    That export has one pose for each picture, into which it pours the points of every animal.
    """
    poses = [entry for entry in posed if entry[0].category == "default" and len(entry[1])]
    outlines = defaultdict(list)
    for animal, skeleton in posed:
        if not len(skeleton):
            outlines[animal.picture].append(animal)
    if not poses or not outlines:
        return posed
    species = {animal.species for own in outlines.values() for animal in own}
    joined: dict[Animal, _Posed | None] = {}
    for pose, skeleton in poses:
        points, own = pose.keypoints[pose.labelled], outlines[pose.picture]
        joined[pose] = None
        if not len(points):
            continue
        index = 0 if len(own) == 1 else box_for(points, [animal.box for animal in own])
        if index is not None:
            outline = own.pop(index)
            joined[outline] = (
                replace(outline, keypoints=pose.keypoints, labelled=pose.labelled),
                skeleton,
            )
        elif own:
            title = "Poses that mix several animals, left out (export Label Studio's JSON instead)"
            notes.add(title, pose.picture.name)
        else:
            name = min(species) if len(species) == 1 else pose.species
            joined[pose] = (
                replace(pose, species=name, box=box_around(points), boxed=False),
                skeleton,
            )
    return [
        entry for animal, skeleton in posed if (entry := joined.get(animal, (animal, skeleton)))
    ]
