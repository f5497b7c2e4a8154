"""Replay with distillation from the previous step's model."""

from collections.abc import Mapping
from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

import torch
from mmpose.registry import MODELS

from inc_animal_pose.methods.base import Method
from inc_animal_pose.methods.batch import Batch
from inc_animal_pose.methods.step import Step
from inc_animal_pose.registry import METHODS


@METHODS.register_module()
class Distillation(Method):
    """L = supervised(M(x), y) + distance(M(x), M_previous(x)), on every sample.

    Args:
        distance: A config of a distillation loss. The default is `DistillationLoss`, the MSE.
    """

    def __init__(self, distance: Mapping[str, Any] | None = None) -> None:
        self.distance = MODELS.build(dict(distance or {"type": "DistillationLoss"}))

    def train(self, step: Step) -> None:
        self.teacher, self.known = step.snapshot(), step.known
        step.fit(self.loss)

    def loss(self, batch: Batch) -> dict[str, torch.Tensor]:
        drift = self.distance(batch.outputs, batch.outputs_of(self.teacher), self.known)
        return {"loss_kpt": batch.supervised(), "loss_distil": drift}
