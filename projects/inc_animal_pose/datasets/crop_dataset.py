"""Datasets of crops."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

import numpy as np
from mmengine.dataset import Compose
from mmpose.registry import DATASETS
from torch.utils.data import Dataset

from inc_animal_pose.datasets.crop import Crop, cut_crops, with_scenes
from inc_animal_pose.datasets.framing import framing_of
from inc_animal_pose.datasets.pipeline import (
    WARPS,
    Pipeline,
    dataset_meta,
    flip_meta,
    pipeline_input,
    position,
    resolution,
)
from inc_animal_pose.datasets.source import LabelSource
from mmfauna_data.labels import Labels, Skeleton

#: The transforms from which on a pipeline no longer touches the image.
_AFTER_IMAGE = ("FeatureJitter", "GenerateTarget", "PackPoseInputs")
_ENOUGH_VIEWS = 12

Flips = Mapping[str, list[int] | None]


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

    Args:
        flips: Each species' flip indices, or None if it may not be flipped. A species that is not
            listed is flipped as the skeleton says.
    """

    def __init__(
        self,
        entries: Sequence[Entry],
        skeleton: Skeleton,
        pipeline: Pipeline,
        augmentations: Pipeline = (),
        flips: Flips | None = None,
    ) -> None:
        self.entries = entries
        self.metainfo = dataset_meta(skeleton)
        self._flips, self._skeleton_flips = flips or {}, skeleton.flip_indices()
        affine, end = position(pipeline, *WARPS), position(pipeline, *_AFTER_IMAGE)
        self._before, self._warp = Compose(pipeline[:affine]), Compose(pipeline[affine:end])
        self._after = Compose(pipeline[end:])
        self._augmentations = [Compose([step]) for step in augmentations]
        steps = [(None, None), *enumerate(augmentations)]
        self._transforms_text = {n: repr((skeleton, pipeline, n, step)) for n, step in steps}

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
        flips = self._flips_of(entry)
        record |= flip_meta(flips, len(crop.labelled))
        extra = [] if entry.augmentation is None else [self._augmentations[entry.augmentation]]
        for stage in (self._before, *extra, self._warp):
            for transform in stage.transforms:
                if flips is not None or "RandomFlip" not in type(transform).__name__:
                    record = transform(record)
        return record

    def transforms_key(self, entry: Entry) -> Hashable:
        """Identifies what `view` does to the entry's crop."""
        return self._transforms_text[entry.augmentation], tuple(self._flips_of(entry) or ())

    def pack(self, index: int, record: dict[str, Any]) -> dict[str, Any]:
        """Finish the pipeline on a `view` of entry `index`."""
        entry = self.entries[index]
        record = self._after(record)
        facts = {"species": entry.crop.species, "key": entry.crop.key, "exemplar": entry.exemplar}
        record["data_samples"].set_metainfo({"id": index, **facts})
        return record

    def _flips_of(self, entry: Entry) -> list[int] | None:
        return self._flips.get(entry.crop.species, self._skeleton_flips)


@DATASETS.register_module()
class AnimalCrops(Dataset):
    """The animals of a label file, as square crops.

    By itself it gives every animal. A loop takes one step's labels through `crops`, `epoch` and
    `dataset_of`, which a subclass may replace.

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
        pipeline: Pipeline = (),
        exemplar_augmentations: Pipeline = (),
        replay_share: float = 0.0,
        views: int = 2,
        min_views: int = 0,
        **source: Any,
    ) -> None:
        self.source = LabelSource(**source)
        self.pipeline = pipeline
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
        animals = self.source.animals(present, skeleton)
        return cut_crops(animals, resolution(self.pipeline), lossless=True)

    def crops(self, labels: Labels) -> list[Crop]:
        """A step's animals, as they are trained on and remembered."""
        alone = [
            name for name in labels.species if framing_of(labels.of_species([name])) == "frame"
        ]
        return cut_crops(labels, resolution(self.pipeline), scenes=alone)

    def dataset_of(
        self, entries: Sequence[Entry], skeleton: Skeleton, flips: Flips | None = None
    ) -> CropDataset:
        """`entries` through this pipeline."""
        return CropDataset(entries, skeleton, self.pipeline, self.exemplar_augmentations, flips)

    def epoch(self, new: Sequence[Crop], exemplars: Sequence[Crop]) -> list[Entry]:
        """What one epoch of training holds: new animals, exemplars, their copies and scenes."""
        fresh = [Entry(crop) for crop in with_scenes(new)]
        old = [Entry(crop, exemplar=True) for crop in with_scenes(exemplars)]
        copies = range(len(self.exemplar_augmentations))
        old += [Entry(crop, exemplar=True, augmentation=n) for n in copies for crop in exemplars]
        wanted = len(fresh) * self.replay_share / (1 - self.replay_share)
        repeats = max(round(wanted / max(len(old), 1)), 1)
        return fresh + old * repeats

    def views_for(self, entries: Sequence[Entry]) -> int:
        """How many views of each of a step's entries a frozen backbone sees."""
        return max(self.views, min(self.min_views // len(set(entries)), _ENOUGH_VIEWS))

    @cached_property
    def _everything(self) -> CropDataset:
        crops = self.exact_crops(self.source.labels.species, self.skeleton)
        return self.dataset_of([Entry(crop) for crop in crops], self.skeleton)
