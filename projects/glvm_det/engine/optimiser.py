"""What stands in for the optimiser that MMEngine's Runner insists on."""

from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

import torch
from mmdet.registry import OPTIM_WRAPPER_CONSTRUCTORS
from mmengine.optim import OptimWrapper


@OPTIM_WRAPPER_CONSTRUCTORS.register_module()
class NoOptimiser:
    """Builds an optimiser that never steps: part models are fitted by bound minimisation."""

    def __init__(self, **_: Any) -> None:
        pass

    def __call__(self, model: torch.nn.Module) -> OptimWrapper:
        return OptimWrapper(torch.optim.SGD([torch.zeros(1)], lr=0))
