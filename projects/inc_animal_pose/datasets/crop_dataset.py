"""Datasets of crops."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

import numpy as np
from mmengine.dataset import Compose
from mmpose.registry import DATASETS
from torch.utils.data import Dataset

from inc_animal_pose.datasets.crop import Crop, cut_crops, with_scenes
from inc_animal_pose.datasets.pipeline import (
    WARPS,
    Pipeline,
    dataset_meta,
    pipeline_input,
    position,
    resolution,
)
from inc_animal_pose.datasets.source import LabelSource
from mmfauna_data.labels import Skeleton

#: The transforms from which on a pipeline no longer touches the image.
_AFTER_IMAGE = ("FeatureJitter", "GenerateTarget", "PackPoseInputs")
_ENOUGH_VIEWS = 12


@dataclass(frozen=True)
class Entry:
    """One sample of an epoch.

    Attributes:
        exemplar: Whether the crop comes from the memory.
        augmentation: Which of the exemplar augmentations this copy gets, if any.
    """

    crop: Crop
    exemplar: bool = False
    augmentation: int | None = None


class CropDataset(Dataset):
    """Entries through an MMPose top-down pipeline.

    Each sample carries its `species`, `key` and `exemplar` flag, and `id`, its index here.
    """

    def __init__(
        self,
        entries: Sequence[Entry],
        skeleton: Skeleton,
        pipeline: Pipeline,
        augmentations: Pipeline = (),
    ) -> None:
        self.entries = entries
        self.metainfo = dataset_meta(skeleton)

        def allowed(steps: Pipeline) -> Pipeline:
            can_flip = self.metainfo["can_flip"]
            return [step for step in steps if can_flip or "RandomFlip" not in str(step["type"])]

        pipeline = allowed(pipeline)
        affine, end = position(pipeline, *WARPS), position(pipeline, *_AFTER_IMAGE)
        self._before, self._warp = Compose(pipeline[:affine]), Compose(pipeline[affine:end])
        self._after = Compose(pipeline[end:])
        self._augmentations = [Compose(allowed([step])) for step in augmentations]
        steps = [(None, None), *enumerate(augmentations)]
        self._recipes = {n: repr((skeleton, pipeline, n, step)) for n, step in steps}

    def __len__(self) -> int:
        return len(self.entries)

    def __getitem__(self, index: int) -> dict[str, Any]:
        return self.pack(index, self.view(self.entries[index]))

    def view(self, entry: Entry) -> dict[str, Any]:
        """The pipeline's record once its image is what the network will see."""
        crop = entry.crop
        record = pipeline_input(crop.pixels(), crop.box, self.metainfo)
        record["keypoints"] = crop.keypoints[None].copy()
        record["keypoints_visible"] = crop.labelled[None].astype(np.float32)
        record = self._before(record)
        if entry.augmentation is not None:
            record = self._augmentations[entry.augmentation](record)
        return self._warp(record)

    def recipe(self, entry: Entry) -> str:
        """Identifies what `view` does to the entry's crop."""
        return self._recipes[entry.augmentation]

    def pack(self, index: int, record: dict[str, Any]) -> dict[str, Any]:
        """Finish the pipeline on a `view` of entry `index`."""
        entry = self.entries[index]
        record = self._after(record)
        facts = {"species": entry.crop.species, "key": entry.crop.key, "exemplar": entry.exemplar}
        record["data_samples"].set_metainfo({"id": index, **facts})
        return record


@DATASETS.register_module()
class AnimalCrops(Dataset):
    """The animals of a label file, as square crops.

    By itself it gives every animal. `IncrementalLoop` takes the species of one step at a time.

    Args:
        pipeline: MMPose's top-down transforms. `RandomFlip` is skipped if flip pairs are unknown.
        exemplar_augmentations: Transforms that go before the warp to the input. Each adds one more
            copy of every exemplar to an epoch.
        replay_share: Exemplars are repeated until they are about this share of an epoch.
        views: How many random views of a crop a frozen backbone sees.
        min_views: A step with fewer views than this in all gets more of each crop, up to 12.
        source: The arguments of `LabelSource`.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        exemplar_augmentations: Pipeline = (),
        replay_share: float = 0.0,
        views: int = 2,
        min_views: int = 0,
        **source: Any,
    ) -> None:
        self.source = LabelSource(**source)
        self.pipeline = pipeline
        self.resolution = resolution(pipeline)
        self.exemplar_augmentations = exemplar_augmentations
        self.replay_share = replay_share
        self.views = views
        self.min_views = min_views
        self.skeleton = self.source.labels.skeleton

    @property
    def metainfo(self) -> Mapping[str, Any]:
        return dataset_meta(self.skeleton)

    def __len__(self) -> int:
        return len(self._everything)

    def __getitem__(self, index: int) -> dict[str, Any]:
        return self._everything[index]

    @property
    def entries(self) -> Sequence[Entry]:
        return self._everything.entries

    def exact_crops(self, species: Sequence[str], skeleton: Skeleton) -> list[Crop]:
        """The file's animals among `species`, with no loss from compression, for scoring."""
        present = [name for name in species if name in self.source.labels.species]
        if not present:
            return []
        return cut_crops(self.source.animals(present, skeleton), self.resolution, lossless=True)

    def plain(self, entries: Sequence[Entry], skeleton: Skeleton) -> CropDataset:
        """`entries` through this pipeline."""
        return CropDataset(entries, skeleton, self.pipeline, self.exemplar_augmentations)

    def epoch(self, new: Sequence[Crop], exemplars: Sequence[Crop]) -> list[Entry]:
        """What one epoch of training holds: new animals, exemplars, their copies and scenes."""
        fresh = [Entry(crop) for crop in with_scenes(new)]
        old = [Entry(crop, True) for crop in with_scenes(exemplars)]
        copies = range(len(self.exemplar_augmentations))
        old += [Entry(crop, True, index) for index in copies for crop in exemplars]
        wanted = len(fresh) * self.replay_share / (1 - self.replay_share)
        return fresh + old * max(round(wanted / max(len(old), 1)), 1)

    def views_for(self, entries: Sequence[Entry]) -> int:
        """How many views of each of a step's entries a frozen backbone sees."""
        return max(self.views, min(self.min_views // len(set(entries)), _ENOUGH_VIEWS))

    @cached_property
    def _everything(self) -> CropDataset:
        crops = self.exact_crops(self.source.labels.species, self.skeleton)
        return self.plain([Entry(crop) for crop in crops], self.skeleton)
