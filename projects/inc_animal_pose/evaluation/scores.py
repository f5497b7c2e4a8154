"""PCK and OKS AP of predicted poses."""

import io
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

import numpy as np
from mmpose.evaluation.functional import keypoint_pck_accuracy
from numpy.typing import NDArray
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

PCK_THRESHOLD = 0.05


@dataclass(frozen=True)
class Answer:
    """A prediction beside its labels. Points are (K, 2), and the box is xyxy."""

    key: str
    species: str
    predicted: NDArray[np.float32]
    scores: NDArray[np.float32]
    keypoints: NDArray[np.float32]
    labelled: NDArray[np.bool_]
    box: NDArray[np.float32]


def pck(answers: Sequence[Answer]) -> tuple[float, NDArray[np.float64]]:
    """The percentage of labelled points within 0.05 of the box's longer side.

    Returns it pooled over all points, and for each keypoint (NaN where none is labelled).
    """
    labelled = np.array([answer.labelled for answer in answers])
    sides = np.array([[(answer.box[2:] - answer.box[:2]).max()] * 2 for answer in answers])
    shares, _, _ = keypoint_pck_accuracy(
        np.array([answer.predicted for answer in answers]),
        np.array([answer.keypoints for answer in answers]),
        labelled,
        PCK_THRESHOLD,
        sides,
    )
    counts = labelled.sum(axis=0)
    return float(100 * (shares @ counts) / counts.sum()), np.where(counts, 100 * shares, np.nan)


def oks_ap(answers: Sequence[Answer], sigmas: NDArray[np.floating]) -> float:
    """COCO's keypoint AP over OKS 0.5 to 0.95, in percent, with the labelled boxes given."""
    truths, guesses = [], []
    for number, answer in enumerate(answers, 1):
        size = answer.box[2:] - answer.box[:2]
        common = {"id": number, "image_id": number, "category_id": 1, "iscrowd": 0}
        facts = common | {"bbox": [*answer.box[:2], *size], "area": float(size.prod())}
        labels = np.column_stack([answer.keypoints, answer.labelled]).ravel()
        points = np.column_stack([answer.predicted, answer.scores]).ravel()
        truths.append(facts | {"keypoints": labels, "num_keypoints": int(answer.labelled.sum())})
        guesses.append(facts | {"keypoints": points, "score": float(answer.scores.mean())})
    with redirect_stdout(io.StringIO()):
        evaluation = COCOeval(_coco(truths), _coco(guesses), "keypoints")
        evaluation.params.kpt_oks_sigmas = np.asarray(sigmas)
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return 100 * float(evaluation.stats[0])


def _coco(annotations: list[Any]) -> COCO:
    coco = COCO()
    images: Any = [{"id": annotation["id"]} for annotation in annotations]
    coco.dataset = {"images": images, "annotations": annotations, "categories": [{"id": 1}]}  # type: ignore[typeddict-item]
    coco.createIndex()
    return coco


def score(answers: Sequence[Answer], meta: Mapping[str, Any]) -> dict[str, Any]:
    """`pck`, `ap`, and PCK `per_species` and `per_keypoint`. `meta` is MMPose's of the skeleton."""
    pooled, by_keypoint = pck(answers)
    return {
        "pck": pooled,
        "ap": oks_ap(answers, meta["sigmas"]),
        "per_species": pck_per_species(answers),
        "per_keypoint": {
            meta["keypoint_id2name"][index]: float(value)
            for index, value in enumerate(by_keypoint)
            if not np.isnan(value)
        },
    }


def pck_per_species(answers: Sequence[Answer]) -> dict[str, float]:
    """Pooled PCK of each species, in order of first appearance."""
    species = dict.fromkeys(answer.species for answer in answers)
    return {name: pck([a for a in answers if a.species == name])[0] for name in species}
