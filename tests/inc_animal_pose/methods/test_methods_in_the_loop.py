"""Every method, selector and exemplar augmentation, through the real loop on a tiny model."""

import json
import re
import shutil

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import mmfauna
from inc_animal_pose.registry import METHODS
from inc_animal_pose.storage.folder import ModelFolder
from inc_animal_pose.storage.learned import Learned
from mmfauna_runtime.running import build_runner

COMBINATIONS = [
    ("Replay", "GreedyBalance", dict(type="RandomFlip", prob=1.0)),
    ("ICaRL", "Herding", dict(type="GaussianNoise", prob=1.0)),
    ("EEIL", "NearestToMean", dict(type="LimbTPS")),
    ("DERPP", "Reservoir", dict(type="LimbTPS")),
    ("LwF", "ClusteredKDPP", dict(type="RandomBBoxTransform")),
    ("EWC", "Random", dict(type="LimbTPS", prob=0)),
]


def train(config):
    """The record of each step less its time, and the files of tensors in the model folder."""
    build_runner(config).train()
    network = ModelFolder(f"{config.work_dir}/model").network()
    tensors = {n: f.read_bytes() for n, f in network.files.items() if n.endswith("safetensors")}
    return [record.to_dict() | {"seconds": None} for record in network.description.steps], tensors


@pytest.mark.parametrize(("method", "selector", "augmentation"), COMBINATIONS)
def test_parts_combine_and_a_resumed_run_ends_the_same(
    tmp_path, pose_config, method, selector, augmentation
):
    options = {
        "train_cfg.method.type": method,
        "train_cfg.base.epochs": 1,
        "train_cfg.incremental.epochs": 1,
        "default_hooks.memory.selector": dict(type=selector),
        "train_dataloader.dataset.exemplar_augmentations": [augmentation],
    }
    steps, tensors = train(pose_config(tmp_path / "whole", **options))
    assert [sum(step["exemplars"].values()) for step in steps] == [6, 6]
    assert selector == "Reservoir" or steps[1]["exemplars"] == {"fox": 3, "zebra": 3}
    assert steps[0]["parameters"] == steps[1]["parameters"]
    if method in ("DERPP", "EWC"):  # They keep state between steps.
        train(pose_config(tmp_path / "parts", **options, **{"train_cfg.steps": [["fox"]]}))
        resumed, stored = train(pose_config(tmp_path / "parts", **options, resume=True))
        assert (resumed[1], stored) == (steps[1], tensors)


@pytest.mark.parametrize("method", ["DERPP", "EWC"])
def test_stored_state_survives_new_keypoints(tmp_path, quadrupeds, tiny_config, method):
    config = tmp_path / "config.py"
    config.write_text(
        f"_base_ = [{str(tiny_config)!r}]\ntrain_cfg = dict(method=dict(type={method!r}))"
    )
    labels = json.loads((quadrupeds / "train.json").read_text())
    for category in labels["categories"]:
        category["keypoints"].append("mane")
    for animal in labels["annotations"]:
        animal["keypoints"] += animal["keypoints"][:3]
    (tmp_path / "more.json").write_text(json.dumps(labels))
    shutil.copytree(quadrupeds / "images", tmp_path / "images")

    mmfauna.learn(quadrupeds / "train.json", tmp_path / "model", species=["fox"], config=config)
    mmfauna.learn(tmp_path / "more.json", tmp_path / "model", species=["zebra"])
    state = Learned.read(ModelFolder(tmp_path / "model").network()).state
    lengths = {len(tensor) for tensor in state.values()}
    assert lengths >= ({17, 18} if method == "DERPP" else {18 * 2**2})


def test_the_figures_reach_tensorboard(tmp_path, pose_config):
    backends = {"visualizer.vis_backends": [dict(type="TensorboardVisBackend")]}
    runner = build_runner(pose_config(tmp_path, **backends))
    runner.train()
    runner.visualizer.close()
    events = EventAccumulator(str(next(tmp_path.glob("*/vis_data")))).Reload()
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    last = metrics["steps"][-1]
    expected = {"pck": last["pck"], "ap": last["ap"], "per_species/fox": last["per_species"]["fox"]}
    expected |= {
        "step/forgetting": metrics["forgetting"],
        "step/memory_bytes": last["memory_bytes"],
    }
    assert {tag: events.Scalars(tag)[-1].value for tag in expected} == pytest.approx(expected)


def test_the_manuals_new_method_runs(tmp_path, repo, pose_config, monkeypatch):
    manual = (repo / "docs" / "configs-and-ablations.md").read_text(encoding="utf-8")
    section = manual.partition("## Add a method")[2].partition("\n## ")[0]
    method, config = re.findall(r"```python\n(.*?)```", section, re.DOTALL)[:2]
    (tmp_path / "anchor.py").write_text(method, encoding="utf-8")
    tiny = (repo / "tests" / "tiny_pose.py").as_posix()
    (tmp_path / "config.py").write_text(config.replace("configs/inc_cat_horse.py", tiny))
    monkeypatch.syspath_prepend(tmp_path)

    steps, _ = train(pose_config(tmp_path / "run", tmp_path / "config.py", log_level="INFO"))
    del METHODS.module_dict["Anchor"]
    assert len(steps) == 2
    [log] = (tmp_path / "run").glob("*/*.log")
    assert float(re.findall(r"loss_anchor: (\S+)", log.read_text())[-1]) > 0
