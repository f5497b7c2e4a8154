"""iCaRL (Rebuffi et al., 2017), as the pose paper adapts it."""

from collections.abc import Mapping
from typing import Any

import torch

from inc_animal_pose.methods.batch import Batch
from inc_animal_pose.methods.distillation import Distillation
from inc_animal_pose.registry import METHODS


@METHODS.register_module()
class ICaRL(Distillation):
    """L = α Σ_exemplars distance(M(x), M_previous(x)) + (1 - α) Σ_new supervised(M(x), y).

    This is equation 10 of the supplement. The exemplars' own labels are never used.
    """

    def __init__(self, alpha: float = 0.5, distance: Mapping[str, Any] | None = None) -> None:
        super().__init__(distance)
        self.alpha = alpha

    def loss(self, batch: Batch) -> dict[str, torch.Tensor]:
        old = batch.exemplar[:, None] & self.known
        drift = self.distance(batch.outputs, batch.outputs_of(self.teacher), old)
        return {
            "loss_distil": self.alpha * drift,
            "loss_kpt": (1 - self.alpha) * batch.supervised(~batch.exemplar),
        }
