"""A small heatmap head for the patch features of a vision transformer."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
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

    def __init__(self, width: int, kernel: int = 5, expansion: int = 2) -> None:
        super().__init__()
        self.mix = nn.Conv2d(width, width, kernel, padding=kernel // 2, groups=width)
        self.norm = nn.LayerNorm(width)
        self.expand = nn.Linear(width, expansion * width)
        self.out = nn.Linear(expansion * width, width)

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
        return cells + self.out(_attend(*self.qkv(self.norm(cells)).chunk(3, 3)))


class PooledBlock(nn.Module):
    """A `GlobalBlock` in which a cell attends to squares of four cells, at under half the cost."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.queries = nn.Linear(width, width)
        self.keys_and_values = nn.Linear(width, 2 * width)
        self.out = nn.Linear(width, width)

    def forward(self, cells: torch.Tensor) -> torch.Tensor:
        normed = self.norm(cells)
        squares = functional.avg_pool2d(normed.permute(0, 3, 1, 2), 2, ceil_mode=True)
        keys, values = self.keys_and_values(squares.permute(0, 2, 3, 1)).chunk(2, 3)
        return cells + self.out(_attend(self.queries(normed), keys, values))


def _attend(queries: torch.Tensor, keys: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    """Attention on (B, H, W, C) maps of one crop. The keys and values may have fewer cells."""

    def rotated_heads(maps: torch.Tensor) -> torch.Tensor:
        heads = maps.flatten(1, 2).unflatten(2, (-1, _HEAD_WIDTH))
        return _rotate(heads, _angles(maps)).transpose(1, 2)  # (B, heads, H * W, 32)

    attended = functional.scaled_dot_product_attention(
        rotated_heads(queries), rotated_heads(keys), rotated_heads(values)
    )
    return _rotate(attended.transpose(1, 2), -_angles(queries)).reshape(queries.shape)


def _angles(maps: torch.Tensor) -> torch.Tensor:
    """(H * W, 1, 16) for (B, H, W, C): each cell's x and y, from -1 to 1, at eight frequencies."""
    ys, xs = ((torch.arange(n, device=maps.device) + 0.5) * 2 / n - 1 for n in maps.shape[1:3])
    places = torch.stack(torch.meshgrid(xs, ys, indexing="xy"), 2).view(-1, 1, 2, 1)
    # Older ONNX exporters take a power with whole exponents for a whole number.
    exponents = torch.arange(_HEAD_WIDTH // 4, dtype=torch.float32, device=maps.device)
    return (places * 0.6 * 1.6**exponents).flatten(2)


def _rotate(vectors: torch.Tensor, angles: torch.Tensor) -> torch.Tensor:
    """Turn each pair of a channel in the first half and its partner in the second."""
    cos, sin = angles.cos().to(vectors), angles.sin().to(vectors)
    partners = vectors.roll(_HEAD_WIDTH // 2, 3)
    return torch.addcmul(vectors * torch.cat([cos, cos], 2), partners, torch.cat([-sin, sin], 2))


_BLOCKS: dict[str, Callable[[int], nn.Module]] = {
    "local": LocalBlock,
    "slim": partial(LocalBlock, kernel=3, expansion=1),
    "global": GlobalBlock,
    "pooled": PooledBlock,
}


@MODELS.register_module()
class PixelShuffleHead(HeatmapHead):
    """Joins the backbone's maps, refines them at their own resolution, and shuffles to heatmaps.

    Args:
        in_channels: The total over the backbone's maps, which must be of one size.
        out_channels: The number of keypoints.
        width: The channels of the blocks, a multiple of 32.
        blocks: For each, "local" or "global", or the cheaper "slim" or "pooled".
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
            cells *= self.dropout(torch.ones_like(cells[:, :1, :1]))
        cells = self.out(self.norm(self.blocks(self.project(cells))))
        return functional.pixel_shuffle(cells.permute(0, 3, 1, 2).contiguous(), self.upscale)
