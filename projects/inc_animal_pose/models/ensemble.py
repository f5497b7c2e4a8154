"""Several small heads on one backbone, whose mistakes partly cancel."""

from collections.abc import Mapping, Sequence
from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

import torch
from mmpose.models.heads import HeatmapHead
from mmpose.registry import MODELS
from torch import nn

from inc_animal_pose.models.head import PixelShuffleHead


@MODELS.register_module()
class PixelShuffleEnsemble(HeatmapHead):
    """The mean logits of several `PixelShuffleHead`s.

    In training each member gets its own part of the batch, so the members learn independently
    under any loss. A config therefore gives its batch size and epochs as "8 per member".

    Args:
        members: How many heads.
        member: The other arguments of each.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        loss: Mapping[str, Any],
        decoder: Mapping[str, Any],
        members: int = 5,
        **member: Any,
    ) -> None:
        super().__init__(
            in_channels, out_channels, None, final_layer=None, loss=loss, decoder=decoder
        )
        self.members = nn.ModuleList(
            PixelShuffleHead(in_channels, out_channels, **member) for _ in range(members)
        )

    def init_weights(self) -> None:
        for member in self.members:
            member.init_weights()  # type: ignore[operator]

    def forward(self, feats: Sequence[torch.Tensor]) -> torch.Tensor:
        if not self.training:
            return torch.stack([member(feats) for member in self.members]).mean(0)
        # A batch with fewer samples than members is repeated, and the extra outputs are dropped.
        size, count = len(feats[0]), len(self.members)
        if size < count:
            feats = [maps[torch.arange(count) % size] for maps in feats]
        parts = zip(*(maps.tensor_split(count) for maps in feats), strict=True)
        outputs = [
            self.members[index](part)
            for index, part in zip(torch.randperm(count).tolist(), parts, strict=True)
        ]
        return torch.cat(outputs)[:size]

    def predict(self, feats: Any, samples: Sequence[Any], test_cfg: Mapping[str, Any]) -> Any:
        """`mirror_features` in `test_cfg` is a flip test that needs no second backbone pass."""
        if test_cfg.get("mirror_features") and not test_cfg.get("flip_test"):
            feats = [feats, [maps.flip(3) for maps in feats]]
            test_cfg = {**test_cfg, "flip_test": True}
        return super().predict(feats, samples, test_cfg)
