"""Pictures of what a run remembered, and of where it went most wrong."""

from base64 import b64encode
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from inc_animal_pose.datasets.crop import Crop
from inc_animal_pose.evaluation.scores import ScoredAnimal, pooled_pck
from inc_animal_pose.storage.folder import ModelFolder
from inc_animal_pose.storage.learned import Learned
from inc_animal_pose.studies.predictions import final_predictions
from inc_animal_pose.studies.results import FinishedRun
from mmfauna_data.drawing import draw_poses
from mmfauna_data.labels import Skeleton

#: How many exemplars of each species, how many species, and how many mistakes are shown.
EXEMPLARS, SPECIES, MISTAKES = 8, 10, 8
_SIDE, _MARGIN = 128, 1.15


@dataclass(frozen=True)
class Exemplars:
    """The first few of a species' `count` exemplars, as data URLs."""

    species: str
    count: int
    pictures: list[str]


@dataclass(frozen=True)
class Mistake:
    """A validation animal with its labels and with the prediction, as data URLs."""

    species: str
    pck: float
    labelled: str
    predicted: str


def gallery_of(finished: FinishedRun) -> tuple[list[Exemplars], list[Mistake]]:
    """The memory at the end of a run, and the validation animals with the most points wrong."""
    learned = Learned.read(ModelFolder(finished.folder / "model").network())
    skeleton = learned.description.skeleton
    memory = [
        Exemplars(name, len(crops), [_drawn(crop, skeleton) for crop in crops[:EXEMPLARS]])
        for name, crops in list(learned.memory.by_species().items())[:SPECIES]
        if crops
    ]
    scored = list(final_predictions(finished.run.config, finished.folder).items())
    scored.sort(key=lambda pair: _wrong_points(pair[1]), reverse=True)
    mistakes = [
        Mistake(
            crop.species,
            pooled_pck([animal]),
            _drawn(crop, skeleton),
            _drawn(crop, skeleton, animal.predicted),
        )
        for crop, animal in scored[:MISTAKES]
    ]
    return memory, mistakes


def _wrong_points(animal: ScoredAnimal) -> int:
    return int(animal.labelled.sum() - animal.correct.sum())


def _drawn(crop: Crop, skeleton: Skeleton, predicted: NDArray[np.float32] | None = None) -> str:
    """A thumbnail with the crop's labelled points, or with the predictions at them."""
    low, high = crop.box.reshape(2, 2)
    scale = _SIDE / (_MARGIN * float((high - low).max()))
    shift = (_SIDE - scale * (low + high)) / 2
    small = cv2.resize(crop.pixels(), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    tile = cv2.warpAffine(small, np.column_stack([np.eye(2), shift]), (_SIDE, _SIDE))
    points = scale * (crop.keypoints if predicted is None else predicted) + shift
    drawn = draw_poses(np.asarray(tile, np.uint8), skeleton, points, crop.labelled)
    _, jpeg = cv2.imencode(".jpg", drawn[..., ::-1], (cv2.IMWRITE_JPEG_QUALITY, 75))
    return f"data:image/jpeg;base64,{b64encode(jpeg.tobytes()).decode()}"
