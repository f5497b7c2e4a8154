"""Muon (Jordan et al., 2024), which trains a small head in fewer steps than Adam does.

torch's own takes matrices only, and works in bfloat16, which most CPUs emulate slowly.
"""

from typing import Any

import torch
from mmengine.registry import OPTIMIZERS

#: The quintic that the method's authors tuned to push singular values towards 1 in five steps.
_QUINTIC, _STEPS = (3.4445, -4.775, 2.0315), 5


def orthogonalised(matrix: torch.Tensor) -> torch.Tensor:
    """`matrix` with every sizeable singular value near 1, by Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    linear, cubic, quintic = _QUINTIC
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(_STEPS):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=linear)
    return matrix


@OPTIMIZERS.register_module()
class MuonAdamW(torch.optim.AdamW):
    """Orthogonalised Nesterov momentum for matrices, and AdamW for all other weights.

    A matrix's update is scaled to the size of AdamW's, so one learning rate serves both.

    Args:
        convolutions: Whether a convolution's filters count as a matrix, with one in each row.
            Those with few filters or inputs, such as depthwise ones, never do.
    """

    def __init__(self, params: Any, convolutions: bool = False, **settings: Any) -> None:
        super().__init__(params, **settings)
        self.convolutions = convolutions

    def _is_matrix(self, weight: torch.Tensor) -> bool:
        if weight.ndim == 4:
            return self.convolutions and min(weight.shape[:2]) >= 16
        return weight.ndim == 2

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            rate, keep = group["lr"], group["betas"][0]
            for weight in group["params"]:
                if self._is_matrix(weight) and weight.grad is not None:
                    momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
                    ahead = weight.grad.lerp(momentum.lerp_(weight.grad, 1 - keep), keep)
                    weight.mul_(1 - rate * group["weight_decay"])
                    update = orthogonalised(ahead.flatten(1))
                    scale = 0.2 * max(update.shape) ** 0.5
                    weight.sub_(update.reshape(weight.shape), alpha=rate * scale)
                    weight.grad = None  # AdamW passes over it.
        return super().step(closure)
