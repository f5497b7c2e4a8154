"""An estimator's weights among a network's files."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

import torch
from mmengine.config import ConfigDict
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import DefaultScope
from mmpose.registry import MODELS

from inc_animal_pose.models.resize_head import fitted_config
from inc_animal_pose.registry import register
from inc_animal_pose.storage.network import Network
from mmfauna_runtime.backbones import HubBackbone
from mmfauna_runtime.tensors import read_tensors, write_tensors

_WEIGHTS = "weights.safetensors"
_BACKBONE_WEIGHTS = "backbone.safetensors"
_HUB_BACKBONE = "backbone"


def stored_model(network: Network) -> dict[str, Any]:
    """The config of a network's estimator. Building it downloads nothing."""
    with network.reading():
        description = network.description
        model = fitted_config(description.recipe["model"], description.common_skeleton)
        if str(model.get("backbone", {}).get("type")).endswith("HubBackbone"):
            saved = network.files[_HUB_BACKBONE].resolve()
            model["backbone"] = {**model["backbone"], "name": str(saved)}
        return model


def load_estimator(network: Network) -> Any:
    """A network's estimator with its weights, on the CPU and in evaluation mode."""
    register("footage" if network.description.kind == "footage" else "models")
    with network.reading(), DefaultScope.overwrite_default_scope("mmpose"):
        estimator = revert_sync_batchnorm(MODELS.build(ConfigDict(stored_model(network))))
        read_weights(estimator, network)
    estimator.eval()
    return estimator


def write_weights(estimator: Any, folder: Path, source: Network | None = None) -> None:
    """Write the backbone apart from the rest, so that a frozen one is stored once.

    `source` is the network that the estimator's weights were read from, if any.
    An estimator with a `write_extra_files(folder)` method may add files of its own, such as ONNX.
    """
    state = estimator.state_dict()
    backbone = {name: tensor for name, tensor in state.items() if name.startswith("backbone.")}
    if _has_hub_backbone(estimator):  # The names that transformers gives weights vary by release.
        _write_hub_backbone(estimator.backbone, folder / _HUB_BACKBONE, source)
    elif backbone:
        write_tensors(folder / _BACKBONE_WEIGHTS, backbone)
    write_tensors(folder / _WEIGHTS, _without_backbone(state))
    if hasattr(estimator, "write_extra_files"):
        estimator.write_extra_files(folder)


def read_weights(estimator: Any, network: Network) -> None:
    """Load what `write_weights` wrote into an estimator that was built from `stored_model`."""
    with network.reading():
        state = estimator.state_dict()
        stored = read_tensors(network.files[_WEIGHTS])
        if _BACKBONE_WEIGHTS in network.files:
            stored |= read_tensors(network.files[_BACKBONE_WEIGHTS])
        expected = _without_backbone(state) if _has_hub_backbone(estimator) else state
        if odd := stored.keys() ^ expected.keys():
            raise KeyError(min(odd))
        state.update(stored)  # This keeps the versions that MMPose's modules check when loading.
        estimator.load_state_dict(state)


def _write_hub_backbone(backbone: HubBackbone, folder: Path, source: Network | None) -> None:
    """A frozen one is copied, as another release of transformers would write other bytes."""
    if source and not any(weight.requires_grad for weight in backbone.parameters()):
        shutil.copytree(source.files[_HUB_BACKBONE], folder)
    else:
        backbone.save(folder)


def _has_hub_backbone(estimator: Any) -> bool:
    return isinstance(getattr(estimator, "backbone", None), HubBackbone)


def _without_backbone(state: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    return {name: tensor for name, tensor in state.items() if not name.startswith("backbone.")}
