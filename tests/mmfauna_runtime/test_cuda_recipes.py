"""The shipped pose recipes at their own size on a real GPU, from random weights."""

import numpy as np
import pytest

from inc_animal_pose.predictor import PosePredictor
from mmfauna_data.labels import read_labels
from mmfauna_runtime.running import build_runner, shipped_config

DINOV2 = dict(model_type="dinov2", hidden_size=384, num_attention_heads=6, num_hidden_layers=12)
HUB = {
    "model.backbone": dict(name=None, architecture=DINOV2),
    "train_dataloader.dataset": dict(views=1, min_views=0),
}
OPENMMLAB = {
    "model.backbone.init_cfg": None,
    "train_dataloader": dict(num_workers=0, persistent_workers=False),
    "val_dataloader": dict(num_workers=0, persistent_workers=False),
}
RECIPES = {
    "learn.py": HUB,
    "learn_gpu.py": HUB,
    "inc_cat_horse.py": HUB,
    "pose/fastpose.py": OPENMMLAB,
    "pose/rtmpose.py": OPENMMLAB,
}


@pytest.mark.cuda
@pytest.mark.parametrize("wrapper", ["OptimWrapper", "AmpOptimWrapper"])
@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_learns_and_agrees_with_the_cpu(name, wrapper, pose_config, quadrupeds, tmp_path):
    short = dict(epochs=1, min_iters=0, batch_size=6)
    options = RECIPES[name] | {
        "train_cfg": dict(steps=[["fox"], ["zebra"]], base=short, incremental=short),
        "train_cfg.checkpoints": False,
        "default_hooks.memory.size": 4,
        "optim_wrapper.type": wrapper,
    }
    model = build_runner(pose_config(tmp_path, shipped_config(name), **options), "cuda").train()
    assert all(weight.is_cuda and weight.isfinite().all() for weight in model.parameters())

    animal = read_labels(quadrupeds / "val.json").animals[0]
    (on_gpu,), (on_cpu,) = (
        PosePredictor(tmp_path / "model", device).predict(
            [animal.picture.read()], [animal.box[None]]
        )
        for device in ("cuda", "cpu")
    )
    np.testing.assert_allclose(on_gpu.scores, on_cpu.scores, atol=0.02)
