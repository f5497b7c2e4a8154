"""One step of learning, as methods and hooks see it."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

import torch

from inc_animal_pose.datasets.crop import Crop
from inc_animal_pose.memory.store import Memory
from inc_animal_pose.methods.batch import Batch
from mmfauna_data.labels import Skeleton

#: Maps a batch to named terms. Those with "loss" in their name are summed and minimised.
Loss = Callable[[Batch], dict[str, torch.Tensor]]


class Trainer(Protocol):
    """What a step needs from the loop."""

    def fit(
        self, step: "Step", loss: Loss, new: Sequence[Crop], old: Sequence[Crop], **settings: Any
    ) -> None: ...

    def batches(
        self, step: "Step", crops: Sequence[Crop], augment: bool, size: int | None
    ) -> Iterator[Batch]: ...

    def draws(self, step: "Step", augment: bool) -> Iterator[Batch]: ...


@dataclass
class Step:
    """The new animals of a step, and all that is left of the earlier ones.

    Attributes:
        index: 0 for the base step.
        new: The training animals of this step.
        memory: The exemplars. The memory hook replaces it once the step is trained.
        state: Tensors that the method keeps between steps. They are stored with the model, and
            count as memory.
        known: (K,) the keypoints that the model had before this step.
        model: MMPose's estimator.
        seed: Fixed by the run's seed and the index.
        flips: Each species' flip indices, or None if it may not be flipped.
    """

    index: int
    skeleton: Skeleton
    new: Sequence[Crop]
    memory: Memory
    state: dict[str, torch.Tensor]
    known: torch.Tensor
    model: Any
    seed: int
    trainer: Trainer
    flips: Mapping[str, list[int] | None] = field(default_factory=dict)

    @cached_property
    def exemplars(self) -> list[Crop]:
        """The exemplars that the step began with, less any that `new` labels afresh."""
        relabelled = {(crop.species, crop.key) for crop in self.new}
        return [crop for crop in self.memory.crops if (crop.species, crop.key) not in relabelled]

    def fit(
        self,
        loss: Loss,
        new: Sequence[Crop] | None = None,
        exemplars: Sequence[Crop] | None = None,
        **settings: Any,
    ) -> None:
        """Minimise `loss` on the new animals and the exemplars, with a fresh optimiser.

        `settings` override the fields of this step's `Phase`, such as `epochs`.
        """
        new = self.new if new is None else new
        old = self.exemplars if exemplars is None else exemplars
        self.trainer.fit(self, loss, new, old, **settings)

    def batches(
        self, crops: Sequence[Crop], augment: bool = True, size: int | None = None
    ) -> Iterator[Batch]:
        """One pass over `crops`, in order and whole on every rank, with the model in eval mode.

        Without `augment` they go through the validation pipeline, which encodes no labels.
        """
        return self.trainer.batches(self, crops, augment, size)

    def draws(self, augment: bool = True) -> Iterator[Batch]:
        """Random batches of the exemplars without end, for a loss that draws its own."""
        return self.trainer.draws(self, augment)

    def snapshot(self) -> Any:
        """A frozen copy of the model as it is now. It shares the weights that never change."""
        fixed = {
            id(weight): weight for weight in self.model.parameters() if not weight.requires_grad
        }
        return copy.deepcopy(self.model, fixed).requires_grad_(False).eval()

    def trainable(self) -> dict[str, torch.nn.Parameter]:
        """The model's weights that learn, by name."""
        return {name: w for name, w in self.model.named_parameters() if w.requires_grad}
