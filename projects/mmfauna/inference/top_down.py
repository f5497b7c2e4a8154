"""The photo network's poses in given boxes, each with only its species' keypoints."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from inc_animal_pose.storage.network import Description
from mmfauna.results import Found, Pose
from mmfauna_data.frames import Frame
from mmfauna_data.labels import Skeleton

if TYPE_CHECKING:
    from inc_animal_pose.predictor import PosePredictor

#: Where the network's own guess at an animal has a lower mean score, the frame is empty.
PRESENT = 0.15


def keypoints_of(description: Description, species: str) -> tuple[Skeleton, list[int]]:
    """A species' skeleton, and the index of each of its keypoints among the network's outputs.

    A species that was not learned is taken for the network's only one. Among several, it gets
    every keypoint that any of them had labels for.
    """
    learned = description.species
    if species in learned or len(learned) == 1:
        own = learned.get(species) or next(iter(learned.values()))
        return own.skeleton, list(own.outputs)
    outputs = sorted({index for own in learned.values() for index in own.outputs})
    return description.skeleton.subset(description.skeleton.keypoints[i] for i in outputs), outputs


def add_poses(
    predictor: "PosePredictor", frames: Sequence[Frame], found: Sequence[Sequence[Found]]
) -> list[list[Pose]]:
    """Estimate the pose of each frame's animals, where they have none yet."""
    unposed = [[animal for animal in own if not isinstance(animal, Pose)] for own in found]
    species = [[animal.species for animal in own] for own in unposed]
    outputs = {name: keypoints_of(predictor.description, name)[1] for name in set().union(*species)}
    images = [frame.pixels for frame in frames]
    estimates = predictor.predict(images, [boxes_of(own) for own in unposed], species)
    pending = (pair for own in estimates for pair in zip(own.keypoints, own.scores, strict=True))

    def posed(animal: Found) -> Pose:
        if isinstance(animal, Pose):
            return animal
        points, scores = next(pending)
        own = outputs[animal.species]
        return Pose(**vars(animal), keypoints=points[own], scores=scores[own])

    return [[posed(animal) for animal in animals] for animals in found]


def boxes_of(animals: Sequence[Found]) -> np.ndarray:
    """The animals' boxes, (N, 4)."""
    return np.array([animal.box for animal in animals], np.float32).reshape(-1, 4)
