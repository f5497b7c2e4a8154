"""The shipped pose recipes at their own size on a real GPU, from random weights."""

import numpy as np
import pytest

import mmfauna
from inc_animal_pose.generated_footage import write_arena
from inc_animal_pose.predictor import PosePredictor
from mmfauna_data.labels import read_labels
from mmfauna_runtime.running import build_runner, shipped_config

DINOV2 = dict(model_type="dinov2", hidden_size=384, num_attention_heads=6, num_hidden_layers=12)
HUB = {
    "model.backbone": dict(name=None, architecture=DINOV2),
    "model.head.in_channels": 768,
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


@pytest.mark.cuda
@pytest.mark.parametrize("wrapper", ["OptimWrapper", "AmpOptimWrapper"])
def test_the_footage_recipe_learns_and_agrees_with_the_cpu(wrapper, pose_config, tmp_path):
    arena = write_arena(tmp_path / "arena.mp4", 100)
    labels = arena.write_labels(tmp_path / "labels.json", range(0, 100, 10))
    options = {
        "model.backbone.init_cfg": None,
        "train_cfg": dict(steps=[["beetle"]], base=dict(epochs=1, min_iters=200)),
        "optim_wrapper.type": wrapper,
    }
    config = pose_config(tmp_path, shipped_config("footage.py"), labels, **options)
    assert all(weight.is_cuda for weight in build_runner(config, "cuda").train().parameters())

    on_gpu, on_cpu = (
        mmfauna.predict(arena.video, tmp_path / "model", device=device)
        for device in ("cuda", "cpu")
    )
    gaps = [
        min(abs(pose.keypoints - other.keypoints).max() for other in theirs.animals)
        for ours, theirs in zip(on_gpu, on_cpu, strict=True)
        for pose in ours.animals
        if theirs.animals
    ]
    assert len(gaps) > 100 and np.median(gaps) < 0.2
