"""Import this before MMCV, MMPose or MMDetection: it makes them run on current PyTorch and NumPy.

A compiled MMCV and a working xtcocotools are left alone.
"""

import importlib
import importlib.util
import sys
import warnings
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

import torch
from mmengine.registry import WEIGHT_INITIALIZERS
from mmengine.runner import CheckpointLoader
from mmengine.runner import checkpoint as mmengine_checkpoint

from mmfauna_runtime import checkpoints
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


# MMEngine imports pkg_resources, which warns on every start.
warnings.filterwarnings("ignore", message="pkg_resources is deprecated")
_supply_mmcv_ops()
_repair_xtcocotools()
checkpoints.allow_arrays_and_logs()
CheckpointLoader.register_scheme("hf://", load_hub_checkpoint, force=True)
# Every scheme that downloads, such as https:// and torchvision://, goes through this name.
mmengine_checkpoint.load_url = checkpoints.load_url
WEIGHT_INITIALIZERS.register_module("Pretrained", force=True, module=checkpoints.CheckedPretrained)
