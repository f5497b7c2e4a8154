"""A frozen backbone is a fixed function of the pixels, so its outputs are computed once."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import torch
from cachetools import LRUCache
from torch import nn

from mmfauna_data.errors import UserError
from mmfauna_runtime.tensors import read_tensors, write_tensors

#: One (C, H, W) map per output of the backbone.
Maps = tuple[torch.Tensor, ...]


def is_frozen(backbone: nn.Module) -> bool:
    """Whether training leaves the backbone's weights and batch statistics alone."""
    backbone.train()
    return not any(weight.requires_grad for weight in backbone.parameters()) and not any(
        module.training and getattr(module, "track_running_stats", False)
        for module in backbone.modules()
    )


def size_of(maps: Maps) -> int:
    """In bytes."""
    return sum(tensor.nbytes for tensor in maps)


@cache
def _shared_memory(megabytes: int) -> LRUCache[str, Maps]:
    """One store for the process, so that the runs of a study share it."""
    return LRUCache(megabytes << 20, getsizeof=size_of)


class FeatureCache(nn.Module):
    """A frozen backbone that remembers what it gave, in half precision.

    An image goes through it alone, so features never depend on the batch. The key is a digest of
    the weights and the pixels, so a changed backbone or image can't meet an old entry.

    Args:
        backbone: The frozen network.
        megabytes: The bound on what is kept in memory.
        folder: Where to keep features for later runs as well.
    """

    def __init__(self, backbone: nn.Module, megabytes: int = 2048, folder: str | None = None):
        super().__init__()
        self.backbone = backbone
        self.folder = Path(folder) if folder else None
        self.memory = _shared_memory(megabytes)
        settings = (backbone, getattr(backbone, "out_indices", None))
        digest = hashlib.sha256(repr(settings).encode())
        for tensor in backbone.state_dict().values():
            digest.update(tensor.cpu().numpy().tobytes())
        self._weights = digest.digest()

    def key(self, image: torch.Tensor) -> str:
        """Identifies the features of a normalised (3, H, W) image."""
        digest = hashlib.sha256(self._weights + f"{image.shape} {image.device.type}".encode())
        digest.update(image.cpu().numpy().tobytes())
        return digest.hexdigest()[:32]

    def get(
        self, key: str, image: Callable[[], torch.Tensor], overflow: Path | None = None
    ) -> Maps:
        """The features under `key`, on the CPU. `overflow` stands in for a missing `folder`."""
        folder = self.folder or overflow
        file = folder / f"{key}.safetensors" if folder else None
        maps = self.memory.get(key)
        if maps is None and file:
            with suppress(UserError, FileNotFoundError):  # A damaged entry is computed again.
                maps = tuple(tensor for _, tensor in sorted(read_tensors(file).items()))
        computed = maps is None
        if maps is None:
            maps = self._compute(image())
        if file and (computed or not file.exists()):
            write_tensors(file, {str(index): tensor for index, tensor in enumerate(maps)})
        if size_of(maps) <= self.memory.maxsize:
            self.memory[key] = maps
        return maps

    def forward(self, images: torch.Tensor) -> Maps:
        """As the backbone, for a batch."""
        found = [self.get(self.key(image), image.clone) for image in images]
        return tuple(torch.stack(maps).to(images) for maps in zip(*found, strict=True))

    @contextmanager
    def serving(self, estimator: nn.Module) -> Iterator[None]:
        """Take the place of `estimator`'s backbone for a while."""
        estimator.backbone = self
        try:
            yield
        finally:
            estimator.backbone = self.backbone

    @torch.no_grad()
    def _compute(self, image: torch.Tensor) -> Maps:
        self.backbone.eval()
        with torch.autocast(image.device.type, enabled=False):
            return tuple(maps[0].half().cpu() for maps in self.backbone(image[None]))
