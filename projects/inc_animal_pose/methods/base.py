"""The interface of a continual-learning method, whose defaults are the paper's own method."""

from typing import Any

import torch

from inc_animal_pose.methods.batch import Batch
from inc_animal_pose.methods.step import Step
from inc_animal_pose.registry import METHODS


@METHODS.register_module(name="Replay")
class Method:
    """Replay: the head's loss against the labels, on the new animals and the exemplars.

    With no memory this is fine-tuning, and with an unbounded one it is the oracle.
    """

    def check(self, model: Any) -> None:
        """Raise `UserError` if the method can't train this estimator."""

    def train_first(self, step: Step) -> None:
        """Learn the base step. There is nothing to forget yet, so that is plain training."""
        Method().train(step)

    def train(self, step: Step) -> None:
        """Learn a step after the base one."""
        step.fit(self.loss)

    def loss(self, batch: Batch) -> dict[str, torch.Tensor]:
        """The terms to minimise on one batch."""
        return {"loss_kpt": batch.supervised()}

    def remember(self, step: Step) -> None:
        """Update `step.state` after any step, once the memory has been refilled."""
