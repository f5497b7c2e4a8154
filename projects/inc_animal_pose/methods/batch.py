"""One batch of training, as a method's loss sees it."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import nn

from mmfauna_runtime.feature_cache import Maps

#: What a head gives, each (B, K, ...): one tensor of heatmaps, or SimCC's two.
Outputs = tuple[torch.Tensor, ...]


class Batch:
    """Samples on the model's device, with the model's outputs and the labels.

    Attributes:
        model: The estimator that is learning.
        inputs: What the model's preprocessor gave. None where its backbone's features are cached.
        samples: MMPose's data samples.
        keys: Each sample's `Crop.key`.
        exemplar: (B,) whether a sample comes from the memory.
    """

    def __init__(self, model: nn.Module, data: Mapping[str, Any]) -> None:
        self.model = model
        self.device = next(model.parameters()).device
        self.samples: Sequence[Any] = data["data_samples"]
        self.inputs: Any = None
        if "features" in data:
            # The autocast to bfloat16 can't stack float16, which is half as much to copy.
            with torch.autocast(self.device.type, enabled=False):
                self._maps: Maps = tuple(self._stacked(maps).float() for maps in data["features"])
        else:
            prepared = model.data_preprocessor(dict(data), True)  # type: ignore[operator]
            self.inputs, self.samples = prepared["inputs"], prepared["data_samples"]
        self.keys: list[str] = [sample.key for sample in self.samples]
        self.exemplar = torch.tensor([s.exemplar for s in self.samples], device=self.device)

    @cached_property
    def outputs(self) -> Outputs:
        """The outputs of the model that is learning."""
        return self._forward(self.model)

    @torch.no_grad()
    def outputs_of(self, teacher: nn.Module) -> Outputs:
        """Another model's outputs on the same views, with no gradient."""
        return self._forward(teacher)

    @cached_property
    def targets(self) -> Outputs:
        """The encoded labels, shaped as `outputs`."""
        if "gt_fields" in self.samples[0]:
            return (self._stacked([sample.gt_fields.heatmaps for sample in self.samples]),)
        if "keypoint_x_labels" in self.samples[0].gt_instance_labels:
            return self._labels("keypoint_x_labels"), self._labels("keypoint_y_labels")
        return (self._labels("keypoint_labels"),)

    @cached_property
    def weights(self) -> torch.Tensor:
        """(B, K), zero where a keypoint is not labelled."""
        return self._labels("keypoint_weights")

    def supervised(self, rows: torch.Tensor | None = None) -> torch.Tensor:
        """The head's own loss against the labels, as a mean over the whole batch.

        Samples outside the mask `rows` add zero, so losses on disjoint rows add up to the whole.
        """
        weights = self.weights
        if rows is not None:
            weights = weights * rows.view(-1, *[1] * (weights.dim() - 1))
        outputs, targets = (x[0] if len(x) == 1 else x for x in (self.outputs, self.targets))
        return self.model.get_submodule("head.loss_module")(outputs, targets, weights)

    def _forward(self, model: Any) -> Outputs:
        if self.inputs is not None:
            maps = model.extract_feat(self.inputs)
        else:
            maps = model.neck(self._maps) if model.with_neck else self._maps
        outputs = model.head(maps)
        return outputs if isinstance(outputs, tuple) else (outputs,)

    def _labels(self, name: str) -> torch.Tensor:
        return self._stacked(
            [getattr(sample.gt_instance_labels, name)[0] for sample in self.samples]
        )

    def _stacked(self, tensors: Sequence[torch.Tensor]) -> torch.Tensor:
        return torch.stack(list(tensors)).to(self.device)
