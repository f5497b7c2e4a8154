"""A dataset for frozen backbones: a few fixed views of each crop, as features."""

import tempfile
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset

from inc_animal_pose.datasets.crop_dataset import CropDataset, Entry
from inc_animal_pose.models.frozen import FeatureCache, Maps, size_of
from inc_animal_pose.run_cache import shared
from inc_animal_pose.seeding import derive_seed, numpy_seeded
from mmfauna_data.progress import progress

_NO_PIXELS = np.zeros((1, 1, 3), np.uint8)
#: An image whose key tells apart both backbones and normalisations.
_PROBE = torch.arange(12, dtype=torch.uint8).view(3, 2, 2)


class FrozenViews(Dataset):
    """Gives `features` in place of `inputs`, from a random one of each entry's `views` views.

    A view is seeded by its crop, so it is the same in every step, run and rank. Views that
    outgrow the cache's memory go to a temporary folder.

    Args:
        normalise: Maps a pipeline's (3, H, W) image to the backbone's input.
    """

    def __init__(
        self,
        dataset: CropDataset,
        views: int,
        cache: FeatureCache,
        normalise: Callable[[torch.Tensor], torch.Tensor],
    ) -> None:
        self.dataset, self.views, self.metainfo = dataset, views, dataset.metainfo
        self._cache, self._normalise = cache, normalise
        self._overflow: tempfile.TemporaryDirectory[str] | None = None
        self._known: dict[tuple[Entry, int], tuple[str, dict[str, Any]]] = {}
        wanted = list(product(dict.fromkeys(dataset.entries), range(views)))
        network = cache.key(normalise(_PROBE))
        for entry, number in progress(wanted, "Features"):
            view = (network, dataset.recipe(entry), entry.crop, number)
            self._known[entry, number] = shared(view, self._prepare, entry, number)
            needed = len(wanted) * size_of(self._features(entry, number))
            if needed > cache.memory.maxsize and not self._overflow:
                self._overflow = tempfile.TemporaryDirectory(prefix="mmfauna-")

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int) -> dict[str, Any]:
        entry, number = self.dataset.entries[index], np.random.randint(self.views)
        record = self._known[entry, number][1] | {"features": self._features(entry, number)}
        packed = self.dataset.pack(index, record)
        # Transforms change the record in place, so it now holds the features that fit the labels.
        return {"features": record["features"], "data_samples": packed["data_samples"]}

    def _view(self, entry: Entry, number: int) -> tuple[dict[str, Any], torch.Tensor]:
        with numpy_seeded(derive_seed(entry.crop.key, entry.augmentation, number)):
            record = self.dataset.view(entry)
        return record, self._normalise(torch.from_numpy(record["img"]).permute(2, 0, 1))

    def _prepare(self, entry: Entry, number: int) -> tuple[str, dict[str, Any]]:
        """Put a view's features in the cache. Return their key, and the view less its pixels."""
        record, image = self._view(entry, number)
        key = self._cache.key(image)
        self._cache.get(key, lambda: image, self._spill)
        return key, record | {"img": _NO_PIXELS}

    def _features(self, entry: Entry, number: int) -> Maps:
        key, _ = self._known[entry, number]
        return self._cache.get(key, lambda: self._view(entry, number)[1], self._spill)

    @property
    def _spill(self) -> Path | None:
        return Path(self._overflow.name) if self._overflow else None
