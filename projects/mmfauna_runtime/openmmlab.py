"""Import this before MMCV, MMPose or MMDetection: it makes them run on current PyTorch and NumPy.

A compiled MMCV and a working xtcocotools are left alone.
"""

import importlib
import importlib.util
import sys
import warnings
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from pickle import UnpicklingError
from types import ModuleType
from typing import Any, NoReturn

import numpy as np
import torch
from mmengine.logging import HistoryBuffer
from mmengine.runner import CheckpointLoader

from mmfauna_runtime.hub import load_hub_checkpoint


class _PortableOps(ModuleType):
    """Stands in for `mmcv._ext`, which mmcv-lite lacks and both frameworks import."""

    @staticmethod
    def nms(
        boxes: torch.Tensor, scores: torch.Tensor, iou_threshold: float, offset: int
    ) -> torch.Tensor:
        """MMCV's NMS, whose `offset` of 1 counts a box's last pixel."""
        from torchvision.ops import nms

        return nms(boxes + boxes.new_tensor([0, 0, offset, offset]), scores, iou_threshold)

    def __getattr__(self, name: str) -> Callable[..., NoReturn]:
        if name.startswith("__"):
            raise AttributeError(name)

        def missing(*args: Any, **kwargs: Any) -> NoReturn:
            raise NotImplementedError(
                f"This model needs MMCV's compiled `{name}`. Install mmcv in place of mmcv-lite."
            )

        return missing


def _supply_mmcv_ops() -> None:
    if "mmcv._ext" not in sys.modules and importlib.util.find_spec("mmcv._ext") is None:
        ops = sys.modules["mmcv._ext"] = _PortableOps("mmcv._ext")
        ops.__spec__ = ModuleSpec("mmcv._ext", None)  # MMEngine looks it up


def _repair_xtcocotools() -> None:
    """Its wheel was built for NumPy 1; pycocotools has the same extension, built for NumPy 2."""
    try:
        importlib.import_module("xtcocotools._mask")
    except (ImportError, ValueError):
        masks = sys.modules["xtcocotools._mask"] = importlib.import_module("pycocotools._mask")
        vars(importlib.import_module("xtcocotools"))["_mask"] = masks


def _log_statistic(owner: object, name: object) -> Any:
    """A log pickles its statistics as calls of `getattr`. This answers those, and no others."""
    if owner is not HistoryBuffer or name not in ("min", "max", "mean", "current"):
        raise UnpicklingError(f"Refusing to look up {name!r}.")
    return getattr(owner, str(name))


def _allow_checkpoint_data() -> None:
    """Let torch's safe loader read the arrays and logs in MMEngine checkpoints, and no code."""
    multiarray = importlib.import_module("numpy._core.multiarray")
    builders = [
        (getattr(multiarray, name), f"{package}.multiarray.{name}")
        for name in ("_reconstruct", "scalar")
        for package in ("numpy.core", "numpy._core")  # the model zoo was written by NumPy 1
    ]
    dtypes = {type(np.dtype(code)) for code in "?bBhHiIlLqQefdSU"}
    statistics = [(_log_statistic, "builtins.getattr")]
    torch.serialization.add_safe_globals(
        [HistoryBuffer, *statistics, bytes, np.ndarray, np.dtype, *dtypes, *builders]
    )


# MMEngine imports pkg_resources, which warns on every start.
warnings.filterwarnings("ignore", message="pkg_resources is deprecated")
_supply_mmcv_ops()
_repair_xtcocotools()
_allow_checkpoint_data()
CheckpointLoader.register_scheme("hf://", load_hub_checkpoint, force=True)
