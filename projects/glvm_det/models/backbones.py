"""The registered backbones of a ``PartDetector``: HOG, and any frozen network."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

import numpy as np
import torch
from mmdet.registry import MODELS

from glvm_det.features.backbone import BackboneFeatures, Preprocessing
from glvm_det.features.hog import HogFeatures
from glvm_det.features.pyramid import Features, Pyramid
from glvm_det.training.backbone.adapter import BackboneAdapter
from glvm_det.training.ranks import Ranks
from glvm_det.training.recipe import Recipe
from glvm_det.training.trainer import ClassInputs
from mmfauna_data.errors import UserError
from mmfauna_data.progress import progress
from mmfauna_runtime.feature_cache import (
    DEFAULT_FOLDER_MEGABYTES,
    FeatureCache,
    default_folder,
    digest,
)


class PyramidBackbone(torch.nn.Module):
    """What a ``PartDetector`` needs of its backbone.

    Attributes:
        kind: The ``kind`` of its features, known without loading them.
        features: Replaced by a loaded detector's own.
    """

    kind: str
    features: Features

    def forward(self, image: np.ndarray) -> Pyramid:
        """Compute the pyramid of a ``(height, width, 3)`` RGB image."""
        return self.features.pyramid(image)

    def adapt(self, name: str, inputs: ClassInputs, recipe: Recipe, ranks: Ranks) -> ClassInputs:
        """Give what the class ``name`` is trained on. By default, all classes get the same."""
        return inputs


@MODELS.register_module()
class HOGPyramid(PyramidBackbone):
    """HOG as a backbone. The arguments are those of ``HogFeatures``."""

    kind = HogFeatures.kind

    def __init__(self, cell_size: int = 8, interval: int = 10) -> None:
        super().__init__()
        self.features = HogFeatures(cell_size, interval)


@MODELS.register_module()
class BackbonePyramid(PyramidBackbone):
    """A frozen network as a backbone. A loaded detector brings its own network and settings.

    Args:
        network: The config of a backbone of MMPose or MMDetection, or of a ``HubBackbone``.
        channels: How many channels each new class projects the features to.
        cache_dir: Where training keeps each image's features (see ``default_folder``).
        cache_megabytes: The most that they take there.
        preprocessing: The fields of a ``Preprocessing``.
    """

    kind = BackboneFeatures.kind

    def __init__(
        self,
        network: Mapping[str, Any],
        channels: int = 48,
        cache_dir: str | None = None,
        cache_megabytes: float = DEFAULT_FOLDER_MEGABYTES,
        **preprocessing: Any,
    ) -> None:
        super().__init__()
        if channels not in range(4, 513):
            raise UserError(f"The backbone has {channels} channels. Set 4 to 512 in the config.")
        self._network, self._channels = network, channels
        self._preprocessing = Preprocessing(**preprocessing)
        self._cache = FeatureCache(
            folder=cache_dir or default_folder(), disk_megabytes=cache_megabytes
        )
        self.register_buffer("_on_device", torch.empty(0), persistent=False)

    @cached_property
    def features(self) -> BackboneFeatures:  # type: ignore[override]
        """The features. Their weights are fetched only if no detector is loaded first."""
        device = str(self._on_device.device)
        return BackboneFeatures.pretrained(self._network, self._preprocessing, device)

    def cells(self, image: np.ndarray) -> np.ndarray:
        """Give an image's feature map, from the cache if it is there."""
        key = digest(self.features.fingerprint, image)
        maps = self._cache.get(key)
        if maps is None:
            maps = self._cache.put(key, (torch.from_numpy(self.features.cells(image)),))
        cells = maps[0].float()
        if not cells.sum().isfinite():
            raise UserError("The backbone's features are not finite. Check its weights.")
        return cells.numpy()

    def adapt(self, name: str, inputs: ClassInputs, recipe: Recipe, ranks: Ranks) -> ClassInputs:
        """Fill the cache, each rank with its share, and choose the class's own channels."""
        images, pyramid_bytes = inputs.images, inputs.pyramids.max_bytes
        for index in progress(ranks.share(range(len(images))), "Features"):
            self.cells(images[index].picture.read())
        ranks.all_gather(None)  # Wait for the other ranks.
        return BackboneAdapter(
            name, images, inputs.known, recipe, self.cells, self._channels, pyramid_bytes
        )
