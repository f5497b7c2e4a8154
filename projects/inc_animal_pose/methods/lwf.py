"""Learning without forgetting (Li and Hoiem, 2018), which needs no memory."""

import torch

from inc_animal_pose.methods.batch import Batch
from inc_animal_pose.methods.distillation import Distillation
from inc_animal_pose.registry import METHODS


@METHODS.register_module()
class LwF(Distillation):
    """L = supervised(M(x), y) + Σ_new distance(M(x), M_previous(x)).

    The new animals stand in for the old ones. Exemplars, if there are any, are only replayed.
    """

    def loss(self, batch: Batch) -> dict[str, torch.Tensor]:
        new = ~batch.exemplar[:, None] & self.known
        drift = self.distance(batch.outputs, batch.outputs_of(self.teacher), new)
        return {"loss_kpt": batch.supervised(), "loss_distil": drift}
