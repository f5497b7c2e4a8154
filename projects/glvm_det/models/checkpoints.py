"""Detector files and voc-release5 models as checkpoints of MMEngine, on any dataset."""

from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

from mmdet.registry import HOOKS
from mmengine.evaluator import Evaluator
from mmengine.hooks import Hook
from mmengine.model import is_model_wrapper
from mmengine.runner import CheckpointLoader, Runner
from safetensors.torch import load_file

from glvm_det.models.part_detector import STATE_KEY, as_state
from glvm_det.parts.storage import holds_other_tensors, load_detector
from mmfauna_data.errors import UserError


@CheckpointLoader.register_scheme(r".*\.(mat|safetensors)$", force=True)
def load_from_detector_file(filename: str, map_location: object = None) -> dict[str, Any]:
    """Open a detector for ``load_from`` and ``init_detector``. Other tensors load as usual."""
    if holds_other_tensors(filename):
        return load_file(filename)
    detector = load_detector(filename)
    meta = {"dataset_meta": {"classes": tuple(detector.names), "palette": "random"}}
    return {"state_dict": {STATE_KEY: as_state(detector)}, "meta": meta}


@HOOKS.register_module()
class DatasetLabelsHook(Hook):
    """Number the detections by the dataset's classes, whatever order the detector learned in.

    Metrics find the detector's own as ``dataset_meta["detector_classes"]``.
    """

    def before_val_epoch(self, runner: Runner) -> None:
        """Match the classes of the validation set."""
        _match(runner, runner.val_evaluator)

    def before_test_epoch(self, runner: Runner) -> None:
        """Match the classes of the test set."""
        _match(runner, runner.test_evaluator)


def _match(runner: Runner, evaluator: Evaluator) -> None:
    classes = evaluator.dataset_meta["classes"]
    model = runner.model.module if is_model_wrapper(runner.model) else runner.model
    if not set(classes) & set(model.detector.names):
        raise UserError(
            f"The detector finds {', '.join(model.detector.names)}, but the dataset's classes are "
            f"{', '.join(classes)}. Set its metainfo.classes."
        )
    model.bbox_head.classes = classes
    evaluator.dataset_meta = {**evaluator.dataset_meta, "detector_classes": model.detector.names}
