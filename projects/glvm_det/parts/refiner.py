"""A small network that moves a detection's edges onto its object's.

It sees a grid of cells over the box and its surroundings. Besides the features themselves, it is
told how like each cell is to the box's middle, which outlines an object of any class.
"""

from collections.abc import Mapping
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

_SIDE, _WIDTH = 14, 24
#: The grid is this many times as wide and high as the box.
_CONTEXT = 1.8
#: The centres of the grid's cells along an axis, in box sizes from the box's centre.
_PLACES = ((torch.arange(_SIDE) + 0.5) / _SIDE - 0.5) * _CONTEXT
_IN_BOX = ((_PLACES[:, None].abs() < 0.5) & (_PLACES.abs() < 0.5)).float()
_MIDDLE = torch.exp(-(_PLACES[:, None] ** 2 + _PLACES**2) / (2 * 0.2**2))
_CUES = 8
#: The direction of each of x1, y1, x2, y2 from a box's centre.
_OUTWARDS = np.array([-1, -1, 1, 1])
#: The order of those edges in a mirror image.
MIRRORED_EDGES = [2, 1, 0, 3]


class BoxRefiner(nn.Module):
    """Maps (N, 14, 14, C) `grids_around` boxes to the (N, 4) `reaches` of their objects."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.from_features = nn.Linear(channels, _WIDTH)
        self.from_cues = nn.Linear(_CUES, _WIDTH)
        self.blocks = nn.ModuleList(
            nn.Conv2d(_WIDTH, _WIDTH, 3, padding=dilation, dilation=dilation) for dilation in (1, 2)
        )
        # All four edges share these, as each is read along its own axis, from the inside out.
        self.along_axis = nn.Conv1d(2 * _WIDTH, 2 * _WIDTH, 5, padding=2)
        self.edge = nn.Conv1d(2 * _WIDTH, 1, 3, padding=1)
        self.prior = nn.Parameter(torch.zeros(2, _SIDE))

    @classmethod
    def of(cls, weights: Mapping[str, np.ndarray], channels: int) -> Self:
        """Undo ``weights``. Raise a ``ValueError`` if they are not those of such a network."""
        with torch.device("meta"):
            refiner = cls(channels)
        shapes = {name: tuple(weight.shape) for name, weight in refiner.state_dict().items()}
        if shapes != {name: weight.shape for name, weight in weights.items()}:
            raise ValueError("a refiner's weights have the wrong names or shapes")
        tensors = {name: torch.tensor(weight).float() for name, weight in weights.items()}
        refiner.load_state_dict(tensors, assign=True)
        return refiner.eval()

    def weights(self) -> dict[str, np.ndarray]:
        """Give ``PartModel.refiner``."""
        return {name: weight.contiguous().numpy() for name, weight in self.state_dict().items()}

    def forward(self, grids: Tensor) -> Tensor:
        kept_channels = functional.dropout(torch.ones_like(grids[:, :1, :1]), 0.2, self.training)
        cells = self.from_features(2 * grids * kept_channels) + self.from_cues(2 * _cues(grids))
        cells = cells.permute(0, 3, 1, 2).relu()
        for block in self.blocks:
            cells = cells + block(cells).relu()
        axes = [torch.cat([cells.amax(side), cells.mean(side)], 1) for side in (2, 3)]
        profiles = torch.stack([*(axis.flip(2) for axis in axes), *axes], 1).flatten(0, 1)
        logits = self.edge(self.along_axis(profiles).relu()).view(-1, 4, _SIDE)
        chances = (logits + 3 * self.prior.repeat(2, 1)).softmax(2)
        return chances @ (1.15 * _PLACES)  # An edge may lie a little beyond the outermost cell.

    @torch.inference_mode()
    def refine(
        self, cells: np.ndarray, size: tuple[int, int], boxes: np.ndarray, mirror: np.ndarray | None
    ) -> np.ndarray:
        """Move (N, 4) boxes, by the mean of what the grids and their mirror images say."""
        grids = grids_around(cells, size, boxes)
        found = self(grids)
        if mirror is not None:
            found = (found + self(mirrored_grids(grids, mirror))[:, MIRRORED_EDGES]) / 2
        centres, sizes = _centres_and_sizes(boxes)
        return centres + found.numpy() * _OUTWARDS * sizes


def reaches(boxes: np.ndarray, objects: np.ndarray) -> np.ndarray:
    """Give how far out from each box's centre its object's (N, 4) edges lie, in box sizes."""
    centres, sizes = _centres_and_sizes(boxes)
    return (objects - centres) / sizes * _OUTWARDS


def grids_around(cells: np.ndarray, size: tuple[int, int], boxes: np.ndarray) -> Tensor:
    """Sample the (rows, columns, C) map of an image of ``size`` (height, width) about each box.

    Gives (N, 14, 14, C), with zeros outside the image.
    """
    shares = _centres_and_sizes(boxes / np.tile(size[::-1], 2))
    centres, sizes = (torch.tensor(pairs[:, None, None, :2]).float() for pairs in shares)
    offsets = torch.stack(torch.meshgrid(_PLACES, _PLACES, indexing="xy"), 2)
    places = 2 * (centres + sizes * offsets) - 1
    planes = torch.from_numpy(cells).float().permute(2, 0, 1)[None]
    sampled = functional.grid_sample(
        planes, places.flatten(0, 1)[None], "bilinear", "border", False
    )
    grids = sampled[0].unflatten(1, (-1, _SIDE)).permute(1, 2, 3, 0)
    return grids * (places.abs().amax(3, keepdim=True) <= 1)


def mirrored_grids(grids: Tensor, mirror: np.ndarray) -> Tensor:
    """Give the grids of the flipped image, whose channels ``mirror`` permutes."""
    return grids.flip(2)[..., mirror.tolist()]


def _cues(grids: Tensor) -> Tensor:
    """Give (N, 14, 14, 8) facts about each cell that mean the same for every class."""
    directions = functional.normalize(grids[..., :-1], dim=3)

    def mean_direction(weights: Tensor) -> Tensor:
        weights = weights / (weights.sum((-2, -1), keepdim=True) + 1e-6)
        return (directions * weights[..., None]).sum((1, 2), keepdim=True)

    def likeness(direction: Tensor) -> Tensor:
        return (directions * functional.normalize(direction, dim=3)).sum(3)

    to_middle = likeness(mean_direction(_MIDDLE))
    own = mean_direction(to_middle.clamp(min=0) ** 2 * _IN_BOX)
    to_object = likeness(own - 0.35 * mean_direction(1 - _IN_BOX))
    across = functional.pad(1 - (directions[:, :, 2:] * directions[:, :, :-2]).sum(3), (1, 1))
    down = functional.pad(1 - (directions[:, 2:] * directions[:, :-2]).sum(3), (0, 0, 1, 1))
    in_image = 2 * grids[..., -1]
    places = _IN_BOX, _PLACES.abs(), _PLACES.abs()[:, None]
    cues = torch.broadcast_tensors(to_middle, to_object, across, down, in_image, *places)
    return torch.stack(cues, 3)


def _centres_and_sizes(boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each (N, 4), with x and y given twice, once for each corner."""
    starts, ends = boxes[:, :2], boxes[:, 2:]
    return np.tile((starts + ends) / 2, 2), np.tile(ends - starts, 2)
