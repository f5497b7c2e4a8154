"""From frames and a finder's boxes to poses."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mmfauna.inference.finders.simple import Finder
from mmfauna.results import Found, Pose
from mmfauna_data.frames import Frame, in_batches

if TYPE_CHECKING:
    from inc_animal_pose.predictor import PosePredictor

#: Where the model's own guess at an animal has a lower mean score, the frame is empty.
PRESENT = 0.15

Posed = tuple[Frame, list[Pose]]


def open_predictor(model: str | Path, device: str | None) -> "PosePredictor":
    """Load the model, and torch with it: that takes seconds, so check the arguments first."""
    from inc_animal_pose.predictor import PosePredictor

    return PosePredictor(Path(model), device)


def estimate(
    frames: Iterable[Frame], predictor: "PosePredictor", finder: Finder
) -> Iterator[Posed]:
    """Yield each frame with its poses. The crops of many frames go through the model together."""
    for batch in in_batches(frames):
        posed = add_poses(predictor, batch, finder(batch))
        yield from zip(batch, map(_believed, posed), strict=True)


def add_poses(
    predictor: "PosePredictor", frames: Sequence[Frame], found: Sequence[Sequence[Found]]
) -> list[list[Pose]]:
    """Estimate the pose of each frame's animals, where they have none yet."""
    known = {
        species: np.isin(predictor.skeleton.keypoints, list(names))
        for species, names in predictor.keypoints_of.items()
    }
    boxes = [boxes_of([a for a in animals if not isinstance(a, Pose)]) for animals in found]
    estimates = predictor.predict([frame.pixels for frame in frames], boxes)
    pending = (pair for own in estimates for pair in zip(own.keypoints, own.scores, strict=True))

    def posed(animal: Found) -> Pose:
        if isinstance(animal, Pose):
            return animal
        points, scores = next(pending)
        return Pose(**vars(animal), keypoints=points, scores=scores * known.get(animal.species, 1))

    return [[posed(animal) for animal in animals] for animals in found]


def boxes_of(animals: Sequence[Found]) -> np.ndarray:
    """The animals' boxes, (N, 4)."""
    return np.array([animal.box for animal in animals], np.float32).reshape(-1, 4)


def _believed(animals: list[Pose]) -> list[Pose]:
    """A guessed box counts only if its pose is sure, and surer than any that a detector found.

    It then stands alone: everyday detectors take a mouse for a cat or a bird.
    """
    best = max(animals, key=lambda animal: animal.score, default=None)
    if best and best.box_score is None and best.score >= PRESENT:
        return [best]
    return [animal for animal in animals if animal.box_score is not None]
