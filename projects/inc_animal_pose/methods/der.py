"""Dark experience replay++ (Buzzega et al., 2020), with heatmaps in place of class logits."""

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
class DERPP(Method):
    """L = supervised(M(x), y) + α distance(M(x'), z') + β supervised(M(x''), y'').

    x is a batch of new animals, and x' and x'' are separate draws from the memory. z' is what the
    model gave for x' when that entered the memory. It fits one view only, so x' is not augmented.
    """

    def __init__(
        self, alpha: float = 0.5, beta: float = 0.5, distance: Mapping[str, Any] | None = None
    ) -> None:
        self.alpha, self.beta = alpha, beta
        self.distance = MODELS.build(dict(distance or {"type": "DistillationLoss"}))

    def train(self, step: Step) -> None:
        if not step.exemplars:
            return step.fit(super().loss)
        self.remember(step)  # In case another method filled the memory.
        self.stored, self.known = step.state, step.known
        self.unaugmented, self.replayed = step.draws(augment=False), step.draws()
        step.fit(self.loss, exemplars=())

    def loss(self, batch: Batch) -> dict[str, torch.Tensor]:
        return {
            "loss_kpt": batch.supervised(),
            "loss_dark": self.alpha * self.drift(next(self.unaugmented)),
            "loss_replay": self.beta * next(self.replayed).supervised(),
        }

    def drift(self, batch: Batch) -> torch.Tensor:
        """The mean distance from the stored outputs, over the keypoints that each of them has."""
        distances = []
        for row, key in enumerate(batch.keys):
            stored = tuple(self.stored[f"{key}/{n}"][None] for n in range(len(batch.outputs)))
            count = stored[0].shape[1]
            now = tuple(output[[row], :count] for output in batch.outputs)
            distances.append(self.distance(now, stored, self.known[:count]))
        return torch.stack(distances).mean()

    @torch.no_grad()
    def remember(self, step: Step) -> None:
        """Drop the outputs of exemplars that have left, and store those of the newcomers."""
        keys = {crop.key for crop in step.memory.crops}
        step.state = {name: z for name, z in step.state.items() if name.split("/")[0] in keys}
        newcomers = [crop for crop in step.memory.crops if f"{crop.key}/0" not in step.state]
        for batch in step.batches(newcomers, augment=False):
            for n, output in enumerate(batch.outputs):
                for key, z in zip(batch.keys, output, strict=True):
                    step.state[f"{key}/{n}"] = z.half()
