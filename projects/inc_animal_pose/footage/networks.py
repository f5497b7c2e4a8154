"""The layers of the locator and of the pose network."""

from collections.abc import Sequence

import mmfauna_runtime.openmmlab  # noqa: F401

import torch
from mmpose.registry import MODELS
from torch import Tensor, nn
from torch.nn.functional import interpolate

from inc_animal_pose.footage.measure_layout import MOST_INDIVIDUALS
from inc_animal_pose.models.mobile import on_pixels

#: The side of the learned maps that say where in a crop a feature is.
_POSITIONS = 12


@MODELS.register_module()
class AlignedCropHead(nn.Module):
    """Reads the pose of the animal that lies on the template in a crop, and of no other.

    Args:
        in_channels: Those of the trunk's three maps.
        out_channels: The number of keypoints.
        width: The channels of the last map, at stride 4.
        bandwidth: That of the `SoftmaxHeatmap` that reads its heatmaps, in pixels of the crop.
    """

    def __init__(
        self, in_channels: Sequence[int], out_channels: int, width: int = 32, bandwidth: float = 4.5
    ) -> None:
        super().__init__()
        self.bandwidth = bandwidth
        _, middle, coarse = in_channels
        # Knowing where they are lets the features tell the crop's own animal from a neighbour.
        self.middle_positions = nn.Parameter(torch.zeros(1, middle, _POSITIONS, _POSITIONS))
        self.coarse_positions = nn.Parameter(0.2 * torch.randn(1, coarse, _POSITIONS, _POSITIONS))
        self.merge = _Merge(in_channels, width)
        self.along_rows = nn.Conv2d(width, width, (3, 1), padding=(1, 0))
        self.along_columns = nn.Conv2d(width, width, (1, 3), padding=(0, 1))
        self.heatmaps = nn.Conv2d(width, out_channels, 1)
        self.across_x, self.across_y = _Consistency(out_channels), _Consistency(out_channels)
        self.visibility = nn.Linear(2 * coarse, out_channels)
        self.presence = nn.Linear(2 * coarse, 1)
        self.individuals = nn.Linear(2 * coarse, MOST_INDIVIDUALS)

    def init_weights(self) -> None:
        """The layers' own initial weights serve."""

    def forward(self, maps: Sequence[Tensor]) -> dict[str, Tensor]:
        """All but `appearance` are logits.

        Returns:
            heatmaps: (B, K, H / 4, W / 4) where each keypoint is.
            drafts: The heatmaps before the keypoints were made to agree with each other.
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
        drafts = self.heatmaps(self.merge.middle_to_fine(fine, merged))
        mass = drafts.detach().flatten(2).softmax(2).view(drafts.shape)
        heatmaps = drafts + self.across_x(mass.sum(2))[:, :, None]
        heatmaps = heatmaps + self.across_y(mass.sum(3))[..., None]
        pooled = torch.cat([coarse.mean((2, 3)), _middle_mean(coarse)], dim=1)
        # A softmax ignores how high a heatmap is, so its height is free to say what was seen.
        height = heatmaps.amax((2, 3))
        return {
            "heatmaps": heatmaps,
            "drafts": drafts,
            "visibility": self.visibility(pooled) + height / 2 - 3,
            "presence": self.presence(pooled)[:, 0],
            "individuals": self.individuals(pooled),
            "appearance": appearance,
        }


@MODELS.register_module()
class Locator(nn.Module):
    """Maps shrunken frames to the maps that `locator_maps` describes, with the heat as a logit.

    It learns from nothing. At this scale a pretrained trunk was no better, and three times as slow.

    Args:
        channels: Those of its maps at strides 4, 8 and 16.
    """

    def __init__(self, channels: Sequence[int] = (16, 32, 48)) -> None:
        super().__init__()
        fine, middle, coarse = channels
        self.stem = nn.Conv2d(3, fine, 3, stride=2, padding=1, bias=False)
        self.to_fine = nn.Sequential(*_normalised(fine), *_dense(fine, fine, stride=2))
        self.to_middle = nn.Sequential(*_dense(fine, middle, stride=2), *_dense(middle, middle))
        self.to_coarse = nn.Sequential(
            *_dense(middle, coarse, stride=2), *_dense(coarse, coarse), *_dense(coarse, coarse)
        )
        self.merge = _Merge(channels, fine)
        self.outputs = nn.Conv2d(fine, 7, 1)
        assert self.outputs.bias is not None
        self.outputs.bias.data[0] = -4.0  # Nearly every cell is empty.

    def forward(self, images: Tensor) -> Tensor:
        fine = self.to_fine(on_pixels(self.stem, images))
        middle = self.to_middle(fine)
        merged = self.merge.coarse_to_middle(middle, self.to_coarse(middle))
        return self.outputs(self.merge.middle_to_fine(fine, merged))


class _Consistency(nn.Module):
    """From where all keypoints are along one axis, (B, K, N), to logits that correct each."""

    def __init__(self, keypoints: int) -> None:
        super().__init__()
        self.gather = nn.Conv1d(keypoints, 32, 9, padding=4)
        self.spread = nn.Conv1d(32, keypoints, 5, padding=4, dilation=2)

    def forward(self, marginals: Tensor) -> Tensor:
        return self.spread(self.gather(4 * marginals).relu())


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


def _normalised(channels: int) -> list[nn.Module]:
    return [nn.BatchNorm2d(channels), nn.ReLU(inplace=True)]


def _dense(inputs: int, outputs: int, stride: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False), *_normalised(outputs)]


def _separable(inputs: int, outputs: int, kernel: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, inputs, kernel, padding=kernel // 2, groups=inputs, bias=False),
        *_normalised(inputs),
        nn.Conv2d(inputs, outputs, 1, bias=False),
        *_normalised(outputs),
    )


def _stretched(positions: Tensor, maps: Tensor) -> Tensor:
    """`positions` at the size of `maps`. The factor makes them learn faster than the filters."""
    return 3 * interpolate(positions, [int(side) for side in maps.shape[2:]], mode="bilinear")


def _middle_mean(maps: Tensor) -> Tensor:
    """(B, C) the mean over the middle third of each side."""
    height, width = (int(side) for side in maps.shape[2:])
    top, left = height // 3, width // 3
    return maps[:, :, top : height - top, left : width - left].mean((2, 3))
