"""Runs what the pages on learning show, on generated animals and a tiny model."""

import json
import re
import runpy
import shlex
import sys

import pytest

import mmfauna
from inc_animal_pose.generated import write_quadrupeds
from mmfauna.cli import main
from mmfauna_data.images import read_image
from mmfauna_data.video import open_video
from mmfauna_runtime.running import build_runner, load_config, shipped_config


@pytest.fixture
def lab(tmp_path, monkeypatch, tiny_config):
    """A folder of label files, in which the default recipe is the tiny one."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        "mmfauna.pose.learn.shipped_config",
        lambda name: tiny_config if name == "learn.py" else shipped_config(name),
    )
    monkeypatch.setattr("mmfauna.pose.learn.choose_recipe", lambda _: ("photo", "this is a test"))
    for species, name in (("fox", "foxes"), ("zebra", "zebras"), ("giraffe", "giraffes")):
        write_quadrupeds(tmp_path, [species], train=6, val=0)
        (tmp_path / "train.json").rename(f"{name}.json")
    write_quadrupeds(tmp_path, train=0, val=2)
    return (tmp_path / "val.json").rename(tmp_path / "test.json").parent


def test_adding_a_species(lab, repo):
    page = (repo / "docs/adding-a-species.md").read_text()
    for command in re.findall(r"^\$ mmfauna (.*)", page, re.MULTILINE):
        main(shlex.split(command))
    assert mmfauna.info("zoo").species == ("fox", "giraffe")


def test_the_python_api(lab, repo):
    page, shown = (repo / "docs/python-api.md").read_text(), {}
    for code in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(code, shown)
    assert shown["scores"].per_species == pytest.approx(shown["report"].after, abs=3)
    first = json.loads((lab / "poses.json").read_text())["annotations"][0]["keypoints"]
    assert first[::3] == pytest.approx(shown["poses"].keypoints[0, :, 0], abs=0.1)
    assert all(callable(getattr(mmfauna, name)) for name in re.findall(r"[|,] `(\w+)\(", page))


def test_the_demo(lab, repo, tiny_config, monkeypatch, capsys):
    footage = load_config(repo / "tests/tiny_footage.py", {"train_cfg.base.min_iters": 0})
    footage.dump("footage.json")
    options = ["--config", str(tiny_config), "--footage-config", "footage.json"]
    monkeypatch.setattr(sys, "argv", ["demo.py", *options])
    runpy.run_path(str(repo / "tools/demo.py"), run_name="__main__")
    assert "1: zebra" in capsys.readouterr().out
    assert read_image("work_dirs/demo/predictions.png").std() > 10
    assert open_video(lab / "work_dirs/demo/tracked.mp4").length == 250


@pytest.mark.parametrize("name", ["inc_cat_horse", "demo", "learn_gpu"])
def test_the_shipped_recipes_run_two_steps(name, repo, tmp_path, pose_config):
    write_quadrupeds(tmp_path, ["fox", "zebra"], train=1, val=1)
    brief = {"epochs": 1, "min_iters": 0}
    options = {
        "train_cfg": {"steps": ["fox", "zebra"], "base": brief, "incremental": brief},
        "train_dataloader.dataset.views": 1,
        "train_dataloader.dataset.min_views": 0,
        "model.backbone.name": "facebook/dinov2-small",
        "model.head.in_channels": 768,
    }
    build_runner(pose_config(tmp_path, repo / f"configs/{name}.py", tmp_path, **options)).train()
    scores = mmfauna.evaluate(tmp_path / "val.json", tmp_path / "model")
    last = json.loads((tmp_path / "metrics.json").read_text())["steps"][-1]
    assert scores.pck == pytest.approx(last["pck"], abs=3)
