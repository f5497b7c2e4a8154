"""What `tools/test.py` runs: its loop, and the hook that draws its predictions."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

from mmengine.hooks import Hook
from mmengine.runner import Runner, TestLoop
from mmpose.registry import HOOKS, LOOPS

from inc_animal_pose.models.resize_head import fit_to_skeleton
from mmfauna_data.drawing import draw_poses
from mmfauna_data.images import write_image
from mmfauna_data.paths import safe_name
from mmfauna_runtime.runner_adapter import RunnerAdapter


@LOOPS.register_module()
class SkeletonTestLoop(TestLoop):
    """MMEngine's test loop, with the head fitted to the labels as it was for training."""

    def __init__(
        self, runner: RunnerAdapter, dataloader: Mapping[str, Any], **settings: Any
    ) -> None:
        runner = RunnerAdapter.adopt(runner)
        super().__init__(runner, dataloader, **settings)
        fit_to_skeleton(runner.unwrap_model(), runner.cfg.model, self.dataloader.dataset.skeleton)


@HOOKS.register_module()
class CropDrawingHook(Hook):
    """If `enable`, saves each test animal's crop in `out_dir`, with the predicted pose on it."""

    def __init__(self, enable: bool = False, out_dir: str = "drawn") -> None:
        self.enable = enable
        self.out_dir = out_dir

    def after_test_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any, outputs: Sequence[Any]
    ) -> None:
        if not self.enable:
            return
        dataset = runner.test_dataloader.dataset
        for sample in outputs:
            pose, crop = sample.pred_instances, dataset.entries[sample.id].crop
            drawn = draw_poses(
                crop.pixels(), dataset.skeleton, pose.keypoints, pose.keypoint_scores
            )
            name = f"{safe_name(crop.species)}_{sample.id:05}.jpg"
            write_image(Path(runner.work_dir, self.out_dir, name), drawn)
