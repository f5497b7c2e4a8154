"""Fitting an estimator to a skeleton."""

from collections.abc import Mapping
from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

from mmpose.registry import MODELS

from mmfauna_data.labels import Skeleton


def fitted_config(model: Mapping[str, Any], skeleton: Skeleton) -> dict[str, Any]:
    """An estimator's config with one output per keypoint, and no flip test that can't be done."""
    size = "num_joints" if "num_joints" in model["head"] else "out_channels"
    test_cfg = fitted_test_cfg(model, skeleton.flip_pairs is not None)
    return {**model, "head": {**model["head"], size: len(skeleton)}, "test_cfg": test_cfg}


def fitted_test_cfg(model: Mapping[str, Any], can_flip: bool) -> dict[str, Any]:
    """An estimator's `test_cfg`, less any averaging over mirror images unless it `can_flip`."""
    no_mirrors = {} if can_flip else {"flip_test": False, "mirror_features": False}
    return dict(model.get("test_cfg") or {}) | no_mirrors


def fit_to_skeleton(estimator: Any, model: Mapping[str, Any], skeleton: Skeleton) -> None:
    """Resize the head of the estimator that `model` describes. Old keypoints keep their weights."""
    config = fitted_config(model, skeleton)
    head = MODELS.build(config["head"]).to(next(estimator.parameters()).device)
    head.test_cfg = estimator.test_cfg = config["test_cfg"]
    old, new = estimator.head.state_dict(), head.state_dict()
    if any(old[name].shape != tensor.shape for name, tensor in new.items()):
        head.init_weights()
        for name, tensor in head.state_dict().items():
            common = tuple(map(slice, map(min, old[name].shape, tensor.shape)))
            tensor[common] = old[name][common]
        estimator.head = head
