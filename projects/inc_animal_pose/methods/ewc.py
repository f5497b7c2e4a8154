"""Elastic weight consolidation (Kirkpatrick et al., 2017), which needs no memory."""

import torch

from inc_animal_pose.methods.base import Method
from inc_animal_pose.methods.batch import Batch
from inc_animal_pose.methods.step import Step
from inc_animal_pose.registry import METHODS


@METHODS.register_module()
class EWC(Method):
    """L = supervised(M(x), y) + λ/2 Σ_i F_i (θ_i - θ_previous,i)².

    F is the diagonal of the empirical Fisher information, summed over the earlier steps. A step's
    share is its mean squared gradient over its mean loss, so λ is free of the loss's scale.

    Args:
        strength: λ.
    """

    def __init__(self, strength: float = 100.0) -> None:
        self.strength = strength

    def train(self, step: Step) -> None:
        # Each weight, its value before this step, and its Fisher information.
        self.anchors = [
            (weight, weight.detach().clone(), _fisher(step, name, weight))
            for name, weight in step.trainable().items()
        ]
        step.fit(self.loss)

    def loss(self, batch: Batch) -> dict[str, torch.Tensor]:
        terms = [(fisher * (now - start).square()).sum() for now, start, fisher in self.anchors]
        penalty = self.strength / 2 * torch.stack(terms).sum()
        return {"loss_kpt": batch.supervised(), "loss_ewc": penalty}

    def remember(self, step: Step) -> None:
        """Add this step's Fisher information, from one gradient for each new animal."""
        weights = step.trainable()
        squares = [torch.zeros_like(weight) for weight in weights.values()]
        total = torch.finfo().tiny
        for batch in step.batches(step.new, size=1):
            loss = batch.supervised()
            gradients = torch.autograd.grad(loss, [*weights.values()], materialize_grads=True)
            for square, gradient in zip(squares, gradients, strict=True):
                square += gradient.square()
            total += loss.item()
        step.state = {
            name: _fisher(step, name, weight) + square / total
            for (name, weight), square in zip(weights.items(), squares, strict=True)
        }


def _fisher(step: Step, name: str, weight: torch.Tensor) -> torch.Tensor:
    """What is stored for `weight`, with zeros where new keypoints have made it larger."""
    fisher = torch.zeros_like(weight)
    if (stored := step.state.get(name)) is not None:
        fisher[tuple(map(slice, stored.shape))] = stored
    return fisher
