"""Replay with a Kronecker-factored Laplace approximation of the old species' loss.

After Ritter, Botev and Barber (2018). Exemplars stand for a few old animals exactly. The curvature
stands for all of them roughly, in matrices whose size is fixed by the head.
"""

from collections import Counter
from math import ceil
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from inc_animal_pose.datasets.crop import with_scenes
from inc_animal_pose.methods.base import Method
from inc_animal_pose.methods.batch import Batch
from inc_animal_pose.methods.step import Step
from inc_animal_pose.models.losses import SoftmaxHeatmapLoss
from inc_animal_pose.registry import METHODS
from mmfauna_data.errors import UserError

_BATCH = 4  # Every member of an ensemble keeps its activations for every sample.
_CELL_SHARE = 1 / 8


@METHODS.register_module()
class KroneckerLaplace(Method):
    """L = supervised(M(x), y) + λ/2 Σ_layers tr(ΔWᵀ G ΔW A) / tr(G).

    ΔW is how far a linear layer of the head has moved in this step. Over all old animals and their
    cells, with input a and output gradient g, G sums g gᵀ and A sums |g|² a aᵀ. The gradients are
    of keypoints drawn from the model's own heatmaps, so this is the Fisher information. Nothing
    would hold the model's other weights back, so they stay as the base step left them.

    Args:
        strength: λ. At 1, each old species counts as much as each new one.
    """

    def __init__(self, strength: float = 1.0) -> None:
        self.strength = strength

    def check(self, model: Any) -> None:
        if not _layers(model) or not isinstance(model.head.loss_module, SoftmaxHeatmapLoss):
            raise UserError(
                "KroneckerLaplace needs a head of linear layers with SoftmaxHeatmapLoss, such as "
                "the default one. Choose another train_cfg.method, such as Distillation or EWC."
            )

    def train(self, step: Step) -> None:
        share = self.strength / len({crop.species for crop in step.new})
        self.anchors = []  # Each layer, its weights before this step, and its factors A and G.
        for name, layer in _layers(step.model).items():
            inputs, gradients = _factors(step, name, layer)
            gradients = share * gradients / gradients.trace().clamp(min=1e-20)
            self.anchors.append((layer, _matrix(layer).detach(), inputs, gradients))

        self.fixed = [part for part in step.model.children() if part is not step.model.head]
        trainable = step.trainable().values()
        step.model.requires_grad_(False)
        for layer, *_ in self.anchors:
            layer.requires_grad_(True)
        step.fit(self.loss)
        for weight in trainable:
            weight.requires_grad_(True)

    def loss(self, batch: Batch) -> dict[str, torch.Tensor]:
        for part in self.fixed:
            part.eval()  # Batch statistics would drift too.
        penalties = []
        with torch.autocast(batch.device.type, enabled=False):
            for layer, start, inputs, gradients in self.anchors:
                moved = _matrix(layer) - start
                pull = gradients @ moved.detach() @ inputs
                # The gradient is known to be twice `pull`, which spares two matrix products.
                penalties.append((pull * (2 * moved - moved.detach())).sum())
        return {"loss_kpt": batch.supervised(), "loss_laplace": torch.stack(penalties).sum() / 2}

    def remember(self, step: Step) -> None:
        """Add the curvature at this step's animals."""
        layers, crops = _layers(step.model), with_scenes(step.new)
        counts = Counter(crop.species for crop in crops)
        factors = {name: _factors(step, name, layer) for name, layer in layers.items()}
        passes: dict[nn.Module, tuple[torch.Tensor, torch.Tensor]] = {}

        def keep_pass(layer: nn.Module, inputs: tuple[torch.Tensor], output: torch.Tensor) -> None:
            passes[layer] = inputs[0].detach(), output

        hooks = [layer.register_forward_hook(keep_pass) for layer in layers.values()]
        for batch in step.batches(crops, size=_BATCH):
            log_probs = batch.outputs[0].flatten(2).log_softmax(2)
            drawn = torch.distributions.Categorical(logits=log_probs.detach()).sample()
            animals = log_probs.new_tensor([[counts[sample.species]] for sample in batch.samples])
            scale = (batch.weights / (animals * log_probs.shape[1])).sqrt()
            likelihood = (log_probs.gather(2, drawn[..., None])[..., 0] * scale).sum()
            gradients = torch.autograd.grad(
                likelihood, [passes[layer][1] for layer in layers.values()]
            )
            for (name, layer), gradient in zip(layers.items(), gradients, strict=True):
                rows, g = _sampled_cells(gradient.flatten(0, -2))
                a = functional.pad(passes[layer][0].flatten(0, -2)[rows], (0, 1), value=1)
                factors[name][0].addmm_((a * g.square().sum(1, keepdim=True)).T, a)
                factors[name][1].addmm_(g.T, g)
        for hook in hooks:
            hook.remove()
        step.state = {
            f"{name}.{side}": factor
            for name, pair in factors.items()
            for side, factor in zip("AG", pair, strict=True)
        }


def _sampled_cells(gradients: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Some rows of (N, C), and their gradients, scaled so that sums of squares stay unbiased.

    Nearly all of the gradient is in the few cells near a keypoint, so a row is drawn by its |g|².
    """
    squares = gradients.square().sum(1) + 1e-30
    rows = torch.multinomial(squares, ceil(_CELL_SHARE * len(squares)), replacement=True)
    return rows, gradients[rows] * (squares.sum() / len(rows) / squares[rows, None]).sqrt()


def _layers(model: Any) -> dict[str, nn.Linear]:
    return {name: m for name, m in model.head.named_modules() if isinstance(m, nn.Linear)}


def _matrix(layer: nn.Linear) -> torch.Tensor:
    """The weights, with the bias as one more column."""
    return torch.column_stack([layer.weight, layer.bias])


def _factors(step: Step, name: str, layer: nn.Linear) -> tuple[torch.Tensor, torch.Tensor]:
    """Copies of the stored A and G, with zeros where new keypoints have made the layer larger."""

    def stored(side: str, size: int) -> torch.Tensor:
        factor = step.state.get(f"{name}.{side}", layer.weight.new_zeros(0, 0))
        return functional.pad(factor, (0, size - len(factor)) * 2).clone()

    return stored("A", layer.in_features + 1), stored("G", layer.out_features)
