"""PCK, the error in pixels and OKS AP of predicted poses. This loads no torch."""

import io
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from inc_animal_pose.evaluation.tables import table
from mmfauna_data.labels import Skeleton

#: A point is correct within this share of the longer side of the animal's box.
PCK_THRESHOLD = 0.05


@dataclass(frozen=True)
class ScoredAnimal:
    """A labelled animal beside its predicted pose. Points are (K, 2), and the box is xyxy.

    Attributes:
        key: Identifies the image that it is in.
        predicted: NaN if the animal was missed.
        scale: The image's pixels per pixel of the labelled picture. None if that is not known.
    """

    key: str
    species: str
    predicted: NDArray[np.float32]
    scores: NDArray[np.float32]
    keypoints: NDArray[np.float32]
    labelled: NDArray[np.bool_]
    box: NDArray[np.float32]
    skeleton: Skeleton = field(default_factory=lambda: Skeleton(()))
    scale: float | None = None

    @property
    def found(self) -> bool:
        return not np.isnan(self.predicted).all()

    @property
    def distances(self) -> NDArray[np.float32]:
        """(K,) from each predicted point to its label. NaN where either is lacking."""
        distances = np.linalg.norm(self.predicted - self.keypoints, axis=1)
        return np.where(self.labelled, distances, np.nan)

    @property
    def correct(self) -> NDArray[np.bool_]:
        """(K,) the labelled points that count towards PCK. A missed animal has none."""
        return self.distances < PCK_THRESHOLD * (self.box[2:] - self.box[:2]).max()


@dataclass(frozen=True)
class Extra:
    """A predicted animal that matches no labelled one, and its mean keypoint score."""

    species: str
    score: float


@dataclass(frozen=True)
class Scores:
    """A model's accuracy on some animals. As text, it is two tables.

    PCK and AP are in percent, and a missed animal's points are wrong in both. Errors are in pixels
    of the labelled pictures, over the animals that were found, and None if there was none.

    Attributes:
        pck: PCK@0.05, pooled over the labelled keypoints of all species.
        ap: COCO's keypoint AP.
        error_px: The mean distance from a predicted point to its label.
        per_species: The PCK of each species.
        per_keypoint: The PCK of each keypoint that has labels.
        scored: How many labelled animals of each species there were: those `found` and `missed`.
        extra: How many predicted animals of each species match no labelled one.
        notes: How the animals were found, and which species could not be scored.
    """

    pck: float
    ap: float
    error_px: float | None
    median_error_px: float | None
    per_species: Mapping[str, float]
    per_keypoint: Mapping[str, float]
    error_px_per_species: Mapping[str, float]
    error_px_per_keypoint: Mapping[str, float]
    scored: Mapping[str, int]
    found: Mapping[str, int]
    missed: Mapping[str, int]
    extra: Mapping[str, int]
    notes: Sequence[str] = ()

    def __str__(self) -> str:
        keypoints = [
            [name, value, self.error_px_per_keypoint.get(name)]
            for name, value in self.per_keypoint.items()
        ]
        counts = (self.scored, self.missed, self.extra)
        species = [
            [name, *(count[name] for count in counts), value, self.error_px_per_species.get(name)]
            for name, value in self.per_species.items()
        ]
        species.append(["all", *(sum(count.values()) for count in counts), self.pck, self.error_px])
        lines = [f"OKS AP: {self.ap:.1f}", *self.notes]
        if self.median_error_px is not None:
            lines.insert(0, f"Median error: {self.median_error_px:.1f} px")
        by_keypoint = table(keypoints, ["keypoint", "PCK@0.05", "error (px)"])
        by_species = table(
            species, ["species", "animals", "missed", "extra", "PCK@0.05", "error (px)"]
        )
        return "\n\n".join([by_keypoint, by_species, "\n".join(lines)])


