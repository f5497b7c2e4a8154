"""Losses on heatmaps and SimCC outputs."""

import mmfauna_runtime.openmmlab  # noqa: F401

import torch
from mmpose.registry import MODELS
from torch import nn


@MODELS.register_module()
class SoftmaxHeatmapLoss(nn.Module):
    """Cross-entropy between a softmax over each heatmap's pixels and a target that sums to 1."""

    def forward(
        self, logits: torch.Tensor, targets: torch.Tensor, weights: torch.Tensor
    ) -> torch.Tensor:
        """Logits and targets are (B, K, H, W), and weights (B, K)."""
        cross_entropy = -(targets.flatten(2) * logits.flatten(2).float().log_softmax(2)).sum(2)
        return (cross_entropy * weights).mean()


@MODELS.register_module()
class DistillationLoss(nn.Module):
    """The mean squared difference between a student's outputs and a teacher's."""

    def __init__(self, loss_weight: float = 1.0) -> None:
        super().__init__()
        self.loss_weight = loss_weight

    def forward(
        self,
        student: tuple[torch.Tensor, ...],
        teacher: tuple[torch.Tensor, ...],
        mask: torch.Tensor,
    ) -> torch.Tensor:
        """Average over samples, keypoints and outputs, each (B, K, ...).

        `mask` broadcasts to (B, K). What it leaves out adds zero to the mean.
        """
        distances = [
            self.distance(ours.flatten(2).float(), theirs.flatten(2).float())
            for ours, theirs in zip(student, teacher, strict=True)
        ]
        return self.loss_weight * (torch.stack(distances) * mask).mean()

    def distance(self, student: torch.Tensor, teacher: torch.Tensor) -> torch.Tensor:
        """(B, K, N) and (B, K, N) to (B, K)."""
        return (student - teacher).square().mean(2)


@MODELS.register_module()
class SoftmaxDistillationLoss(DistillationLoss):
    """The Kullback-Leibler divergence from the teacher, for outputs that are logits."""

    def distance(self, student: torch.Tensor, teacher: torch.Tensor) -> torch.Tensor:
        ours, theirs = student.log_softmax(2), teacher.log_softmax(2)
        return (theirs.exp() * (theirs - ours)).sum(2)
