"""Matching detections to labelled boxes, and the precision that follows, as in VOC 2007."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from glvm_det.datasets.labelled import CROWD_COVER, LabelledImage
from mmfauna_data.boxes import box_cover, box_iou
from mmfauna_data.files import replacing

_RECALL_STEPS = 0.1 * np.arange(11)  # rounded as in MMDetection, so that the two agree exactly


class ScoredBoxes(NamedTuple):
    """One class's detections in one image: (N, 4) edges and (N,) scores."""

    boxes: NDArray[np.floating]
    scores: NDArray[np.floating]


@dataclass(frozen=True, eq=False)
class Matches:
    """One class's detections over a set of images, best first, less those on difficult objects.

    Attributes:
        name: The class.
        boxes: (D, 4) the detections.
        scores: (D,) their scores, descending.
        image: (D,) the index of each one's image.
        correct: (D,) whether each is the first to find a labelled object.
        objects: (I,) how many objects there are to find in each image.
    """

    name: str
    boxes: NDArray[np.floating]
    scores: NDArray[np.floating]
    image: NDArray[np.intp]
    correct: NDArray[np.bool_]
    objects: NDArray[np.intp]


def match_detections(
    images: Sequence[LabelledImage], detections: Sequence[ScoredBoxes], name: str, iou: float = 0.5
) -> Matches:
    """Match each detection to the object of class `name` that it overlaps most."""
    boxes, scores, owners, correct = [], [], [], []
    for index, (image, found) in enumerate(zip(images, detections, strict=True)):
        order = np.argsort(-np.asarray(found.scores), kind="stable")
        ranked = np.reshape(found.boxes, (-1, 4))[order]
        hit, counted = _match_image(image, ranked, name, iou)
        boxes.append(ranked[counted])
        scores.append(np.asarray(found.scores)[order][counted])
        owners.append(np.full(counted.sum(), index, np.intp))
        correct.append(hit[counted])
    order = np.argsort(-np.concatenate(scores), kind="stable")
    return Matches(
        name,
        boxes=np.concatenate(boxes)[order],
        scores=np.concatenate(scores)[order],
        image=np.concatenate(owners)[order],
        correct=np.concatenate(correct)[order],
        objects=np.array([len(image.boxes_of(name, difficult=False)) for image in images]),
    )


def pr_curve(
    matches: Matches, repeats: NDArray[np.integer] | None = None
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Precision and recall after each detection. Image i counts `repeats[i]` times, or once."""
    if repeats is None:
        repeats = np.ones_like(matches.objects)
    weight = repeats[matches.image]
    found = np.cumsum(weight * matches.correct)
    return found / np.maximum(np.cumsum(weight), 1), found / max(repeats @ matches.objects, 1)


def average_precision(matches: Matches, repeats: NDArray[np.integer] | None = None) -> float:
    """VOC 2007 AP in percent: the best precision at or past 11 recalls, averaged."""
    precision, recall = pr_curve(matches, repeats)
    precision = np.append(precision, 0)  # for the recalls that are never reached
    return 100 * float(_best_from_here(precision)[np.searchsorted(recall, _RECALL_STEPS)].mean())


def area_under_curve(matches: Matches, repeats: NDArray[np.integer] | None = None) -> float:
    """AP over every recall, as from VOC 2010 on, in percent.

    It is steadier for a weak detector, to which VOC 2007 gives 9 points for one right best guess.
    """
    precision, recall = pr_curve(matches, repeats)
    return 100 * float(_best_from_here(precision) @ np.diff(recall, prepend=0))


def plot_pr_curves(curves: Mapping[str, Matches], path: Path) -> None:
    """Draw one labelled curve per entry, in the image format of the path's suffix."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5, 4), layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1.02))
    for label, matches in curves.items():
        precision, recall = pr_curve(matches)
        axes.plot(recall, precision, label=f"{label} (AP {average_precision(matches):.1f})")
    for text in axes.legend(loc="lower left").get_texts():
        text.set_parse_math(False)
    with replacing(path) as temporary:
        figure.savefig(temporary, format=path.suffix.removeprefix("."), dpi=120)


def _best_from_here(precision: NDArray[np.float64]) -> NDArray[np.float64]:
    """The highest precision at each recall or at any later one."""
    return np.flip(np.maximum.accumulate(np.flip(precision)))


def _match_image(
    image: LabelledImage, ranked: NDArray[np.floating], name: str, iou: float
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which of an image's ranked detections are correct, and which count at all."""
    correct = np.zeros(len(ranked), bool)
    own = image.is_of(name)
    if not own.any():
        return correct, ~correct
    overlaps = box_iou(ranked, image.boxes[own])
    nearest = overlaps.argmax(axis=1)
    close = overlaps.max(axis=1) >= iou
    _, first = np.unique(nearest[close], return_index=True)
    correct[np.flatnonzero(close)[first]] = True
    on_difficult = close & image.difficult[own][nearest]
    in_crowd = ~close & (box_cover(ranked, image.crowds_of(name)) >= CROWD_COVER).any(axis=1)
    return correct, ~(on_difficult | in_crowd)
