"""Scoring a model folder on labels."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from inc_animal_pose.datasets.pipeline import dataset_meta
from inc_animal_pose.datasets.source import LabelSource
from inc_animal_pose.evaluation.scores import Answer, score
from inc_animal_pose.predictor import PosePredictor
from mmfauna.pose.reports import Scores
from mmfauna_data.errors import UserError
from mmfauna_data.frames import Frame, in_batches
from mmfauna_data.progress import notice, progress


def evaluate(
    labels: str | Path,
    model: str | Path,
    *,
    species: Sequence[str] = (),
    keypoints: str | Sequence[str] | None = None,
    images: str | Path | None = None,
    keypoint_map: str | Path | Mapping[str, str | None] | None = None,
    device: str | None = None,
) -> Scores:
    """Score the model's poses in the labelled boxes, on the keypoints that both have.

    `keypoints` limits that to some of the labels' names, or to the paper's 17 with "paper". The
    other arguments are those of `learn`.
    """
    source = LabelSource(labels, None, species, keypoints, keypoint_map, images)
    present = source.labels.species
    predictor = PosePredictor(model, device)
    notice(source.match(predictor.skeleton).describe())
    truth = source.animals(present, predictor.skeleton)
    if not truth.animals:
        raise UserError(f"{labels} labels none of the model's keypoints. Give a --keypoint-map.")
    if unknown := [name for name in present if name not in predictor.species]:
        notice(f"The model has not learned {', '.join(unknown)}. It is scored all the same.")

    answers, animals = [], truth.by_picture()
    frames = (Frame.of(picture, picture.read()) for picture in progress(animals, "Scoring"))
    for batch in in_batches(frames):
        groups = [animals[frame.picture] for frame in batch]
        boxes = [np.array([animal.box for animal in group]) for group in groups]
        poses = predictor.predict([frame.pixels for frame in batch], boxes)
        answers += [
            Answer(a.picture.name, a.species, points, scores, a.keypoints, a.labelled, a.box)
            for group, own in zip(groups, poses, strict=True)
            for a, points, scores in zip(group, own.keypoints, own.scores, strict=True)
        ]
    scored = dict(Counter(answer.species for answer in answers))
    return Scores(**score(answers, dataset_meta(predictor.skeleton)), scored=scored)
