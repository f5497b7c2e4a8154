"""The part of a config that travels with a model: how to build it, and to teach it more."""

import json
from collections.abc import Mapping
from typing import Any

from mmfauna_data.errors import UserError
from mmfauna_runtime.stored import self_contained

_DATASET = ("pipeline", "exemplar_augmentations", "replay_share", "views", "min_views")


def recipe_of(config: Mapping[str, Any]) -> dict[str, Any]:
    """A config's recipe, as JSON data. It is itself a config, with no data, paths or steps."""
    train = config["train_dataloader"]
    recipe = _only(config, "model", "optim_wrapper", "param_scheduler") | {
        "train_dataloader": _only(train, "batch_size")
        | {"dataset": _only(train["dataset"], *_DATASET)},
        "val_dataloader": {"dataset": _only(config["val_dataloader"]["dataset"], "pipeline")},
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


def _only(settings: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    return {key: settings[key] for key in keys if settings.get(key) is not None}
