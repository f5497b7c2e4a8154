"""Weights from the Hugging Face Hub."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from mmfauna_data.errors import UserError


def quiet_transformers() -> ModuleType:
    """Import transformers, which takes seconds, and turn off its remarks and progress bars."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


@contextmanager
def downloading(name: str) -> Iterator[None]:
    """Turn a failure to fetch the Hub model `name` into a message for the user."""
    try:
        yield
    except (OSError, ValueError, SafetensorError) as error:
        reason = str(error).strip().partition("\n")[0]
        if Path(name).is_absolute():
            raise UserError(f"The model in {name} is damaged ({reason}). Copy it again.") from None
        raise UserError(
            f"Could not get the model {name} ({reason}). Check the name and the connection, or "
            f"fetch it elsewhere with `hf download {name}` and copy the Hub cache here."
        ) from None


def load_hub_checkpoint(filename: str, map_location: object = None) -> dict[str, torch.Tensor]:
    """The tensors of `hf://owner/model[/file.safetensors]`, for MMEngine's `CheckpointLoader`."""
    from huggingface_hub import hf_hub_download

    parts = filename.removeprefix("hf://").split("/")
    name, file = "/".join(parts[:2]), "/".join(parts[2:]) or "model.safetensors"
    with downloading(name):
        return load_file(hf_hub_download(name, file))
