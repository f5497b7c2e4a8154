"""Poses from a model folder."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

import numpy as np
import torch
from mmengine.config import Config
from mmengine.dataset import Compose, pseudo_collate
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import DefaultScope
from mmpose.registry import MODELS
from numpy.typing import NDArray

from inc_animal_pose.datasets.crop import Window
from inc_animal_pose.datasets.pipeline import dataset_meta, pipeline_input, resolution
from inc_animal_pose.registry import register
from inc_animal_pose.storage.description import Description
from inc_animal_pose.storage.folder import ModelFolder
from inc_animal_pose.storage.weights import read_weights, stored_model
from mmfauna_runtime.devices import choose_device

Images = Sequence[NDArray[np.uint8]]
Boxes = Sequence[NDArray[np.floating]]


@dataclass(frozen=True)
class Poses:
    """The animals of one image: `keypoints` (N, K, 2) in pixels and `scores` (N, K) from 0 to 1."""

    keypoints: NDArray[np.float32]
    scores: NDArray[np.float32]


class PosePredictor:
    """The current model of a model folder, ready for inference. Images are RGB, boxes xyxy.

    Attributes:
        species: In the order learned.
        framing: How each species was cropped. Those with "frame" were seen on whole frames too.
        keypoints_of: The keypoints that each species had labels for.
        estimator: MMPose's estimator.
        config: Its `model`, and its pipeline in `test_dataloader.dataset.pipeline`.
        transforms: That pipeline, built.
    """

    def __init__(self, folder: str | Path, device: str | None = None) -> None:
        register("models", "transforms")
        self.device = choose_device(device)
        with (
            ModelFolder(folder).reading() as stored,
            DefaultScope.overwrite_default_scope("mmpose"),
        ):
            description = Description.read(stored)
            model, loader = stored_model(description, stored), description.recipe["val_dataloader"]
            self.config = Config({"model": model, "test_dataloader": loader})
            self.estimator = revert_sync_batchnorm(MODELS.build(self.config.model))
            read_weights(self.estimator, stored)
            self._pipeline = Compose(loader["dataset"]["pipeline"])
            self.resolution = resolution(loader["dataset"]["pipeline"])
        self.transforms = self._pipeline.transforms
        self.estimator.to(self.device)
        self.estimator.eval()
        self.skeleton = description.skeleton
        self.species = tuple(description.species)
        self.framing = {name: facts.framing for name, facts in description.species.items()}
        self.keypoints_of = {name: facts.keypoints for name, facts in description.species.items()}
        self._meta = dataset_meta(self.skeleton)

    @torch.inference_mode()
    def predict(self, images: Images, boxes: Boxes) -> list[Poses]:
        """The pose in each of an image's (N, 4) boxes. Batches run across images."""
        keypoints, scores = [], []
        for windows, batch in self._batches(images, boxes):
            for window, sample in zip(windows, self.estimator.test_step(batch), strict=True):
                keypoints.append(window.outward(sample.pred_instances.keypoints[0]))
                scores.append(sample.pred_instances.keypoint_scores[0].clip(0, 1))
        count = len(self.skeleton)
        points = _per_image(np.array(keypoints, np.float32).reshape(-1, count, 2), boxes)
        sureness = _per_image(np.array(scores, np.float32).reshape(-1, count), boxes)
        return list(map(Poses, points, sureness))

    @torch.inference_mode()
    def embed(self, images: Images, boxes: Boxes) -> list[NDArray[np.float32]]:
        """For each image, (N, D): the backbone's last map in each box, pooled to 2 x 2."""
        rows = []
        for _, batch in self._batches(images, boxes):
            maps = self.estimator.backbone(self.estimator.data_preprocessor(batch)["inputs"])[-1]
            rows.append(torch.nn.functional.adaptive_avg_pool2d(maps, 2).flatten(1).cpu().numpy())
        return _per_image(np.concatenate(rows) if rows else np.zeros((0, 0), np.float32), boxes)

    def _batches(self, images: Images, boxes: Boxes) -> Iterator[tuple[list[Window], Any]]:
        animals = [(image, box) for image, own in zip(images, boxes, strict=True) for box in own]
        size = 2 if self.device.type == "cpu" else 32  # A CPU is fastest within its caches.
        for start in range(0, len(animals), size):
            windows, records = [], []
            for image, box in animals[start : start + size]:
                windows.append(window := Window.around(box, self.resolution))
                record = pipeline_input(window.cut(image), window.inward(box), self._meta)
                records.append(self._pipeline(record))
            yield windows, pseudo_collate(records)


def _per_image(rows: NDArray[np.float32], boxes: Boxes) -> list[NDArray[np.float32]]:
    return np.split(rows, np.cumsum([len(own) for own in boxes], dtype=int))[:-1]
