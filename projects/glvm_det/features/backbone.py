"""Feature pyramids from a frozen network of MMPose, MMDetection or the Hugging Face Hub."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import torch
from PIL import Image
from torch.nn import functional

from glvm_det.features.networks import network_weights, pretrained_network, stored_network
from glvm_det.features.pyramid import Features, Pyramid
from glvm_det.features.resampling import resampled_pyramid
from mmfauna_data.errors import UserError
from mmfauna_runtime.feature_cache import digest

MAX_CELLS = 20_000
MAX_ZOOM = 2
"""An image is enlarged by no more than this."""

_WEIGHTS = "network."


@dataclass(frozen=True, kw_only=True)
class Preprocessing:
    """How an image is given to the network.

    Attributes:
        cells: The image is scaled to about this many cells, in its own proportions.
        cell_size: Pixels on a side of a cell: the stride of the network's finest output.
        mean: What is subtracted from red, green and blue in 0-255.
        std: What they are then divided by.
    """

    cells: int = 1000
    cell_size: int = 14
    mean: tuple[float, float, float] = (123.675, 116.28, 103.53)
    std: tuple[float, float, float] = (58.395, 57.12, 57.375)

    def __post_init__(self) -> None:
        if self.cells not in range(16, MAX_CELLS + 1) or self.cell_size not in range(1, 65):
            raise UserError(f"{self} needs 16 to {MAX_CELLS:,} cells and a cell_size of 1 to 64.")
        if np.shape([self.mean, self.std]) != (2, 3) or not min(self.std) > 0:
            raise UserError(f"{self} needs three means and three positive deviations.")

    def grid(self, height: int, width: int) -> tuple[int, int]:
        """Give the rows and columns of cells that an image is scaled to."""
        scale = min((self.cells / (height * width)) ** 0.5, MAX_ZOOM / self.cell_size)
        rows, columns = (min(max(round(side * scale), 1), self.cells) for side in (height, width))
        return rows, columns

    def tensor(self, image: np.ndarray) -> torch.Tensor:
        """Scale and normalise an RGB image into a batch of one."""
        rows, columns = self.grid(*image.shape[:2])
        size = columns * self.cell_size, rows * self.cell_size
        scaled = Image.fromarray(image.astype(np.uint8)).resize(size, Image.Resampling.BICUBIC)
        pixels = (np.asarray(scaled, np.float32) - self.mean) / self.std
        return torch.from_numpy(pixels).float().permute(2, 0, 1)[None]


@dataclass(frozen=True, eq=False)
class BackboneFeatures(Features):
    """The pyramid that all classes of a detector share. Each projects it in its own way.

    Attributes:
        network: Maps a batch of images to one or more maps. It is never trained.
        offline_config: The config that builds the same network without fetching anything.
        preprocessing: How an image is scaled and normalised for it.
        device: Where it runs.
    """

    network: torch.nn.Module = field(repr=False)
    offline_config: Any
    preprocessing: Preprocessing
    device: str = "cpu"
    kind: ClassVar[str] = "backbone"
    uses_torch: ClassVar[bool] = True
    mirror: ClassVar[None] = None

    def __post_init__(self) -> None:
        self.network.requires_grad_(False).to(self.device).eval()

    @classmethod
    def pretrained(
        cls, config: Mapping[str, Any], preprocessing: Preprocessing, device: str = "cpu"
    ) -> Self:
        """Build a registered backbone, with the weights that its config names."""
        return cls(*pretrained_network(config), preprocessing, device)

    @classmethod
    def from_state(
        cls, settings: Mapping[str, Any], tensors: Mapping[str, np.ndarray], device: str = "cpu"
    ) -> Self:
        """Undo ``state``. Raise a ``ValueError`` for settings or tensors that it did not give."""
        offline_config, preprocessing = settings["network"], Preprocessing(**settings["framing"])
        own = {k.removeprefix(_WEIGHTS): v for k, v in tensors.items() if k.startswith(_WEIGHTS)}
        return cls(stored_network(offline_config, own), offline_config, preprocessing, device)

    def to(self, device: str) -> Self:
        """Move the network, and give the features that use it there."""
        return replace(self, device=device)

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Give the settings and the network's weights, so that a detector file stands alone."""
        weights = network_weights(self.network)
        return self._settings, {_WEIGHTS + name: value for name, value in weights.items()}

    @cached_property
    def fingerprint(self) -> str:
        """A digest of all that, besides the image, decides the features."""
        weights = (value.cpu().numpy() for value in self.network.state_dict().values())
        return digest(json.dumps(self._settings, sort_keys=True), *weights)

    @property
    def _settings(self) -> dict[str, Any]:
        preprocessing = vars(self.preprocessing)
        return {"kind": self.kind, "network": self.offline_config, "framing": preprocessing}

    @torch.inference_mode()
    def cells(self, image: np.ndarray) -> np.ndarray:
        """Give the ``(rows, columns, channels)`` float16 map of an RGB image in 0-255.

        A cell holds each of the network's outputs, scaled to unit length. Its last channel is 1,
        which tells it from the padding, and lets a linear projection subtract a mean.
        """
        outputs = self.network(self.preprocessing.tensor(image).to(self.device))
        grid = self.preprocessing.grid(*image.shape[:2])
        maps = [
            functional.normalize(functional.interpolate(output, grid, mode="bilinear"))
            for output in ([outputs] if isinstance(outputs, torch.Tensor) else outputs)
        ]
        joined = torch.cat([*maps, torch.ones_like(maps[0][:, :1])], dim=1)
        return joined[0].permute(1, 2, 0).contiguous().half().cpu().numpy()

    def pyramid(self, image: np.ndarray) -> Pyramid:
        """Run the network once, and resample its map to every level."""
        return resampled_pyramid(self.cells(image).astype(np.float32), image.shape[:2])
