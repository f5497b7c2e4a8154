"""A frozen backbone is a fixed function of the pixels, so its outputs are computed once."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import nn

from inc_animal_pose.run_cache import make_once
from mmfauna_runtime.devices import backbone_batch_size
from mmfauna_runtime.feature_cache import FeatureCache, Maps, digest


def is_frozen(backbone: nn.Module) -> bool:
    """Whether training leaves the backbone's weights and batch statistics alone."""
    backbone.train()
    return not any(weight.requires_grad for weight in backbone.parameters()) and not any(
        module.training and getattr(module, "track_running_stats", False)
        for module in backbone.modules()
    )


class CachedBackbone(nn.Module):
    """A frozen backbone whose outputs are kept in a `FeatureCache`.

    The arguments after `backbone` are the cache's. The runs of a study share one cache. Features
    are kept in half precision, unless they must be `exact`.

    Attributes:
        features: The cache, on the backbone's device.
        fingerprint: A digest of the network, its weights, the precision and the kind of device.
        batch_size: How many images the network takes at once.
    """

    def __init__(
        self,
        backbone: nn.Module,
        megabytes: float = 2048,
        folder: str | None = None,
        disk_megabytes: float = 8000,
        exact: bool = False,
    ) -> None:
        super().__init__()
        self.backbone = backbone
        device = next(backbone.parameters()).device
        self.batch_size = backbone_batch_size(device)
        self._dtype = torch.float32 if exact else torch.float16
        self._settings = (megabytes, folder, disk_megabytes, device)
        self.features = make_once((FeatureCache, *self._settings), FeatureCache, *self._settings)
        outputs = np.ravel(getattr(backbone, "out_indices", ())).tolist()
        structure = repr((backbone, outputs, device.type))
        weights = (tensor.cpu().numpy() for tensor in backbone.state_dict().values())
        self.fingerprint = digest(structure, str(self._dtype), *weights)

    def forward(self, images: torch.Tensor) -> Maps:
        """As the backbone, for a normalised (B, 3, H, W) batch."""
        if images.device.type == "cpu":
            keys = [digest(self.fingerprint, image.numpy()) for image in images]
            found = self.features.fetch(keys, list(images), self.compute, self.batch_size)
        else:  # A GPU computes features faster than the images are copied back and hashed.
            found = self.compute(list(images))
        return tuple(torch.stack(maps).to(images) for maps in zip(*found, strict=True))

    @torch.no_grad()
    def compute(self, images: Sequence[torch.Tensor]) -> list[Maps]:
        """The features of normalised (3, H, W) images, in one pass and without the cache."""
        self.backbone.eval()
        batch = torch.stack([image.contiguous() for image in images])
        with torch.autocast(batch.device.type, enabled=False):
            outputs = [maps.to(self._dtype) for maps in self.backbone(batch)]
        return list(zip(*outputs, strict=True))

    @contextmanager
    def swapped_into(self, estimator: nn.Module) -> Iterator[None]:
        """Take the place of `estimator`'s backbone for a while."""
        estimator.backbone = self
        try:
            yield
        finally:
            estimator.backbone = self.backbone

    def release(self) -> None:
        """Free the features now, and not when the Runner is collected. A study keeps its own."""
        self.features = FeatureCache(*self._settings)
