"""Opening the networks of a model folder that know the wanted species, as one `Estimator`."""

from pathlib import Path
from typing import Any

from inc_animal_pose.storage.folder import ModelFolder
from mmfauna.inference.estimate import Estimator
from mmfauna.inference.finders.search import Search, choose_finder
from mmfauna.inference.finders.simple import labelled
from mmfauna.inference.photo import PhotoEstimator
from mmfauna_data.labels import Labels, species_name


def open_estimator(
    model: str | Path,
    search: Search | None = None,
    device: str | None = None,
    boxes: Labels | None = None,
) -> Estimator:
    """Open what finds and poses the wanted species."""
    from inc_animal_pose.predictor import PosePredictor

    search = search or Search()
    predictor = PosePredictor(Path(model), device)
    predictor.description = ModelFolder(model).describe()
    if boxes:
        return PhotoEstimator(predictor, labelled(boxes, boxes.species), boxes.species)
    wanted = [species_name(name) for name in search.species] or list(predictor.species)
    return PhotoEstimator(predictor, choose_finder(predictor, wanted, search), wanted)


def model_record(model: Path) -> dict[str, Any]:
    """What a result records of its model."""
    step = len(ModelFolder(model).describe().steps) - 1
    return {"name": model.resolve().name, "step": step, "networks": {"photo": step}}
