"""Poses from a model folder's photo network."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

import numpy as np
import torch
from mmengine.config import Config
from mmengine.dataset import Compose, pseudo_collate
from mmengine.registry import DefaultScope
from numpy.typing import NDArray

from inc_animal_pose.datasets.crop import CropSquare
from inc_animal_pose.datasets.pipeline import dataset_meta, flip_meta, pipeline_input, resolution
from inc_animal_pose.models.frozen import CachedBackbone, is_frozen
from inc_animal_pose.models.resize_head import fitted_test_cfg
from inc_animal_pose.registry import register
from inc_animal_pose.storage.folder import ModelFolder
from inc_animal_pose.storage.network import PHOTO, Network
from inc_animal_pose.storage.weights import load_estimator, stored_model
from mmfauna_data.errors import UserError
from mmfauna_runtime.devices import choose_device

Images = Sequence[NDArray[np.uint8]]
Boxes = Sequence[NDArray[np.floating]]
#: For each image, the species in each of its boxes.
Names = Sequence[Sequence[str]]
_Boxed = tuple[NDArray[np.uint8], NDArray[np.floating]]


@dataclass(frozen=True)
class Poses:
    """The animals of one image: `keypoints` (N, K, 2) in pixels and `scores` (N, K) from 0 to 1."""

    keypoints: NDArray[np.float32]
    scores: NDArray[np.float32]


class PosePredictor:
    """A model folder's photo network, ready for inference. Images are RGB, boxes xyxy.

    Attributes:
        skeleton: The outputs, which are the keypoints of all species.
        description: Among other things, each species' own skeleton and its outputs.
        species: In the order learned.
        framing: How each species was cropped. Those with "frame" were seen on whole frames too.
        estimator: MMPose's estimator.
        config: Its `model`, and its pipeline in `test_dataloader.dataset.pipeline`.
        transforms: That pipeline, built.
    """

    def __init__(self, folder: str | Path | Network, device: str | None = None) -> None:
        register("models", "transforms")
        self.device = choose_device(device)
        network = folder if isinstance(folder, Network) else _photo_network(ModelFolder(folder))
        self.description = description = network.description
        with network.reading(), DefaultScope.overwrite_default_scope("mmpose"):
            model, loader = stored_model(network), description.recipe["val_dataloader"]
            self.config = Config({"model": model, "test_dataloader": loader})
            self._pipeline = Compose(loader["dataset"]["pipeline"])
            self.resolution = resolution(loader["dataset"]["pipeline"])
        self.transforms = self._pipeline.transforms
        self.estimator = load_estimator(network).to(self.device)
        self.skeleton = description.common_skeleton
        self.species = tuple(description.species)
        self.framing = {name: facts.framing for name, facts in description.species.items()}
        self._meta = dataset_meta(self.skeleton)

    def cache_features(self, settings: Mapping[str, Any]) -> None:
        """Keep a frozen backbone's features, for animals that will come again. No pose changes.

        Args:
            settings: The arguments of `CachedBackbone`.
        """
        if is_frozen(backbone := self.estimator.backbone):
            self.estimator.backbone = CachedBackbone(backbone, **settings, exact=True)
        self.estimator.eval()

    @torch.inference_mode()
    def predict(self, images: Images, boxes: Boxes, species: Names | None = None) -> list[Poses]:
        """The pose in each of an image's (N, 4) boxes. Batches run across images.

        A recipe that averages over mirror images does so for each of the `species` that may be
        flipped. Without them, it does so only if all of the network's species may.
        """
        animals = _animals(images, boxes)
        names = [None] * len(animals) if species is None else [n for own in species for n in own]
        flips = {name: self.description.flip_indices(name) for name in set(names)}
        rows_by_flips: dict[tuple[int, ...], list[int]] = defaultdict(list)
        for row, name in zip(range(len(animals)), names, strict=True):
            rows_by_flips[tuple(flips[name] or ())].append(row)

        keypoints = np.zeros((len(animals), len(self.skeleton), 2), np.float32)
        scores = np.zeros(keypoints.shape[:2], np.float32)
        for indices, rows in rows_by_flips.items():
            poses = self._poses([animals[row] for row in rows], list(indices) or None)
            for row, pose in zip(rows, poses, strict=True):
                keypoints[row], scores[row] = pose
        return list(map(Poses, _per_image(keypoints, boxes), _per_image(scores, boxes)))

    @torch.inference_mode()
    def embed(self, images: Images, boxes: Boxes) -> list[NDArray[np.float32]]:
        """For each image, (N, D): the backbone's last map in each box, pooled to 2 x 2."""
        rows = []
        for _, batch in self._batches(_animals(images, boxes), self._meta):
            maps = self.estimator.backbone(self.estimator.data_preprocessor(batch)["inputs"])[-1]
            rows.append(torch.nn.functional.adaptive_avg_pool2d(maps, 2).flatten(1).cpu().numpy())
        return _per_image(np.concatenate(rows) if rows else np.zeros((0, 0), np.float32), boxes)

    def _poses(
        self, animals: Sequence[_Boxed], flips: list[int] | None
    ) -> list[tuple[NDArray[np.float32], NDArray[np.float32]]]:
        """The keypoints and scores of animals that are flipped alike, or not at all."""
        meta, usual = self._meta | flip_meta(flips, len(self.skeleton)), self.estimator.test_cfg
        self.estimator.test_cfg = fitted_test_cfg(self.description.recipe["model"], bool(flips))
        poses = []
        try:
            for squares, batch in self._batches(animals, meta):
                for square, sample in zip(squares, self.estimator.test_step(batch), strict=True):
                    found = sample.pred_instances
                    points, scores = found.keypoints[0], found.keypoint_scores[0]
                    poses.append((square.outward(points), scores.clip(0, 1)))
        finally:
            self.estimator.test_cfg = usual
        return poses

    def _batches(
        self, animals: Sequence[_Boxed], meta: dict[str, Any]
    ) -> Iterator[tuple[list[CropSquare], Any]]:
        size = 2 if self.device.type == "cpu" else 32  # A CPU is fastest within its caches.
        for start in range(0, len(animals), size):
            squares, records = [], []
            for image, box in animals[start : start + size]:
                square = CropSquare.around(box, self.resolution)
                squares.append(square)
                record = pipeline_input(square.cut(image), square.inward(box), meta)
                records.append(self._pipeline(record))
            yield squares, pseudo_collate(records)


def _photo_network(folder: ModelFolder) -> Network:
    networks = folder.networks()
    if PHOTO not in networks:
        raise UserError(
            f"{folder.path} has no photo network, only {', '.join(networks)}. Use mmfauna.predict "
            "for files, or mmfauna.LiveTracker for one frame at a time."
        )
    return networks[PHOTO]


def _animals(images: Images, boxes: Boxes) -> list[_Boxed]:
    return [(image, box) for image, own in zip(images, boxes, strict=True) for box in own]


def _per_image(rows: NDArray[np.float32], boxes: Boxes) -> list[NDArray[np.float32]]:
    return np.split(rows, np.cumsum([len(own) for own in boxes], dtype=int))[:-1]
