"""The two networks with their decoding, as prediction runs them and as ONNX stores them."""

import mmfauna_runtime.openmmlab  # noqa: F401

import torch
from torch import Tensor, nn

from inc_animal_pose.footage.layout import STRIDE, Layout
from inc_animal_pose.footage.networks import AlignedCropHead
from inc_animal_pose.models.codec import SoftmaxHeatmap

#: The network is surer that a point is well placed, and that it can be seen, than it is right.
#: These powers bring the boundary between good and hidden points to the usual --min-score of 0.3.
_PLACED_POWER, _VISIBLE_POWER = 1.25, 3.2


def crop_codec(layout: Layout, bandwidth: float = 4.5) -> SoftmaxHeatmap:
    """Between keypoints in a crop and the pose network's heatmaps."""
    width, height = layout.crop_size
    radius = min(max(0.095 * layout.crop_length, 11.25), 13)  # Within it, a point is well placed.
    return SoftmaxHeatmap(
        (width, height),
        (width // STRIDE, height // STRIDE),
        sigma=3.0,
        bandwidth=bandwidth,
        radius=radius,
    )


class LocatorGraph(nn.Module):
    """From (B, C, H, W) shrunken frames to their (B, 7, H / 4, W / 4) `locator_maps`."""

    def __init__(self, locator: nn.Module) -> None:
        super().__init__()
        self.locator = locator

    def forward(self, images: Tensor) -> tuple[Tensor]:
        maps = self.locator(images)
        return (torch.cat([maps[:, :1].sigmoid(), maps[:, 1:]], dim=1),)


class PoseGraph(nn.Module):
    """From (B, C, H, W) crops to the arrays of a `FoundPose`, with points as (B, K, 2)."""

    def __init__(self, backbone: nn.Module, head: AlignedCropHead, layout: Layout) -> None:
        super().__init__()
        self.backbone, self.head = backbone, head
        self.codec = crop_codec(layout, head.bandwidth)
        self.individuals = max(len(layout.individuals), 1)

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        outputs = self.head(self.backbone(images))
        points, placed = self.codec.locate(outputs["heatmaps"])
        placed, visible = placed.clamp(0, 1), outputs["visibility"].sigmoid()
        return (
            points,
            placed**_PLACED_POWER * visible**_VISIBLE_POWER,
            outputs["presence"].sigmoid() * (placed * visible).mean(1) ** 0.7,
            outputs["individuals"][:, : self.individuals].log_softmax(1),
            nn.functional.normalize(outputs["appearance"]),
        )
