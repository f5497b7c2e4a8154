"""A small heatmap head for the patch features of a vision transformer."""

from collections.abc import Mapping, Sequence
from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

import torch
from mmpose.models.heads import HeatmapHead
from mmpose.registry import MODELS
from torch import nn
from torch.nn import functional

_HEAD_WIDTH = 32


class LocalBlock(nn.Module):
    """A ConvNeXt block on (B, H, W, C): a depthwise convolution, then a perceptron."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.mix = nn.Conv2d(width, width, 5, padding=2, groups=width)
        self.norm = nn.LayerNorm(width)
        self.expand = nn.Linear(width, 2 * width)
        self.out = nn.Linear(2 * width, width)

    def forward(self, cells: torch.Tensor) -> torch.Tensor:
        mixed = self.mix(cells.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        return cells + self.out(functional.gelu(self.expand(self.norm(mixed))))


class GlobalBlock(nn.Module):
    """Attention across the whole animal, on (B, H, W, C).

    Left and right look alike, and only the direction of other parts tells them apart. So the
    rotary position embedding is applied to the values as well as to the queries and keys.
    Each cell then knows the offset of what it attends to.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, width)

    def forward(self, cells: torch.Tensor) -> torch.Tensor:
        _, height, width, _ = cells.shape
        angles = _angles(height, width, cells.device)
        qkv = self.qkv(self.norm(cells)).flatten(1, 2).unflatten(2, (3, -1, _HEAD_WIDTH))
        queries, keys, values = _rotate(qkv.permute(2, 0, 3, 1, 4), angles)  # (B, heads, H * W, 32)
        attended = _rotate(functional.scaled_dot_product_attention(queries, keys, values), -angles)
        return cells + self.out(attended.transpose(1, 2).reshape(cells.shape))


def _angles(height: int, width: int, device: torch.device) -> torch.Tensor:
    """(H * W, 16): each cell's x and y, from -1 to 1, at eight frequencies."""
    ys, xs = ((torch.arange(n, device=device) + 0.5) * 2 / n - 1 for n in (height, width))
    places = torch.stack(torch.meshgrid(xs, ys, indexing="xy"), 2).view(-1, 2, 1)
    # Older ONNX exporters take a power with whole exponents for a whole number.
    exponents = torch.arange(_HEAD_WIDTH // 4, dtype=torch.float32, device=device)
    return (places * 0.6 * 1.6**exponents).flatten(1)


def _rotate(vectors: torch.Tensor, angles: torch.Tensor) -> torch.Tensor:
    first, second = vectors.chunk(2, -1)
    cos, sin = angles.cos().to(vectors), angles.sin().to(vectors)
    return torch.cat([first * cos - second * sin, first * sin + second * cos], -1)


_BLOCKS = {"local": LocalBlock, "global": GlobalBlock}


@MODELS.register_module()
class PixelShuffleHead(HeatmapHead):
    """Joins the backbone's maps, refines them at their own resolution, and shuffles to heatmaps.

    Args:
        in_channels: The total over the backbone's maps, which must be of one size.
        out_channels: The number of keypoints.
        width: The channels of the blocks, a multiple of 32.
        blocks: "local" or "global" for each.
        upscale: Heatmap pixels along one cell of the maps.
        dropout: The share of input channels that is dropped in training.
        settings: The `loss` and `decoder` of MMPose's `HeatmapHead`.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        width: int = 96,
        blocks: Sequence[str] = ("local", "global", "local", "local"),
        upscale: int = 3,
        dropout: float = 0.1,
        **settings: Mapping[str, Any],
    ) -> None:
        super().__init__(in_channels, out_channels, None, final_layer=None, **settings)
        self.upscale = upscale
        self.dropout = nn.Dropout(dropout)
        self.project = nn.Linear(in_channels, width)
        self.blocks = nn.Sequential(*(_BLOCKS[kind](width) for kind in blocks))
        self.norm = nn.LayerNorm(width)
        self.out = nn.Linear(width, out_channels * upscale**2)

    def init_weights(self) -> None:
        """Start with blocks that change nothing, and heatmaps that are flat."""
        for name, layer in self.named_modules():
            if isinstance(layer, nn.Linear | nn.Conv2d):
                layer.reset_parameters()
                if name.endswith("out"):
                    for weight in layer.parameters():
                        nn.init.zeros_(weight)

    def forward(self, feats: Sequence[torch.Tensor]) -> torch.Tensor:
        cells = torch.cat([maps.permute(0, 2, 3, 1) for maps in feats], 3).contiguous()
        if self.training:  # Whole channels are dropped.
            cells = cells * self.dropout(torch.ones_like(cells[:, :1, :1]))
        cells = self.out(self.norm(self.blocks(self.project(cells))))
        return functional.pixel_shuffle(cells.permute(0, 3, 1, 2).contiguous(), self.upscale)
