"""Files of tensors, which hold no code."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save

from mmfauna_data.errors import UserError
from mmfauna_data.files import replacing


def write_tensors(path: str | Path, tensors: Mapping[str, torch.Tensor]) -> None:
    """Write a safetensors file atomically."""
    with replacing(path) as partial:
        partial.write_bytes(
            save({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()})
        )


def read_tensors(path: str | Path) -> dict[str, torch.Tensor]:
    """Read a safetensors file into memory."""
    try:
        return load(Path(path).read_bytes())
    except SafetensorError as error:
        raise UserError(f"{path} is damaged ({error}). Copy it again.") from None


def write_checkpoint(path: str | Path, checkpoint: Mapping[str, Any]) -> None:
    """Write an MMEngine checkpoint atomically. A full disk raises `OSError`, as for any file."""
    buffer = io.BytesIO()
    torch.save(checkpoint, buffer)
    with replacing(path) as partial:
        partial.write_bytes(buffer.getbuffer())
