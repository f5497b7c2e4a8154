"""Runs the examples that the GLVM and training pages show."""

import re
import shutil

import pytest

from glvm_det.parts.storage import load_detector
from glvm_det.training.recipe import Recipe
from mmfauna_runtime.running import load_config


def python_blocks(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize(("index", "result"), [(0, "model"), (1, "step")])
def test_the_glvm_examples_pass_their_own_assertions(repo, index, result):
    names = {}
    exec(python_blocks(repo / "docs/glvm.md")[index], names)
    assert result in names


def test_the_training_page_gives_a_config_and_a_detector(repo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config_text, script = python_blocks(repo / "docs/detector-training.md")
    path = shutil.copytree(repo / "configs", tmp_path / "configs") / "detection/okapi.py"
    path.write_text(config_text)
    config = load_config(path)
    assert config.val_dataloader.dataset.type == "CocoBoxes"
    assert Recipe.of(config.train_cfg.recipe) == Recipe(groups=2, negative_components=1)

    exec(script, {})
    assert load_detector("plain.safetensors").names == ["plain"]