def score(animals: Sequence[ScoredAnimal], extras: Sequence[Extra] = ()) -> Scores:
    """The scores of one or more animals. Keypoints of the same name are pooled across skeletons."""
    by_species, by_keypoint = _Points(), _Points()
    for animal in animals:
        correct, errors = animal.correct, animal.distances / (animal.scale or np.nan)
        for index in np.flatnonzero(animal.labelled):
            by_species.add(animal.species, correct[index], errors[index])
            by_keypoint.add(animal.skeleton.keypoints[index], correct[index], errors[index])
    skeletons = dict.fromkeys(animal.skeleton for animal in animals)
    keypoints = [name for skeleton in skeletons for name in skeleton.keypoints]
    species = list(by_species.correct)
    all_errors = [error for own in by_species.errors.values() for error in own]

    def counted(names: Sequence[str]) -> dict[str, int]:
        return dict.fromkeys(species, 0) | Counter(names)

    return Scores(
        pck=pooled_pck(animals),
        ap=oks_ap(animals, max(skeletons, key=len).metainfo()["sigmas"], extras),
        error_px=float(np.mean(all_errors)) if all_errors else None,
        median_error_px=float(np.median(all_errors)) if all_errors else None,
        per_species=_means(by_species.correct, species),
        per_keypoint=_means(by_keypoint.correct, keypoints),
        error_px_per_species=_means(by_species.errors, species),
        error_px_per_keypoint=_means(by_keypoint.errors, keypoints),
        scored=counted([animal.species for animal in animals]),
        found=counted([animal.species for animal in animals if animal.found]),
        missed=counted([animal.species for animal in animals if not animal.found]),
        extra=counted([extra.species for extra in extras]),
    )


def pooled_pck(animals: Sequence[ScoredAnimal]) -> float:
    """The percentage of all labelled points that are correct."""
    correct = sum(int(animal.correct.sum()) for animal in animals)
    return 100 * correct / sum(int(animal.labelled.sum()) for animal in animals)


def oks_ap(
    animals: Sequence[ScoredAnimal], sigmas: Sequence[float], extras: Sequence[Extra] = ()
) -> float:
    """COCO's keypoint AP over OKS 0.5 to 0.95, in percent, for animals that are already matched."""

    def flat(points: NDArray[np.floating], flags: NDArray[Any]) -> NDArray[np.floating]:
        rows = np.column_stack([np.nan_to_num(points), flags])
        return np.pad(rows, ((0, len(sigmas) - len(rows)), (0, 0))).ravel()

    # Each animal is an image of its own, so that COCOeval keeps the matches as they are.
    truths, guesses = [], []
    for number, animal in enumerate(animals, 1):
        size = animal.box[2:] - animal.box[:2]
        facts = _annotation(number) | {"bbox": [*animal.box[:2], *size], "area": float(size.prod())}
        labels = flat(animal.keypoints, animal.labelled)
        truths.append(facts | {"keypoints": labels, "num_keypoints": int(animal.labelled.sum())})
        if animal.found:
            points = flat(animal.predicted, animal.scores)
            guesses.append(facts | {"keypoints": points, "score": float(animal.scores.mean())})
    for number, extra in enumerate(extras, len(animals) + 1):
        guesses.append(_annotation(number) | {"area": 1.0, "score": extra.score})
    count = len(animals) + len(extras)
    with redirect_stdout(io.StringIO()):
        evaluation = COCOeval(_coco(truths, count), _coco(guesses, count), "keypoints")
        evaluation.params.kpt_oks_sigmas = np.asarray(sigmas)
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return 100 * float(evaluation.stats[0])


class _Points:
    """Labelled points by group: whether each is correct (0 or 100), and the known errors."""

    def __init__(self) -> None:
        self.correct: dict[str, list[float]] = defaultdict(list)
        self.errors: dict[str, list[float]] = defaultdict(list)

    def add(self, group: str, correct: bool, error: float) -> None:
        self.correct[group].append(100.0 * correct)
        if np.isfinite(error):
            self.errors[group].append(float(error))


def _means(groups: Mapping[str, Sequence[float]], order: Sequence[str]) -> dict[str, float]:
    return {name: float(np.mean(groups[name])) for name in order if name in groups}


def _annotation(number: int) -> dict[str, Any]:
    return {"id": number, "image_id": number, "category_id": 1, "iscrowd": 0}


def _coco(annotations: list[Any], images: int) -> COCO:
    coco = COCO()
    listed: Any = [{"id": number + 1} for number in range(images)]
    coco.dataset = {"images": listed, "annotations": annotations, "categories": [{"id": 1}]}  # type: ignore[typeddict-item]
    coco.createIndex()
    return coco
