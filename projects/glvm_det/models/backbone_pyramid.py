"""Any frozen backbone as the features of a ``PartDetector``."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

import numpy as np
import torch
from mmdet.registry import MODELS

from glvm_det.datasets.labelled import LabelledImage
from glvm_det.deep.lesson import Lesson
from glvm_det.features.backbone import BackboneFeatures, Framing
from glvm_det.features.cache import ArrayCache, default_folder, digest
from glvm_det.features.pyramid import Pyramid
from glvm_det.parts.model import PartModel
from glvm_det.training.ranks import Ranks
from glvm_det.training.recipe import Recipe
from mmfauna_data.errors import UserError
from mmfauna_data.images import read_image
from mmfauna_data.progress import progress


@MODELS.register_module()
class BackbonePyramid(torch.nn.Module):
    """Takes the place of ``HOGPyramid``. A loaded detector brings its own network and framing.

    Args:
        network: The config of a backbone of MMPose or MMDetection, or of a ``HubBackbone``.
        channels: How many channels each new class projects the features to.
        cache_dir: Where training keeps each image's features (see ``default_folder``).
        cache_megabytes: The most that they take there.
        framing: The fields of a ``Framing``.
    """

    features_type = BackboneFeatures

    def __init__(
        self,
        network: Mapping[str, Any],
        channels: int = 48,
        cache_dir: str | None = None,
        cache_megabytes: float = 4000,
        **framing: Any,
    ) -> None:
        super().__init__()
        if channels not in range(4, 513):
            raise UserError(f"The backbone has {channels} channels. Set 4 to 512 in the config.")
        self._network, self._framing, self._channels = network, Framing(**framing), channels
        self._cache = ArrayCache(Path(cache_dir or default_folder()), cache_megabytes * 1e6)
        self.register_buffer("_on_device", torch.empty(0), persistent=False)

    @cached_property
    def features(self) -> BackboneFeatures:
        """The features. Their weights are fetched only if no detector is loaded first."""
        device = str(self._on_device.device)
        return BackboneFeatures.pretrained(self._network, self._framing, device)

    def forward(self, image: np.ndarray) -> Pyramid:
        """Compute the pyramid of a ``(height, width, 3)`` RGB image."""
        return self.features.pyramid(image)

    def cells(self, image: np.ndarray) -> np.ndarray:
        """Give an image's feature map, from the cache if it is there."""
        key = digest(self.features.fingerprint, image)
        cells = torch.from_numpy(self._cache.get(key, lambda: self.features.cells(image))).float()
        if not cells.sum().isfinite():
            raise UserError("The backbone's features are not finite. Check its weights.")
        return cells.numpy()

    def lesson(
        self,
        name: str,
        images: Sequence[LabelledImage],
        known: Sequence[PartModel],
        recipe: Recipe,
        ranks: Ranks = Ranks(),  # noqa: B008 (frozen)
    ) -> Lesson:
        """Fill the cache, each rank with its share, and prepare to learn a class."""
        for index in progress(ranks.share(range(len(images))), "Features"):
            self.cells(read_image(images[index].path))
        ranks.all_gather(None)
        return Lesson(name, images, known, recipe, self.cells, self._channels)
