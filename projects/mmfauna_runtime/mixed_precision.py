"""Mixed precision on devices other than CUDA."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

import torch
from mmengine.device import get_device
from mmengine.optim import OptimWrapper
from mmengine.registry import OPTIM_WRAPPERS
from torch import nn


@OPTIM_WRAPPERS.register_module()
class Bfloat16OptimWrapper(OptimWrapper):
    """Takes the place of `AmpOptimWrapper`, which needs CUDA.

    bfloat16 has the range of float32, so `loss_scale` and `dtype` are not used.
    """

    def __init__(self, loss_scale: object = None, dtype: object = None, **settings: Any) -> None:
        super().__init__(**settings)

    @contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        with super().optim_context(model), torch.autocast(get_device(), torch.bfloat16):
            yield
