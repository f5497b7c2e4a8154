"""Running `predict`'s own estimator on labelled pictures, for `learn` and `evaluate`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inc_animal_pose.evaluation.comparison import match_poses
from inc_animal_pose.evaluation.scores import Extra, ScoredAnimal, Scores, score
from inc_animal_pose.storage.network import Network
from mmfauna.inference.estimate import Estimator, predictions
from mmfauna.inference.finders.search import Search
from mmfauna.inference.networks import open_estimator
from mmfauna.inference.photo import PhotoEstimator
from mmfauna.results import Pose
from mmfauna_data.errors import UserError
from mmfauna_data.frames import Frame
from mmfauna_data.labels import Animal, Labels, Picture
from mmfauna_data.pictures import read_pictures
from mmfauna_data.progress import progress


@dataclass
class Scoring:
    """What a model made of labelled pictures.

    Attributes:
        notes: How the animals were found.
        unfound: Why `predict` has no way to find a species, for each that it can't.
    """

    animals: list[ScoredAnimal] = field(default_factory=list)
    extras: list[Extra] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    unfound: dict[str, str] = field(default_factory=dict)

    def extend(self, other: "Scoring") -> None:
        self.animals += other.animals
        self.extras += other.extras
        self.notes += other.notes
        self.unfound |= other.unfound

    def of(self, species: str) -> list[ScoredAnimal]:
        return [animal for animal in self.animals if animal.species == species]

    def scores(self) -> Scores | None:
        """None if no animal could be scored."""
        if not self.animals:
            return None
        return replace(score(self.animals, self.extras), notes=self.all_notes())

    def all_notes(self) -> list[str]:
        unfound = [
            f"{name} is not scored, as `predict` has no way to find it. {reason}"
            for name, reason in self.unfound.items()
        ]
        return [*self.notes, *unfound]


def predict_labelled(
    network: Network,
    labels: Labels,
    device: str | None,
    detector: str | Path | None = None,
    feature_cache: Mapping[str, Any] | None = None,
) -> Scoring:
    """Predict the animals of `labels`, whose skeleton begins with the network's outputs.

    Those that are `boxed` are posed in their boxes, as by `predict --boxes`. The others are
    searched for in their whole pictures, as by `predict --species NAME`. `feature_cache` has the
    arguments of `CachedBackbone`, for pictures that will be scored again.
    """

    def opened(search: Search | None, boxes: Labels | None = None) -> Estimator:
        estimator = open_estimator({network.name: network}, search, device, boxes)
        if feature_cache and isinstance(estimator, PhotoEstimator):
            estimator.predictor.cache_features(feature_cache)
        return estimator

    scoring = Scoring()
    boxed = labels.keeping(animal for animal in labels.animals if animal.boxed)
    if boxed.animals:
        stills = _stills(boxed)
        given = replace(
            boxed,
            pictures=tuple(stills.values()),
            animals=tuple(replace(a, picture=stills[a.picture]) for a in boxed.animals),
        )
        estimator = opened(None, given)
        found = {pose.number: pose for _, poses in _poses(estimator, boxed) for pose in poses}
        for number, animal in enumerate(boxed.animals):
            scoring.animals.append(_scored(animal, found.get(number), network, labels))
        scoring.notes += _box_notes(boxed.animals)

    for name in labels.species:
        own = labels.keeping(a for a in labels.animals if a.species == name and not a.boxed)
        if not own.animals:
            continue
        try:
            estimator = opened(Search(species=[name], detector=detector))
        except UserError as error:
            scoring.unfound[name] = str(error)
            continue
        scoring.extend(_searched(estimator, own, network))
        scoring.notes.append(f"{name}: found in whole pictures, as by `predict --species`.")
    return scoring


def _searched(estimator: Estimator, labels: Labels, network: Network) -> Scoring:
    """Find one species in its pictures, and match the poses to the labelled animals."""
    scoring, by_picture, count = Scoring(), labels.by_picture(), len(labels.skeleton)
    (species,) = labels.species
    for picture, poses in _poses(estimator, labels):
        points = [_on_outputs(pose, network, count)[0] for pose in poses]
        pairs = match_poses(by_picture[picture], np.reshape(points, (-1, count, 2)))
        for index, animal in enumerate(by_picture[picture]):
            pose = poses[pairs[index]] if index in pairs else None
            scoring.animals.append(_scored(animal, pose, network, labels))
        spare = [pose for index, pose in enumerate(poses) if index not in pairs.values()]
        scoring.extras += [Extra(species, pose.score) for pose in spare]
    return scoring


def _stills(labels: Labels) -> dict[Picture, Picture]:
    """A plain image in place of each picture, since labelled frames do not follow each other."""
    return {picture: Picture(picture.path, str(n)) for n, picture in enumerate(labels.pictures)}


def _poses(estimator: Estimator, labels: Labels) -> Iterator[tuple[Picture, list[Pose]]]:
    stills = _stills(labels)
    originals = {still: picture for picture, still in stills.items()}
    frames = (Frame.of(stills[picture], pixels) for picture, pixels in read_pictures(stills))
    for prediction in progress(predictions(estimator, frames), "Scoring", len(stills)):
        yield originals[prediction.picture], prediction.animals


def _on_outputs(
    pose: Pose | None, network: Network, count: int
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """A pose's points and scores on `count` outputs, with NaN and 0 for those that it lacks."""
    points, scores = np.full((count, 2), np.nan, np.float32), np.zeros(count, np.float32)
    if pose is not None:
        species = network.description.species.get(pose.species)
        outputs = list(species.outputs if species else range(len(pose.keypoints)))
        points[outputs], scores[outputs] = pose.keypoints, pose.scores
    return points, scores


def _scored(animal: Animal, pose: Pose | None, network: Network, labels: Labels) -> ScoredAnimal:
    return ScoredAnimal(
        animal.picture.name,
        animal.species,
        *_on_outputs(pose, network, len(labels.skeleton)),
        animal.keypoints,
        animal.labelled,
        animal.box,
        labels.skeleton,
        _scale(animal),
    )


def _scale(animal: Animal) -> float | None:
    """A held-out picture may have been shrunk. Any other is as it was labelled."""
    return getattr(animal.picture, "scale", 1.0)


def _box_notes(animals: Sequence[Animal]) -> list[str]:
    ways = {
        "posed in the labelled boxes, as by `predict --boxes`": [a for a in animals if _scale(a)],
        "posed in the crops that format 1 held out": [a for a in animals if not _scale(a)],
    }
    return [
        f"{', '.join(dict.fromkeys(a.species for a in own))}: {way}. Finding them is not scored."
        for way, own in ways.items()
        if own
    ]


def on_known_keypoints(labels: Labels, network: Network) -> Labels:
    """Leave out the points that `network` does not give for their species."""
    animals = []
    for animal in labels.animals:
        if species := network.description.species.get(animal.species):
            known = np.isin(np.arange(len(labels.skeleton)), species.outputs)
            animal = replace(animal, labelled=animal.labelled & known)
        animals.append(animal)
    return labels.keeping(animal for animal in animals if animal.labelled.any())
