"""The layers of the locator and of the pose network."""

from collections.abc import Mapping, Sequence
from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

import torch
from mmengine.model import BaseModule
from mmpose.registry import MODELS
from torch import Tensor, nn
from torch.nn.functional import interpolate

from inc_animal_pose.footage.measure_layout import MOST_INDIVIDUALS

#: ImageNet's mean and standard deviation of a pixel.
_MEAN, _SPREAD = 115.0, 58.0
#: The side of the learned maps that say where in a crop a feature is.
_POSITIONS = 12


@MODELS.register_module()
class MobileTrunk(BaseModule):
    """The first three stages of one of timm's MobileNetV4s, which a CPU runs and trains quickly.

    It maps (B, 3, H, W) RGB or (B, 1, H, W) grey, from 0 to 255, to maps at strides 4, 8 and 16.

    Args:
        blocks: How many blocks of the last stage to keep. None keeps all.
    """

    def __init__(
        self,
        name: str = "mobilenetv4_conv_small",
        blocks: int | None = None,
        init_cfg: Mapping[str, Any] | None = None,
    ) -> None:
        import timm  # It takes seconds, and only this recipe needs it.

        super().__init__(init_cfg)
        if not name.startswith("mobilenetv4_"):
            raise ValueError(f"{name!r} is not a MobileNetV4")
        whole = timm.create_model(name)
        self.conv_stem, self.bn1 = whole.conv_stem, whole.bn1
        self.blocks = nn.ModuleList([*whole.blocks[:2], whole.blocks[2][:blocks]])

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        rgb = torch.cat([images] * 3, dim=1) if images.shape[1] == 1 else images
        rgb = rgb.contiguous(memory_format=torch.channels_last)
        maps = [self.bn1(self.conv_stem((rgb - _MEAN) / _SPREAD))]
        for stage in self.blocks:
            maps.append(stage(maps[-1]))
        return tuple(maps[1:])


@MODELS.register_module()
class AlignedCropHead(nn.Module):
    """Reads the pose of the animal that lies on the template in a crop, and of no other.

    Args:
        in_channels: Those of the trunk's three maps.
        out_channels: The number of keypoints.
        width: The channels of the last map, at stride 4.
    """

    def __init__(self, in_channels: Sequence[int], out_channels: int, width: int = 32) -> None:
        super().__init__()
        _, middle, coarse = in_channels
        # Knowing where they are lets the features tell the crop's own animal from a neighbour.
        self.middle_positions = nn.Parameter(torch.zeros(1, middle, _POSITIONS, _POSITIONS))
        self.coarse_positions = nn.Parameter(0.2 * torch.randn(1, coarse, _POSITIONS, _POSITIONS))
        self.merge = _Merge(in_channels, width)
        self.along_rows = nn.Conv2d(width, width, (3, 1), padding=(1, 0))
        self.along_columns = nn.Conv2d(width, width, (1, 3), padding=(0, 1))
        self.heatmaps = nn.Conv2d(width, out_channels, 1)
        self.visibility = nn.Linear(2 * coarse, out_channels)
        self.presence = nn.Linear(2 * coarse, 1)
        self.individuals = nn.Linear(2 * coarse, MOST_INDIVIDUALS)

    def init_weights(self) -> None:
        """The layers' own initial weights serve."""

    def forward(self, maps: Sequence[Tensor]) -> dict[str, Tensor]:
        """All but `appearance` are logits.

        Returns:
            heatmaps: (B, K, H / 4, W / 4) where each keypoint is.
            visibility: (B, K) whether it can be seen.
            presence: (B,) whether an animal lies on the template at all.
            individuals: (B, `MOST_INDIVIDUALS`) which animal that is.
            appearance: (B, C) the trunk's features of the crop's middle.
        """
        fine, middle, coarse = maps
        appearance = _middle_mean(middle)
        middle = middle + _stretched(self.middle_positions, middle)
        coarse = coarse + _stretched(self.coarse_positions, coarse)
        merged = self.merge.coarse_to_middle(middle, coarse)
        # A whole row or column as context links far points, such as a paw and its mirror image.
        rows, columns = merged.amax(3, keepdim=True), merged.amax(2, keepdim=True)
        merged = merged + self.along_rows(rows) + self.along_columns(columns)
        heatmaps = self.heatmaps(self.merge.middle_to_fine(fine, merged))
        pooled = torch.cat([coarse.mean((2, 3)), _middle_mean(coarse)], dim=1)
        # A softmax ignores how high a heatmap is, so its height is free to say what was seen.
        height = heatmaps.flatten(2).logsumexp(2)
        return {
            "heatmaps": heatmaps,
            "visibility": self.visibility(pooled) + height / 2 - 4,
            "presence": self.presence(pooled)[:, 0],
            "individuals": self.individuals(pooled),
            "appearance": appearance,
        }


@MODELS.register_module()
class Locator(BaseModule):
    """Maps shrunken frames to the maps that `locator_maps` describes, with the heat as a logit.

    Args:
        backbone: The config of a trunk, whose maps have `in_channels`.
        width: The channels of the last map, at stride 4.
    """

    def __init__(self, backbone: Mapping[str, Any], in_channels: Sequence[int], width: int) -> None:
        super().__init__()
        self.backbone = MODELS.build(backbone)
        self.merge = _Merge(in_channels, width)
        self.outputs = nn.Conv2d(width, 7, 1)
        assert self.outputs.bias is not None
        self.outputs.bias.data[0] = -4.0  # Nearly every cell is empty.

    def forward(self, images: Tensor) -> Tensor:
        fine, middle, coarse = self.backbone(images)
        merged = self.merge.middle_to_fine(fine, self.merge.coarse_to_middle(middle, coarse))
        return self.outputs(merged)


class _Merge(nn.Module):
    """A feature pyramid's way back from stride 16 to stride 4."""

    def __init__(self, in_channels: Sequence[int], width: int) -> None:
        super().__init__()
        fine, middle, coarse = in_channels
        self.coarse = nn.Conv2d(coarse, 2 * width, 1)
        self.middle = nn.Conv2d(middle, 2 * width, 1)
        self.mix_middle = _separable(2 * width, width, kernel=5)
        self.fine = nn.Conv2d(fine, width, 1)
        self.mix_fine = _separable(width, width, kernel=3)

    def coarse_to_middle(self, middle: Tensor, coarse: Tensor) -> Tensor:
        doubled = interpolate(self.coarse(coarse), scale_factor=2)
        return self.mix_middle(self.middle(middle) + doubled)

    def middle_to_fine(self, fine: Tensor, merged: Tensor) -> Tensor:
        return self.mix_fine(self.fine(fine) + interpolate(merged, scale_factor=2, mode="bilinear"))


def _separable(inputs: int, outputs: int, kernel: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, inputs, kernel, padding=kernel // 2, groups=inputs, bias=False),
        nn.BatchNorm2d(inputs),
        nn.ReLU(inplace=True),
        nn.Conv2d(inputs, outputs, 1, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def _stretched(positions: Tensor, maps: Tensor) -> Tensor:
    """`positions` at the size of `maps`. The factor makes them learn faster than the filters."""
    return 3 * interpolate(positions, [int(side) for side in maps.shape[2:]], mode="bilinear")


def _middle_mean(maps: Tensor) -> Tensor:
    """(B, C) the mean over the middle third of each side."""
    height, width = (int(side) for side in maps.shape[2:])
    top, left = height // 3, width // 3
    return maps[:, :, top : height - top, left : width - left].mean((2, 3))
