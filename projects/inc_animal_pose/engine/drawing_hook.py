"""The hook that draws a test run's predictions."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmpose.registry import HOOKS

from mmfauna_data.drawing import draw_poses
from mmfauna_data.images import write_image
from mmfauna_data.paths import safe_name


@HOOKS.register_module()
class CropDrawingHook(Hook):
    """If `enable`, saves each test animal's crop in `out_dir`, with the predicted pose on it."""

    def __init__(self, enable: bool = False, out_dir: str = "drawn") -> None:
        self.enable = enable
        self.out_dir = out_dir

    def after_test_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any, outputs: Sequence[Any]
    ) -> None:
        dataset = runner.test_dataloader.dataset
        for sample in outputs if self.enable else ():
            pose, crop = sample.pred_instances, dataset.entries[sample.id].crop
            drawn = draw_poses(
                crop.pixels(), dataset.skeleton, pose.keypoints, pose.keypoint_scores
            )
            name = f"{safe_name(crop.species)}_{sample.id:05}.jpg"
            write_image(Path(runner.work_dir, self.out_dir, name), drawn)
