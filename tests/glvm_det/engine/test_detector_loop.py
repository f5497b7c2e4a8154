"""The training loop, through configs and tools/train.py, on generated pictures."""

import errno
import json
import runpy
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from glvm_det.engine.resume import ResumeFile, models_digest
from glvm_det.generated import write_lookalikes
from glvm_det.models.backbones import HOGPyramid
from glvm_det.parts.storage import load_detector
from glvm_det.training.recipe import Recipe
from glvm_det.training.trainer import ClassInputs
from mmfauna_data.errors import UserError
from mmfauna_runtime.running import build_runner, load_config

CONFIGS = Path(__file__).parents[3] / "configs/detection"
RECIPE = dict(
    groups=1,
    parts=1,
    negative_parts=1,
    root_rounds=(4, None),
    part_rounds=(None,),
    final_rounds=(5, None),
    windows_per_round=60,
)


def make_config(labels, work_dir, classes=("plain", "marked"), **options):
    config = load_config(CONFIGS / "gdpm_hog.py", {"train_cfg.recipe": RECIPE, **options})
    dataset = dict(type="CocoBoxes", ann_file=str(labels), metainfo=dict(classes=classes))
    config.train_dataloader.dataset = dataset
    if config.val_dataloader:
        config.val_dataloader.dataset = dict(dataset, test_mode=True)
    config.work_dir = str(work_dir)
    return config


def train(*args, **options):
    build_runner(make_config(*args, **options)).train()


def results(folder):
    return [(folder / name).read_bytes() for name in ("detector.safetensors", "metrics.json")]


@pytest.fixture(scope="module")
def labels(tmp_path_factory):
    return write_lookalikes(tmp_path_factory.mktemp("pictures"), 9)


@pytest.fixture(scope="module")
def unbroken(labels, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    train(labels, folder)
    return folder


def test_a_run_leaves_a_detector_for_the_full_pyramid_and_its_metrics(unbroken):
    detector = load_detector(unbroken / "detector.safetensors")
    assert detector.names == ["plain", "marked"]
    assert detector.features.interval == 10
    assert [part.negative for part in detector.models[0].components[0].parts] == [False, True]
    assert json.loads((unbroken / "metrics.json").read_text())["voc07/mAP"] > 70


def test_a_disk_that_fills_loses_nothing(labels, unbroken, tmp_path, monkeypatch):
    write, writes = Path.write_bytes, []

    def write_or_fail(path, content):
        writes.append(path)
        if len(writes) in (4, 10):
            write(path, content[:100])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    monkeypatch.setattr(Path, "write_bytes", write_or_fail)
    for _ in range(2):
        with pytest.raises(OSError, match="No space"):
            train(labels, tmp_path, resume=True)
    train(labels, tmp_path, resume=True)
    assert results(tmp_path) == results(unbroken)


def test_a_killed_run_resumes_to_the_same_bytes(
    labels, unbroken, tmp_path, repo, forked, killed_at_random, monkeypatch
):
    def start(folder):
        arguments = [tmp_path / "config.py", "--work-dir", folder, "--resume"]
        monkeypatch.setattr(sys, "argv", ["train.py", *map(str, arguments)])
        return forked(runpy.run_path, str(repo / "tools/train.py"), run_name="__main__")

    make_config(labels, tmp_path).dump(tmp_path / "config.py")
    for folder in killed_at_random(start, tmp_path / "whole"):
        start(folder).join(300)
        assert results(folder) == results(unbroken)


def test_two_ranks_give_the_same_bytes_as_one(labels, unbroken, tmp_path, dist_train):
    make_config(labels, tmp_path).dump(tmp_path / "config.py")
    assert dist_train(tmp_path / "config.py").count("voc07/AP/plain") == 1
    assert results(tmp_path) == results(unbroken)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"train_cfg.recipe.C": 0.1}, "differs in recipe.C"),
        ({"model.backbone.cell_size": 6}, "differs in its backbone"),
    ],
)
def test_a_resume_with_another_config_is_refused(labels, unbroken, options, message):
    before = results(unbroken)
    with pytest.raises(UserError, match=message):
        train(labels, unbroken, resume=True, **options)
    assert results(unbroken) == before


