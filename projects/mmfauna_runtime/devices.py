"""The device that a user names."""

import torch

from mmfauna_data.errors import UserError


def choose_device(name: str | None = None) -> torch.device:
    """The named device if there is such a one. By default, a GPU if there is one."""
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    available = ["cpu", "cuda", *gpus] if torch.cuda.is_available() else ["cpu"]
    if name is not None and name not in available:
        raise UserError(f"There is no device {name!r}. Use {', '.join(available)}.")
    return torch.device(name or available[:2][-1])
