"""A dataset for frozen backbones: a few fixed views of each crop, as features."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

import numpy as np
import torch
from mmengine import dist
from torch.utils.data import Dataset

from inc_animal_pose.datasets.crop_dataset import CropDataset, Entry
from inc_animal_pose.models.frozen import CachedBackbone
from inc_animal_pose.run_cache import make_once
from inc_animal_pose.seeding import derive_seed, numpy_seeded
from mmfauna_data.progress import progress
from mmfauna_runtime.feature_cache import Maps, digest

#: An entry, and the number of one of its random augmentations.
View = tuple[Entry, int]

_NO_PIXELS = np.zeros((1, 1, 3), np.uint8)
#: An image that shows any difference between two normalisations.
_PROBE = torch.arange(12, dtype=torch.uint8).view(3, 2, 2)


class FrozenViews(Dataset):
    """Gives `features` in place of `inputs`, from a random one of each entry's `views` views.

    A view is seeded by its crop, so it is the same in every step, run and rank. The features are on
    the backbone's device. Every rank must build this together, as each computes a share of them.

    Args:
        normalise: Maps a pipeline's (3, H, W) image to the backbone's input.
    """

    def __init__(
        self,
        dataset: CropDataset,
        views: int,
        backbone: CachedBackbone,
        normalise: Callable[[torch.Tensor], torch.Tensor],
    ) -> None:
        self.dataset, self.views, self.metainfo = dataset, views, dataset.metainfo
        self._backbone, self._normalise = backbone, normalise
        self._network = digest(backbone.fingerprint, normalise(_PROBE).cpu().numpy())
        # Each view's key in the cache, and its record without the pixels.
        self._prepared: dict[Any, tuple[str, dict[str, Any]]] = make_once(self._network, dict)

        wanted = product(dict.fromkeys(dataset.entries), range(views))
        missing = [view for view in wanted if self._identity(view) not in self._prepared]
        size = backbone.batch_size * dist.get_world_size()
        for start in progress(range(0, len(missing), size), "Features"):
            self._prepare(missing[start : start + size])

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int) -> dict[str, Any]:
        view = self.dataset.entries[index], np.random.randint(self.views)
        key, record = self._prepared[self._identity(view)]
        (maps,) = self._backbone.features.fetch([key], [view], self._recompute)
        record = record | {"features": maps}
        packed = self.dataset.pack(index, record)
        # Transforms change the record in place, so it now holds the features that fit the labels.
        features = tuple(tensor.half() for tensor in record["features"])
        return {"features": features, "data_samples": packed["data_samples"]}

    def _identity(self, view: View) -> tuple[Any, ...]:
        entry, number = view
        return self.dataset.transforms_key(entry), entry.crop, number

    def _record(self, view: View) -> dict[str, Any]:
        entry, number = view
        with numpy_seeded(derive_seed(entry.crop.key, entry.augmentation, number)):
            return self.dataset.view(entry)

    def _prepare(self, views: Sequence[View]) -> None:
        """Put the views' features in the cache: this rank's share, and then the other ranks'."""
        rank, ranks = dist.get_dist_info()
        cache = self._backbone.features
        records = [self._record(view) for view in views]
        keys = [digest(self._network, record["img"]) for record in records]
        own_keys, own_records = keys[rank::ranks], records[rank::ranks]
        own = cache.fetch(own_keys, own_records, self._compute, self._backbone.batch_size)
        if ranks > 1:
            on_cpu = [tuple(tensor.cpu().clone() for tensor in maps) for maps in own]
            for other, share in enumerate(dist.all_gather_object(on_cpu)):
                for key, maps in zip(keys[other::ranks], share, strict=True):
                    if cache.get(key) is None:
                        cache.put(key, maps)
        for view, key, record in zip(views, keys, records, strict=True):
            self._prepared[self._identity(view)] = key, record | {"img": _NO_PIXELS}

    def _compute(self, records: Sequence[dict[str, Any]]) -> list[Maps]:
        images = [torch.from_numpy(record["img"]).permute(2, 0, 1) for record in records]
        return self._backbone.compute([self._normalise(image) for image in images])

    def _recompute(self, views: Sequence[View]) -> list[Maps]:
        """For views that the cache has had to drop."""
        return self._compute([self._record(view) for view in views])
