"""The loop that `tools/test.py` runs."""

from collections.abc import Mapping
from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

from mmengine.runner import TestLoop
from mmpose.registry import LOOPS

from inc_animal_pose.models.resize_head import fit_to_skeleton
from mmfauna_runtime.runner_adapter import RunnerAdapter


@LOOPS.register_module()
class SkeletonTestLoop(TestLoop):
    """MMEngine's test loop, with the head fitted to the labels as it was for training."""

    def __init__(
        self, runner: RunnerAdapter, dataloader: Mapping[str, Any], **settings: Any
    ) -> None:
        super().__init__(runner, dataloader, **settings)
        fit_to_skeleton(runner.unwrap_model(), runner.cfg.model, self.dataloader.dataset.skeleton)