def test_images_may_move_before_a_resume_but_not_change(labels, unbroken, tmp_path):
    moved = shutil.copytree(labels.parent, tmp_path / "moved")
    work = shutil.copytree(unbroken, tmp_path / "work")
    train(moved / labels.name, work, resume=True)
    assert results(work) == results(unbroken)
    shutil.copy(moved / "0000.png", moved / "0001.png")
    with pytest.raises(UserError, match="differs in its images"):
        train(moved / labels.name, work, resume=True)


@pytest.mark.parametrize("damage", [lambda b: b[: len(b) // 2], lambda b: b[:-4] + b"\1\2\3\4"])
def test_a_damaged_progress_file_is_named(unbroken, tmp_path, damage):
    path = tmp_path / "progress.safetensors"
    path.write_bytes(damage((unbroken / path.name).read_bytes()))
    with pytest.raises(UserError, match=r"progress\.safetensors is damaged"):
        ResumeFile(path, {}).read()


def test_a_class_joins_a_loaded_detector_and_leaves_the_others_alone(labels, unbroken, tmp_path):
    earlier = unbroken / "detector.safetensors"
    options = {"load_from": str(earlier), "train_cfg.recipe.negative_init": "lookalike"}
    train(labels, tmp_path, ("plain",), resume=True, **options)
    before, after = load_detector(earlier).models, load_detector(tmp_path / earlier.name).models
    assert models_digest(after[1:]) == models_digest(before[1:])
    assert models_digest(after[:1]) != models_digest(before[:1])
    with pytest.raises(UserError, match="also an input"):
        train(labels, unbroken, **options)


def test_a_backbone_may_adapt_to_each_class(labels, tmp_path, monkeypatch):
    class Calibrating(ClassInputs):
        def finish(self, model):
            return replace(model, calibration=(1.0, float(len(self.known))))

    def adapt(backbone, name, inputs, recipe, ranks):
        return Calibrating(inputs.images, inputs.pyramids, inputs.known)

    monkeypatch.setattr(HOGPyramid, "adapt", adapt)
    train(labels, tmp_path, val_cfg=None, val_dataloader=None, val_evaluator=None)
    models = load_detector(tmp_path / "detector.safetensors").models
    assert np.array_equal([model.calibration for model in models], [[1, 0], [1, 1]])


def test_a_missing_class_is_refused_before_any_training(labels, tmp_path):
    with pytest.raises(UserError, match=r"No box is labelled 'okapi'\. The labels have: marked"):
        train(labels, tmp_path, ("plain", "okapi"))
    assert not (tmp_path / "progress.safetensors").exists()


def test_mixed_precision_is_refused(labels, tmp_path, repo, monkeypatch, capsys):
    make_config(labels, tmp_path).dump(tmp_path / "config.py")
    monkeypatch.setattr(sys, "argv", ["train.py", str(tmp_path / "config.py"), "--amp"])
    with pytest.raises(SystemExit, match="2"):
        runpy.run_path(str(repo / "tools/train.py"), run_name="__main__")
    assert "cannot use mixed precision" in capsys.readouterr().err


def test_the_papers_configs_follow_the_paper_unless_their_names_say_otherwise():
    paths = sorted((CONFIGS / "paper").glob("*_*pm_*.py"))
    assert len(paths) >= 8
    for path in paths:
        recipe = Recipe.of(load_config(path).train_cfg.recipe)
        counts = [int(word) for word in path.stem.split("_") if word.isdigit()]
        assert [recipe.parts, recipe.negative_parts] == [*counts, 0][:2]
        start = next((s for s in ("false_positives", "lookalike") if s in path.stem), "root")
        assert recipe.negative_init == start
        assert bool(recipe.part_rounds) == (start == "false_positives")
        assert bool(recipe.negative_components) == ("negative_components" in path.stem)
        assert recipe.max_over_components and not recipe.box_regression
