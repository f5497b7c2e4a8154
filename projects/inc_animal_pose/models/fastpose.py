"""AlphaPose's FastPose network (Fang et al.), which is the pose paper's main model."""

from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

from mmpose.models import HeatmapHead, SEResNet
from mmpose.registry import MODELS
from torch import nn


@MODELS.register_module()
class FastPoseBackbone(SEResNet):
    """A ResNet with one full-width squeeze-and-excitation gate, in each stage's first block.

    All its other weights are a plain ResNet's, so it starts from an ImageNet ResNet.
    """

    #: The layers that a pretrained checkpoint may lack.
    new_layers = ("se_layer",)

    def __init__(self, depth: int = 50, **options: Any) -> None:
        super().__init__(depth, se_ratio=1, **options)
        for stage in self.res_layers:
            for block in list(getattr(self, stage))[1:]:
                block.se_layer = nn.Identity()


@MODELS.register_module()
class FastPoseHead(HeatmapHead):
    """A pixel shuffle and two dense upsampling convolutions: heatmaps at 8 times the features."""

    def __init__(self, in_channels: int, out_channels: int, **options: Any) -> None:
        super().__init__(
            in_channels // 16,
            out_channels,
            deconv_out_channels=None,
            final_layer=dict(kernel_size=3, padding=1),
            **options,
        )
        self.deconv_layers = nn.Sequential(
            nn.PixelShuffle(2),
            _dense_upsampling(in_channels // 4),
            _dense_upsampling(in_channels // 8),
        )

    @property
    def default_init_cfg(self) -> list[dict[str, Any]]:
        """Start with heatmaps near zero, and leave the other layers as PyTorch makes them."""
        return [dict(type="Normal", std=0.001, override=dict(name="final_layer"))]


def _dense_upsampling(channels: int) -> nn.Module:
    """Twice the width and height, and half the channels."""
    return nn.Sequential(
        nn.Conv2d(channels, 2 * channels, 3, padding=1, bias=False),
        nn.BatchNorm2d(2 * channels),
        nn.ReLU(inplace=True),
        nn.PixelShuffle(2),
    )
