"""Labelled frames as the samples that a `FootageEstimator` learns from and is validated on."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

import numpy as np
from mmengine.structures import InstanceData
from mmpose.registry import DATASETS
from mmpose.structures import PoseDataSample
from torch.utils.data import Dataset

from inc_animal_pose.datasets.crop import Crop, whole_pictures
from inc_animal_pose.datasets.crop_dataset import AnimalCrops, Entry, Flips
from inc_animal_pose.datasets.pipeline import dataset_meta
from inc_animal_pose.footage.augmentation import Augmentation, RandomViews, relit
from inc_animal_pose.footage.geometry import are_inside, channels_first, to_xy
from inc_animal_pose.footage.graphs import crop_codec
from inc_animal_pose.footage.layout import Camera, Layout
from inc_animal_pose.footage.locator_maps import encode_maps
from inc_animal_pose.footage.scenes import Scene, cut_scenes
from mmfauna_data.labels import Labels, Skeleton

#: A person might still have placed a covered point, so its target is not quite "hidden".
_COVERED_VISIBILITY = 0.15
#: Hidden points are rare in labels, so each counts this many times.
_HIDDEN_WEIGHT = 2.0
_NO_NAME = -100


@DATASETS.register_module()
class FootageFrames(AnimalCrops):
    """The animals of one species, each with its whole frame.

    Args:
        augmentation: Fields of `Augmentation`.
        settings: As for `AnimalCrops`, with no pipeline.

    Attributes:
        layout: Set by the method before a step. Without one, samples are whole pictures to predict.
    """

    def __init__(self, augmentation: Mapping[str, float] | None = None, **settings: Any) -> None:
        super().__init__(**settings)
        self.augmentation = Augmentation(**augmentation or {})
        self.layout: Layout | None = None

    def crops(self, labels: Labels) -> list[Crop]:
        return cut_scenes(labels)

    def exact_crops(self, species: Sequence[str], skeleton: Skeleton) -> list[Crop]:
        present = [name for name in species if name in self.source.labels.species]
        return whole_pictures(self.source.animals(present, skeleton)) if present else []

    def epoch(self, new: Sequence[Crop], exemplars: Sequence[Crop]) -> list[Entry]:
        """The fewer of the new animals and the exemplars are repeated, to meet `replay_share`."""
        wanted = len(exemplars) * (1 - self.replay_share) / max(self.replay_share, 0.01)
        return super().epoch([*new] * max(round(wanted / max(len(new), 1)), 1), exemplars)

    def dataset_of(
        self, entries: Sequence[Entry], skeleton: Skeleton, flips: Flips | None = None
    ) -> Any:
        if self.layout is None:
            return WholePictures(entries, skeleton)
        own_flips = (flips or {}).get(entries[0].crop.species)
        return FootageSamples(entries, skeleton, self.layout, own_flips, self.augmentation)


class WholePictures(Dataset):
    """Each entry's image as it is, with the animal's labels."""

    def __init__(self, entries: Sequence[Entry], skeleton: Skeleton) -> None:
        self.entries, self.metainfo = entries, dataset_meta(skeleton)

    def __len__(self) -> int:
        return len(self.entries)

    def __getitem__(self, index: int) -> dict[str, Any]:
        crop, sample = self.entries[index].crop, self._sample(index)
        sample.gt_instances = InstanceData(
            keypoints=crop.keypoints[None],
            keypoints_visible=crop.labelled[None].astype(np.float32),
            bboxes=crop.box[None],
        )
        return {"inputs": crop.pixels(), "data_samples": sample}

    def _sample(self, index: int) -> PoseDataSample:
        entry = self.entries[index]
        facts = {"species": entry.crop.species, "key": entry.crop.key, "exemplar": entry.exemplar}
        return PoseDataSample(metainfo={"id": index, **facts})


class FootageSamples(WholePictures):
    """For each entry a random crop and a random tile, with their targets, as named arrays."""

    def __init__(
        self,
        entries: Sequence[Entry],
        skeleton: Skeleton,
        layout: Layout,
        flips: Sequence[int] | None,
        augmentation: Augmentation,
    ) -> None:
        super().__init__(entries, skeleton)
        self.layout, self.codec = layout, crop_codec(layout)
        self._scenes = {entry.crop: Scene(entry.crop) for entry in entries}
        self.views = RandomViews(list(self._scenes.values()), layout, flips, augmentation)
        # A keypoint that a recording never labels was left out, and is not hidden.
        self._labelled_in: dict[Camera, Any] = defaultdict(bool)
        for crop, scene in self._scenes.items():
            self._labelled_in[scene.camera] = self._labelled_in[scene.camera] | crop.labelled

    def __getitem__(self, index: int) -> dict[str, Any]:
        scene = self._scenes[self.entries[index].crop]
        arrays = self._crop_arrays(scene)
        if self.layout.locator_length is not None:
            arrays |= self._tile_arrays(scene)
        return {"inputs": arrays, "data_samples": self._sample(index)}

    def _crop_arrays(self, scene: Scene) -> dict[str, np.ndarray]:
        view, is_present = self.views.crop(scene)
        view, erased = self.views.erased(view)
        view, covered = self.views.covered(view)
        placed = are_inside(view.poses[0], self.layout.crop_size) & is_present
        visibility = placed * np.where(covered | erased, _COVERED_VISIBILITY, 1)
        weights = self._labelled_in[scene.camera] * np.where(placed, 1, _HIDDEN_WEIGHT)
        names, name = self.layout.individuals, scene.crop.individual
        return {
            "crop": channels_first(relit(view.image, self.views.settings.light)),
            "heatmaps": self.codec.encode(to_xy(np.nan_to_num(view.poses[:1])))["heatmaps"],
            "placed": placed.astype(np.float32),
            "visibility": visibility.astype(np.float32),
            "visibility_weights": np.where(is_present, weights, 0.5).astype(np.float32),
            "presence": np.array(is_present, np.float32),
            "individual": np.array(names.index(name) if is_present and name in names else _NO_NAME),
        }

    def _tile_arrays(self, scene: Scene) -> dict[str, np.ndarray]:
        view = self.views.tile(scene)
        centres, headings = self.layout.place(view.poses, view.length)
        maps = encode_maps(centres, headings, len(view.image), view.length)
        light = self.views.settings.light * self.views.settings.tile_factor
        return {"tile": channels_first(relit(view.image, light)), "maps": maps}
