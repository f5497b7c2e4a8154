"""Keeping the animals that a pose label file skipped out of the background."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from glvm_det.datasets.labelled import LabelledImage
from glvm_det.evaluation.voc_ap import ScoredBoxes, match_detections
from glvm_det.training.mining import HARD
from mmfauna_data.boxes import box_cover

_MOST_COVER = 0.6


def with_unlabelled(
    name: str, images: Sequence[LabelledImage], detections: Sequence[ScoredBoxes]
) -> list[LabelledImage]:
    """Add the strong detections that no label explains to incomplete images, as difficult boxes.

    A difficult box is learned from neither as an object nor as background, so a wrong one does
    little harm.
    """
    matches = match_detections(images, detections, name)
    if not matches.correct.any():
        return list(images)
    # Skipped objects were trained on as background, which lowered their scores. So the threshold
    # is halfway between the background's margin and the score of a typical labelled object.
    least = (HARD + np.median(matches.scores[matches.correct])) / 2

    def marked(image: LabelledImage, found: ScoredBoxes) -> LabelledImage:
        boxes = found.boxes[found.scores >= least]
        covers = np.c_[box_cover(boxes, image.boxes), box_cover(image.boxes, boxes).T]
        boxes = boxes[(covers < _MOST_COVER).all(axis=1)]
        return replace(
            image,
            boxes=np.concatenate([image.boxes, boxes], dtype=np.float32),
            names=image.names + (name,) * len(boxes),
            difficult=np.append(image.difficult, np.ones(len(boxes), bool)),
        )

    pairs = zip(images, detections, strict=True)
    return [image if image.complete else marked(image, found) for image, found in pairs]
