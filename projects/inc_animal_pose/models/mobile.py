"""MobileNets, which a CPU runs and trains quickly."""

from collections.abc import Mapping, Sequence
from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

import torch
from mmengine.model import BaseModule
from mmpose.registry import MODELS
from torch import Tensor, nn
from torch.nn.functional import conv2d

#: ImageNet's mean and standard deviation of a pixel.
_MEAN, _SPREAD = 115.0, 58.0


@MODELS.register_module()
class MobileTrunk(BaseModule):
    """The first stages of one of timm's MobileNetV3s or MobileNetV4s.

    It takes (B, 3, H, W) RGB or (B, 1, H, W) grey, from 0 to 255.

    Args:
        out_indices: The stages whose maps it returns, from 0. It ends with the last of them. The
            default network's first three are at strides 4, 8 and 16.
    """

    def __init__(
        self,
        name: str = "mobilenetv4_conv_small",
        out_indices: Sequence[int] = (0, 1, 2),
        init_cfg: Mapping[str, Any] | None = None,
    ) -> None:
        import timm  # It takes seconds, and most recipes don't need it.

        super().__init__(init_cfg)
        if not name.startswith(("mobilenetv3_", "mobilenetv4_")):
            raise ValueError(f"{name!r} is not a MobileNetV3 or a MobileNetV4")
        whole = timm.create_model(name)
        self.out_indices = out_indices
        self.conv_stem, self.bn1 = whole.conv_stem, whole.bn1
        self.blocks = whole.blocks[: max(out_indices) + 1]

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        maps = [self.bn1(on_pixels(self.conv_stem, images))]
        for stage in self.blocks:
            maps.append(stage(maps[-1]))
        return tuple(maps[index + 1] for index in self.out_indices)


def on_pixels(stem: nn.Conv2d, images: Tensor) -> Tensor:
    """Run a first layer for RGB on RGB or grey images, from 0 to 255."""
    filters = stem.weight.sum(1, keepdim=True) if images.shape[1] == 1 else stem.weight
    images = (images - _MEAN) / _SPREAD
    if stem.training:  # With its channels last, a CPU trains a third faster.
        images = images.clone(memory_format=torch.channels_last)
    return conv2d(images, filters, None, stem.stride, stem.padding)
