"""A backbone as plain data and tensors, from which any later release can build it."""

from collections.abc import Mapping
from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

import numpy as np
import torch
from mmengine.registry import MODELS
from torch import nn

from mmfauna_data.errors import UserError
from mmfauna_runtime.backbones import HubBackbone
from mmfauna_runtime.stored_configs import check_types, self_contained


def pretrained_network(config: Mapping[str, Any]) -> tuple[nn.Module, Any]:
    """Build a backbone with the weights that its config names.

    Also gives its offline config, which builds the same network without fetching anything.
    """
    try:
        network = MODELS.build(dict(config))
    except (KeyError, TypeError) as error:
        raise UserError(f"The config's backbone cannot be built ({error}). Correct it.") from None
    if isinstance(network, HubBackbone):
        shape = network.architecture()
        config = {"type": "HubBackbone", "layers": shape["out_indices"], "architecture": shape}
    elif hasattr(network, "init_weights"):
        network.init_weights()
    offline_config = self_contained(config)
    check_types(offline_config, "The backbone's config")
    return network, offline_config


def network_weights(network: nn.Module) -> dict[str, np.ndarray]:
    """Give the weights by name. A Hub model's are named as in its published file."""
    if isinstance(network, HubBackbone):
        weights = network.published_weights()
    else:
        weights = network.state_dict()
    return {name: value.cpu().numpy() for name, value in weights.items()}


def stored_network(
    offline_config: Mapping[str, Any], weights: Mapping[str, np.ndarray]
) -> nn.Module:
    """Build a backbone from an untrusted config and weights, or raise a ``ValueError``."""
    check_types(offline_config, "The detector's backbone")
    if {"name", "checkpoint_path"} & set(offline_config):
        raise ValueError("its backbone would load other files")
    tensors = {name: torch.tensor(value) for name, value in weights.items()}
    try:
        if offline_config["type"] == "HubBackbone":
            return _hub_network(offline_config, tensors)
        network = MODELS.build(dict(offline_config))
        network.load_state_dict(tensors)
    except (RuntimeError, AssertionError):
        raise ValueError("its backbone's settings and weights do not agree") from None
    return network


def _hub_network(
    offline_config: Mapping[str, Any], tensors: dict[str, torch.Tensor]
) -> HubBackbone:
    with torch.device("meta"):
        network = HubBackbone(
            layers=offline_config["layers"], architecture=offline_config["architecture"]
        )
    empty = network.model
    if sum(t.numel() for t in empty.parameters()) > sum(t.numel() for t in tensors.values()):
        raise ValueError("its backbone lacks weights")
    network.model, report = empty.from_pretrained(
        None, config=empty.config, state_dict=tensors, output_loading_info=True
    )
    if report["missing_keys"]:
        raise ValueError("its backbone lacks weights")
    return network
