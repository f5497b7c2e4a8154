"""What a finished run predicted for each validation animal."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

import numpy as np
from mmpose.registry import DATASETS

from inc_animal_pose.datasets.crop import Crop
from inc_animal_pose.evaluation.scores import ScoredAnimal
from inc_animal_pose.storage.folder import ModelFolder
from mmfauna_data.files import read_json


def final_predictions(config: Mapping[str, Any], work_dir: Path) -> dict[Crop, ScoredAnimal]:
    """Each validation animal with its pose after the last step, in the label file's order."""
    description = ModelFolder(work_dir / "model").network().description
    predictions = read_json(work_dir / "predictions.json")
    dataset = DATASETS.build(config["val_dataloader"]["dataset"])

    def scored(crop: Crop) -> ScoredAnimal:
        points = np.array(predictions[crop.key], np.float32)
        labels = crop.keypoints, crop.labelled, crop.box
        return ScoredAnimal(crop.picture, crop.species, points, np.ones_like(points[:, 0]), *labels)

    crops = dataset.exact_crops(sorted(description.species), description.skeleton)
    return {crop: scored(crop) for crop in crops}
