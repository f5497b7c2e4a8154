"""How a footage network learns a step."""

from collections.abc import Mapping
from typing import Any

import torch

from inc_animal_pose.footage.estimator import FootageEstimator
from inc_animal_pose.footage.measure_layout import Resolution, measure_layout
from inc_animal_pose.footage.scenes import Scene
from inc_animal_pose.methods.base import Method
from inc_animal_pose.methods.batch import Batch
from inc_animal_pose.methods.step import Step
from inc_animal_pose.registry import METHODS
from mmfauna_data.errors import UserError


@METHODS.register_module()
class FootageReplay(Method):
    """Replay on the new frames and the exemplars, in a layout that is measured on both.

    Args:
        resolution: Fields of `Resolution`.
        frames_per_batch: The batch size for an animal that is held in place. Its frames are
            several times as large as crops, and more steps on fewer of them learn more.
    """

    def __init__(
        self, resolution: Mapping[str, Any] | None = None, frames_per_batch: int = 4
    ) -> None:
        self.frames_per_batch = frames_per_batch
        self.resolution = Resolution(**resolution or {})

    def check(self, model: Any) -> None:
        if not isinstance(model, FootageEstimator):
            raise UserError("FootageReplay trains a FootageEstimator. See configs/footage.py.")

    def train_first(self, step: Step) -> None:
        self.train(step)

    def train(self, step: Step) -> None:
        crops = [*step.new, *step.exemplars]
        species, *others = dict.fromkeys(crop.species for crop in crops)
        if others:
            raise UserError(f"A footage network has one species, not {species} and {others[0]}.")
        scenes, model = [Scene(crop) for crop in crops], step.model
        layout = measure_layout(scenes, step.flips[species], self.resolution, model.layout)
        trainer: Any = step.trainer
        model.layout = trainer.training.layout = layout
        model.to(memory_format=torch.channels_last)
        if layout.locator_length is None:
            step.fit(self.loss, batch_size=self.frames_per_batch)
        else:
            step.fit(self.loss)
        model.to(memory_format=torch.contiguous_format)

    def loss(self, batch: Batch) -> dict[str, torch.Tensor]:
        model: Any = batch.model
        return model.loss(batch.inputs, batch.samples)
