"""What the confident false positives are: the analysis of the GLVM paper's Figure 2(b)."""

from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from glvm_det.datasets.labelled import LabelledImage
from glvm_det.evaluation.voc_ap import Matches
from mmfauna_data.boxes import box_iou

KINDS = ("localisation", "similar", "other", "background")
VOC_ANIMALS = ("bird", "cat", "cow", "dog", "horse", "sheep")
TOUCHING_IOU = 0.1


def false_positive_kinds(
    images: Sequence[LabelledImage],
    matches: Matches,
    similar: Collection[str] = VOC_ANIMALS,
    top: int | None = None,
) -> list[str]:
    """The kind of each of the `top` highest-scoring false positives, best first.

    A false positive that touches an object of its own class (a duplicate too) is a localisation
    error. Failing that it is on a `similar` class, on another class, or on the background. `top`
    defaults to the number of objects, so that a low threshold doesn't drown the confident errors.
    """
    count = matches.objects.sum() if top is None else top
    wrong = np.flatnonzero(~matches.correct)[:count]
    return [_kind(images[matches.image[i]], matches.boxes[i], matches.name, similar) for i in wrong]


def false_positive_shares(
    images: Sequence[LabelledImage],
    classes: Sequence[Matches],
    similar: Collection[str] = VOC_ANIMALS,
    top: int | None = None,
) -> dict[str, float]:
    """The percentage of each kind among the classes' top false positives, pooled."""
    kinds = [kind for one in classes for kind in false_positive_kinds(images, one, similar, top)]
    return {kind: 100 * kinds.count(kind) / max(len(kinds), 1) for kind in KINDS}


def _kind(
    image: LabelledImage, box: NDArray[np.floating], name: str, similar: Collection[str]
) -> str:
    touched = box_iou(box, image.boxes)[0] >= TOUCHING_IOU
    if (touched & image.is_of(name)).any():
        return "localisation"
    if (touched & image.is_of(*similar)).any():
        return "similar"
    return "other" if touched.any() else "background"
