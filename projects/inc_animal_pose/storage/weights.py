"""An estimator's weights in a step's folder."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

import torch

from inc_animal_pose.models.resize_head import fitted_config
from inc_animal_pose.storage.description import Description
from mmfauna_runtime.backbones import HubBackbone
from mmfauna_runtime.tensors import read_tensors, write_tensors


def stored_model(description: Description, folder: Path) -> dict[str, Any]:
    """The config of the estimator in `folder`. Building it downloads nothing."""
    model = fitted_config(description.recipe["model"], description.skeleton)
    if str(model["backbone"]["type"]).endswith("HubBackbone"):
        model["backbone"] = {**model["backbone"], "name": str(folder.resolve() / "backbone")}
    return model


def write_weights(estimator: Any, folder: Path) -> None:
    """A Hub backbone is saved by transformers, whose names for its weights vary by release."""
    if isinstance(estimator.backbone, HubBackbone):
        estimator.backbone.save(folder / "backbone")
    write_tensors(folder / "weights.safetensors", _own(estimator, estimator.state_dict()))


def read_weights(estimator: Any, folder: Path) -> None:
    """Load what `write_weights` wrote into an estimator of the same shape."""
    state = estimator.state_dict()
    stored = read_tensors(folder / "weights.safetensors")
    if odd := stored.keys() ^ _own(estimator, state).keys():
        raise KeyError(min(odd))
    state.update(stored)  # This keeps the versions that MMPose's modules check when loading.
    estimator.load_state_dict(state)


def _own(estimator: Any, state: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    apart = isinstance(estimator.backbone, HubBackbone)
    return {k: v for k, v in state.items() if not (apart and k.startswith("backbone."))}
