"""Checkpoints from a path or a URL: they run no code, and must fill the whole backbone."""

import hashlib
import importlib
import struct
import sys
import textwrap
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from pickle import UnpicklingError
from typing import Any
from urllib.parse import urlparse

import numpy as np
import torch
from mmengine.logging import HistoryBuffer
from mmengine.model import PretrainedInit
from mmengine.runner import CheckpointLoader
from torch import nn

from mmfauna_data.errors import UserError, is_out_of_memory
from mmfauna_data.paths import safe_name

#: What `torch.load` raises for a file that is cut short or is no checkpoint.
_DAMAGE = (RuntimeError, EOFError, UnpicklingError, IndexError, struct.error)


def allow_arrays_and_logs() -> None:
    """Let torch's weights-only loader read the arrays and logs in MMEngine's checkpoints."""
    multiarray = importlib.import_module("numpy._core.multiarray")
    builders = [
        (getattr(multiarray, name), f"{package}.multiarray.{name}")
        for name in ("_reconstruct", "scalar")
        for package in ("numpy.core", "numpy._core")  # The model zoo was written by NumPy 1.
    ]
    dtypes = {type(np.dtype(code)) for code in "?bBhHiIlLqQefdSU"}
    statistics = [(_log_statistic, "builtins.getattr")]
    torch.serialization.add_safe_globals(
        [HistoryBuffer, *statistics, bytes, np.ndarray, np.dtype, *dtypes, *builders]
    )


def _log_statistic(owner: object, name: object) -> Any:
    """A log pickles its statistics as calls of `getattr`. This answers those, and no others."""
    if owner is not HistoryBuffer or name not in ("min", "max", "mean", "current"):
        raise UnpicklingError(f"Refusing to look up {name!r}.")
    return getattr(owner, str(name))


def load_url(url: str, model_dir: str | None = None, **options: Any) -> Any:
    """torch's loader for URLs, which MMEngine calls, but for weights only.

    torch keeps a download under the URL's last part, so every `latest.pth` would be the first one
    fetched. A name with no checksum in it therefore gets one of the URL.
    """
    name = Path(urlparse(url).path).name
    if not any(len(part) >= 8 for part in torch.hub.HASH_REGEX.findall(name.replace("_", "."))):
        name = f"{hashlib.sha256(url.encode()).hexdigest()[:8]}-{safe_name(name)}"
    file = Path(model_dir or Path(torch.hub.get_dir(), "checkpoints"), name)
    try:
        with redirect_stdout(sys.stderr):
            return torch.hub.load_state_dict_from_url(
                url, model_dir, file_name=name, weights_only=True, **options
            )
    except _DAMAGE:
        file.unlink(missing_ok=True)  # The next run downloads it again.
        raise
    except OSError as error:
        raise UserError(
            f"Could not get {url} ({error}). Check the address and the connection, or download "
            "the file elsewhere and give its path."
        ) from None


@contextmanager
def explaining_checkpoint(source: str) -> Iterator[None]:
    """Turn a failure to read or apply the checkpoint `source` into a message for the user."""
    try:
        yield
    except _DAMAGE as error:
        if is_out_of_memory(error):
            raise
        reason = "it is not plain weights" if isinstance(error, UnpicklingError) else error
        raise UserError(
            f"The checkpoint {source} is damaged, or is of another model "
            f"({textwrap.shorten(str(reason), 300)}). Check the file and the config."
        ) from None


def fill_backbone(backbone: nn.Module, checkpoint: Any, prefix: str, source: str) -> None:
    """Load the weights whose names start with `prefix`. Raise unless they fill all of `backbone`.

    MMEngine only logs a warning, and would train on from random weights. Layers that are named in
    the backbone's `new_layers` may be missing.
    """
    weights = _weights(checkpoint, source)
    own = {name.removeprefix(prefix): w for name, w in weights.items() if name.startswith(prefix)}
    optional = {"num_batches_tracked", *getattr(backbone, "new_layers", ())}
    absent = backbone.load_state_dict(own, strict=False).missing_keys
    missing = [name for name in absent if not optional & set(name.split("."))]
    if not missing:
        return
    advice = "Check that it is of the config's network."
    if elsewhere := next((name for name in weights if f".{name}".endswith(f".{missing[0]}")), None):
        found = elsewhere.removesuffix(missing[0])
        place = f"prefix={found!r}" if found else "no prefix"
        advice = f"It has {elsewhere}, so name it in model.backbone.init_cfg, with {place}."
    raise UserError(
        f"The checkpoint {source} lacks {len(missing)} of the backbone's weights, such as "
        f"{prefix}{missing[0]}. {advice}"
    )


def _weights(checkpoint: Any, source: str) -> dict[str, torch.Tensor]:
    """The tensors of a checkpoint or a bare state dict, without a distributed wrapper's prefix."""
    if not isinstance(checkpoint, Mapping):
        raise UserError(f"The checkpoint {source} holds no named weights. Check the file.")
    weights = checkpoint.get("state_dict", checkpoint)
    return {name.removeprefix("module."): tensor for name, tensor in weights.items()}


class CheckedPretrained(PretrainedInit):
    """MMEngine's `Pretrained` initialiser, which here stops if the backbone is not filled."""

    def __call__(self, module: nn.Module) -> None:
        prefix = f"{self.prefix.rstrip('.')}." if self.prefix else ""
        with explaining_checkpoint(self.checkpoint):
            checkpoint = CheckpointLoader.load_checkpoint(self.checkpoint, self.map_location)
            backbone = dict(module.named_children()).get("backbone")
            if backbone is not None:  # The module is a whole estimator.
                fill_backbone(backbone, checkpoint, f"{prefix}backbone.", self.checkpoint)
                super().__call__(module)
            else:
                fill_backbone(module, checkpoint, prefix, self.checkpoint)
