"""The part of a config that travels with a model: how to build it, and to teach it more."""

import json
from collections.abc import Mapping
from typing import Any

from inc_animal_pose.datasets.source import SOURCE_SETTINGS
from mmfauna_data.errors import UserError
from mmfauna_runtime.stored_configs import self_contained


def recipe_of(config: Mapping[str, Any]) -> dict[str, Any]:
    """A config's recipe, as JSON data. It is itself a config, with no data, paths or steps."""
    train = config["train_dataloader"]
    validation = _without_data(config["val_dataloader"]["dataset"])
    recipe = _only(config, "kind", "model", "optim_wrapper", "param_scheduler") | {
        "train_dataloader": _only(train, "batch_size")
        | {"dataset": _without_data(train["dataset"])},
        "val_dataloader": {"dataset": _only(validation, "type", "pipeline")},
        "train_cfg": _only(config["train_cfg"], "base", "incremental", "method"),
        "default_hooks": _only(config.get("default_hooks") or {}, "memory"),
    }
    # Mixed precision belongs to a machine, and the model may move to one with no GPU.
    if recipe["optim_wrapper"].get("type") == "AmpOptimWrapper":
        recipe["optim_wrapper"] = _only(
            recipe["optim_wrapper"], "optimizer", "paramwise_cfg", "constructor", "clip_grad"
        )
    try:
        return json.loads(json.dumps(self_contained(recipe)))
    except TypeError as error:
        raise UserError(f"The config must hold plain data, with types by name: {error}.") from None


def _without_data(dataset: Mapping[str, Any]) -> dict[str, Any]:
    """A dataset's own settings, and its type unless that is the usual one."""
    dropped = [*SOURCE_SETTINGS, *(["type"] if dataset.get("type") == "AnimalCrops" else [])]
    return _only(dataset, *(key for key in dataset if key not in dropped))


def _only(settings: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    return {key: settings[key] for key in keys if settings.get(key) is not None}
