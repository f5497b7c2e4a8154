"""The config that a step of `learn` trains by."""

from pathlib import Path
from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

from mmengine.config import Config

from inc_animal_pose.engine.recipe import recipe_of
from inc_animal_pose.storage.network import Network
from inc_animal_pose.storage.weights import stored_model
from mmfauna_data.errors import UserError
from mmfauna_runtime.running import load_config, shipped_config


def load_pose_config(path: str | Path) -> Config:
    """Read a config, which must be one that learns in steps."""
    config = load_config(path)
    if (config.get("train_cfg") or {}).get("type") != "IncrementalLoop":
        raise UserError(f"{path} is not an incremental pose config. See configs/learn.py.")
    return config


def step_config(network: Network | None, given: Config | None, memory: int | None) -> Config:
    """The recipe of `given`, or else of `network`, within the run-time settings of `learn`.

    The size of the memory is `memory`, or else the network's, or else that of `given`.
    """
    stored: dict[str, Any] = {}
    if network:
        with network.reading():
            # Whatever else a stranger's file holds is dropped.
            stored = recipe_of(network.description.recipe)
    recipe = stored if given is None else recipe_of(given)
    if given is not None and network is None:  # Only a new network takes the initial weights.
        recipe |= {"model": given.model, "load_from": given.get("load_from")}
    elif given is not None and network is not None:
        if any(
            recipe.get(part) != stored.get(part) for part in ("kind", "model", "val_dataloader")
        ):
            raise UserError(
                f"{given.filename} describes another network or input than {network.folder} has "
                "for these species. Leave out --config, or start a new model folder."
            )
        if hook := stored["default_hooks"].get("memory"):
            _resize_memory(recipe, hook.get("size"), hook.get("fraction"))
    if memory is not None:
        _resize_memory(recipe, memory, None)

    config = load_config(shipped_config("_base_/pose_runtime.py"))
    config.merge_from_dict(recipe)
    if network:
        config.model = stored_model(network)
    config.train_cfg.type = "LearningLoop"
    config.test_cfg = config.test_dataloader = config.test_evaluator = None
    return config


def _resize_memory(recipe: dict[str, Any], size: int | None, fraction: float | None) -> None:
    hook = recipe["default_hooks"].setdefault("memory", {"type": "ExemplarMemoryHook"})
    hook.update(size=size, fraction=fraction)
