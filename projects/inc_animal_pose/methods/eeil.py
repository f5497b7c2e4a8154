"""End-to-end incremental learning (Castro et al., 2018), as the pose paper adapts it."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import torch

from inc_animal_pose.datasets.crop import Crop
from inc_animal_pose.memory.baselines import NearestToMean
from inc_animal_pose.memory.store import Memory
from inc_animal_pose.methods.batch import Batch
from inc_animal_pose.methods.icarl import ICaRL
from inc_animal_pose.methods.step import Step
from inc_animal_pose.registry import METHODS


@METHODS.register_module()
class EEIL(ICaRL):
    """iCaRL's training, which gives M', then fine-tuning on equally many animals of each species.

    That phase minimises equations 11 to 13 of the supplement, which treat old and new alike:
    L = α distance(M(x), M'(x)) + (1 - α) supervised(M(x), y).

    Args:
        epochs: The length of the balanced phase.
        lr_factor: Its learning rate over the step's. The paper's are 1e-5 and 1e-4.
    """

    def __init__(
        self,
        alpha: float = 0.5,
        epochs: int = 5,
        lr_factor: float = 0.1,
        distance: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(alpha, distance)
        self.phase = {"epochs": epochs, "min_iters": 0, "lr_factor": lr_factor}

    def train(self, step: Step) -> None:
        super().train(step)
        if step.exemplars:
            self.teacher = step.snapshot()
            # As exemplars, the old animals would gain augmented copies and upset the balance.
            step.fit(self.balanced_loss, new=balanced_set(step), exemplars=(), **self.phase)

    def balanced_loss(self, batch: Batch) -> dict[str, torch.Tensor]:
        drift = self.distance(batch.outputs, batch.outputs_of(self.teacher), self.known)
        return {
            "loss_distil": self.alpha * drift,
            "loss_kpt": (1 - self.alpha) * batch.supervised(),
        }


def balanced_set(step: Step) -> list[Crop]:
    """The exemplars, and the most typical new animals until each species has as many."""
    held = Counter(crop.species for crop in step.exemplars)
    arriving = Counter(crop.species for crop in step.new)
    quotas = {name: min(max(held.values()) - held[name], n) for name, n in arriving.items()}
    return [*step.exemplars, *NearestToMean().select(Memory(), step.new, quotas, step.seed)]
