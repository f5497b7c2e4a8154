"""Vision models from the Hugging Face Hub, as backbones for both plugins."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from mmengine.registry import MODELS
from safetensors import SafetensorError
from safetensors.torch import load
from torch import nn

from mmfauna_data.errors import UserError
from mmfauna_data.files import replacing
from mmfauna_runtime.hub import downloading, quiet_transformers

# Settings that can make transformers fetch another model, or code.
_UNSTORED = ("_", "attn_", "experts_", "auto_map", "backbone", "quantization", "transformers_")
_UNSTORED_SWITCHES = ("use_pretrained", "use_timm")


@MODELS.register_module()
class HubBackbone(nn.Module):
    """A transformers backbone, such as `facebook/dinov2-small` or `microsoft/resnet-50`.

    It maps normalised RGB (B, 3, H, W) to one (B, C, H / stride, W / stride) map per layer.

    Args:
        name: A Hub model or a local folder. Its weights are loaded at once.
        layers: The stages to return, from 1. A transformer is cut after the last of them.
        trainable_layers: How many of a transformer's last blocks learn; the rest is frozen.
        architecture: An earlier `architecture()`, for use without a `name`. Nothing is
            downloaded, and the weights are random until a state dict is loaded.
    """

    def __init__(
        self,
        name: str | None = None,
        layers: Sequence[int] = (12,),
        trainable_layers: int = 0,
        architecture: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__()
        transformers = quiet_transformers()
        if name is None and architecture is not None:
            config = transformers.AutoConfig.for_model(**_shape_settings(architecture, layers))
            self.model = transformers.AutoBackbone.from_config(config)
        else:
            with downloading(str(name)):
                published, _ = transformers.PreTrainedConfig.get_config_dict(name)
                config = transformers.AutoConfig.for_model(**_shape_settings(published, layers))
                # AutoBackbone would ask the Hub even about a local folder.
                network = transformers.MODEL_FOR_BACKBONE_MAPPING[type(config)]
                self.model = network.from_pretrained(name, config=config, use_safetensors=True)
        self.model.requires_grad_(False)
        if trainable_layers:
            self.model.encoder.layer[-trainable_layers:].requires_grad_(True)
        self.train()

    @property
    def out_indices(self) -> list[int]:
        """`layers`, under the name that MMPose's backbones have for them."""
        return list(self.model.out_indices)

    def architecture(self) -> dict[str, Any]:
        """Plain data from which the same network is built without the Hub."""
        return _shape_settings(self.model.config.to_dict(), self.out_indices)

    def save(self, folder: Path) -> None:
        """Write a folder that `name` can point to, in any release of transformers."""
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            try:
                self.model.save_pretrained(scratch)
            except SafetensorError as error:
                raise OSError(f"Could not write {folder}: {error}") from None
            for file in Path(scratch).iterdir():
                with replacing(folder / file.name) as partial:
                    file.replace(partial)

    def published_weights(self) -> dict[str, torch.Tensor]:
        """The weights under the names that the Hub has. Their names in memory vary by release."""
        with tempfile.TemporaryDirectory(prefix="mmfauna-") as scratch:
            self.save(Path(scratch, "backbone"))
            return load(Path(scratch, "backbone", "model.safetensors").read_bytes())

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        """Take weights under their published names too. Refuse to take only some."""
        start = f"{prefix}model."
        given = {k.removeprefix(start): v for k, v in state_dict.items() if k.startswith(start)}
        if given and self.model.state_dict().keys() - given.keys():
            renamed, report = self.model.from_pretrained(
                None, config=self.model.config, state_dict=dict(given), output_loading_info=True
            )
            if missing := report["missing_keys"]:
                raise UserError(
                    f"The checkpoint lacks {len(missing)} of the backbone's weights, such as "
                    f"{min(missing)}. Check that it is of this network, or export it again."
                )
            for name in given:
                del state_dict[start + name]
            state_dict.update(renamed.state_dict(prefix=start))
        super()._load_from_state_dict(state_dict, prefix, *args)

    def train(self, mode: bool = True) -> "HubBackbone":
        """Keep batch statistics and dropout off, so that a frozen layer is a fixed function."""
        super().train(mode)
        self.model.eval()
        return self

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(self.model(images).feature_maps)


def _shape_settings(settings: Mapping[str, Any], layers: Sequence[int]) -> dict[str, Any]:
    """The settings that shape a network returning `layers`, and none that reach outside it."""
    if "model_type" not in settings:
        raise ValueError("it has no config.json that names a transformers model")
    derived = ("out_features", "stage_names", "id2label", "label2id")
    dropped = (*_UNSTORED, *_UNSTORED_SWITCHES, *derived)
    kept = {key: value for key, value in settings.items() if not key.startswith(dropped)}
    if "num_hidden_layers" in kept:
        kept["num_hidden_layers"] = max(layers)
    return kept | {"out_indices": list(layers)}
