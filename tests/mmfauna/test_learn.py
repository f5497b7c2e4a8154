import errno
import gc
import json
import logging
import multiprocessing
import os
import shutil
import signal
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch

import mmfauna
from inc_animal_pose.engine.recipe import recipe_of
from inc_animal_pose.generated import write_quadrupeds
from inc_animal_pose.models.frozen import CachedBackbone
from inc_animal_pose.storage.folder import ModelFolder
from inc_animal_pose.storage.learned import Learned
from inc_animal_pose.storage.manifest import Manifest
from mmfauna.cli import main
from mmfauna.pose.learn import default_config
from mmfauna.pose.reports import StepReport
from mmfauna_data.errors import UserError
from mmfauna_data.labels import read_labels
from mmfauna_runtime.running import load_config, shipped_config


@pytest.fixture
def model(tiny_model, tmp_path):
    return shutil.copytree(tiny_model, tmp_path / "model")


@pytest.fixture
def add_zebras(model, quadrupeds):
    return lambda **options: mmfauna.learn(
        quadrupeds / "train.json", model, species=["zebra"], **options
    )


def learned(model):
    return Learned.read(ModelFolder(model).network())


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*.*") if file.name != ".lock"}


def edit_json(path, change):
    data = json.loads(path.read_text())
    change(data)
    path.write_text(json.dumps(data))


def test_a_moved_folder_learns_on_without_its_old_images(tmp_path, tiny_config, quadrupeds):
    write_quadrupeds(tmp_path / "foxes", ["fox"], train=30, val=0)
    first = mmfauna.learn(tmp_path / "foxes" / "train.json", tmp_path / "a", config=tiny_config)
    shutil.rmtree(tmp_path / "foxes")
    moved = (tmp_path / "a").rename(tmp_path / "é b")
    second = mmfauna.learn(quadrupeds / "train.json", moved, species=["Zebra"], memory=10)
    assert first.scored == second.scored == {"fox": 3}
    assert second.before == first.after
    assert "Too few pictures to score zebra" in str(second)
    assert [step["trained"] for step in mmfauna.info(moved).steps] == [{"fox": 27}, {"zebra": 12}]
    assert mmfauna.info(moved).exemplars == {"fox": 5, "zebra": 5}


def test_the_backbone_sees_no_old_animal_again(tmp_path, tiny_config, quadrupeds, monkeypatch):
    seen, compute = [], CachedBackbone.compute
    monkeypatch.setattr(CachedBackbone, "compute", lambda s, x: seen.extend(x) or compute(s, x))

    config = tmp_path / "one_view.py"
    settings = "train_dataloader = dict(dataset=dict(views=1))"
    config.write_text(f"_base_ = [{str(tiny_config)!r}]\n{settings}")

    def step(model, species, cache):
        monkeypatch.setenv("MMFAUNA_CACHE", str(tmp_path / cache))
        seen.clear()
        options = {"species": [species], "val": quadrupeds / "val.json", "config": config}
        return mmfauna.learn(quadrupeds / "train.json", model, **options), len(seen)

    step(tmp_path / "a", "fox", "first")
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    warm, warm_passes = step(tmp_path / "a", "zebra", "first")
    cold, cold_passes = step(tmp_path / "b", "zebra", "second")
    assert cold_passes - warm_passes == 6 + 3  # The exemplars, and the foxes that are scored.
    assert warm_passes == 12 + 3
    assert warm.scores.error_px == cold.scores.error_px


def test_a_folder_of_another_releases_heads_still_sends_video_to_the_footage_recipe(monkeypatch):
    monkeypatch.setattr("mmfauna.pose.learn.choose_recipe", lambda labels: ("footage", "it is"))

    def chosen(name):
        description = SimpleNamespace(recipe=recipe_of(load_config(shipped_config(name))))
        photo = SimpleNamespace(description=description)
        return default_config(SimpleNamespace(species=["fly"]), None, photo).name

    assert chosen("learn.py") == chosen("inc_cat_horse.py") == "footage.py"
    assert chosen("learn_large.py") == "learn.py"


def test_more_labels_of_a_species_never_train_on_held_out_pictures(tmp_path, tiny_config):
    model, labels = tmp_path / "model", tmp_path / "train.json"
    for count, options in ((20, {"config": tiny_config}), (26, {"seed": 5})):
        write_quadrupeds(tmp_path, ["fox"], train=count, val=0)
        mmfauna.learn(labels, model, memory=100, **options)
    state = learned(model)
    pictures = [crop.picture for crop in (*state.memory.crops, *state.held_out)]
    assert len(state.held_out) == 2
    assert sorted(pictures) == sorted(p.fingerprint.to_text() for p in read_labels(labels).pictures)


def test_each_label_file_is_read_once(add_zebras, quadrupeds, monkeypatch):
    opened, read_bytes = [], Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: opened.append(path) or read_bytes(path))
    add_zebras(val=quadrupeds / "val.json")
    assert [opened.count(quadrupeds / name) for name in ("train.json", "val.json")] == [1, 1]


def test_old_species_are_scored_when_val_lacks_them(add_zebras, tmp_path):
    write_quadrupeds(tmp_path / "val", ["zebra"], train=0, val=4)
    report = add_zebras(val=tmp_path / "val" / "val.json")
    assert report.scored == {"zebra": 4, "fox": 3}
    assert list(report.before) == ["fox"]


def test_the_report_says_when_a_species_got_worse():
    before, after, scored = {"a": 80.0, "b": 70.0}, {"a": 72.5, "b": 68.9}, {"a": 9, "b": 17}
    report = StepReport(("a", "b"), before, after, scored, {"a": (-12, -3), "b": (-4.1, 1.9)})
    assert "-4.1 to +1.9" in str(report) and "b got worse" not in str(report)
    assert str(report).endswith("\na got worse, by 7.5 points on 9 animals.")


def test_new_keypoints_extend_the_model(model, quadrupeds, tmp_path):
    def rename(data):
        for category in data["categories"]:
            names = category["keypoints"]
            del category["flip_pairs"]
            names[names.index("nose")], names[names.index("left_eye")] = "trunk", "L_Eye"

    data = shutil.copytree(quadrupeds, tmp_path / "data")
    edit_json(data / "train.json", rename)
    old = mmfauna.info(model).keypoints
    mmfauna.learn(data / "train.json", model, species=["zebra"])
    state = learned(model)
    assert state.description.skeleton.keypoints == (*old, "trunk")
    for crop in state.memory.crops:
        has_nose, has_trunk = crop.labelled[[old.index("nose"), -1]]
        assert not (has_nose if crop.species == "zebra" else has_trunk)
    assert set(mmfauna.evaluate(data / "train.json", model).per_keypoint) == {*old, "trunk"} - {
        "nose"
    }

    mmfauna.restore(model)
    mmfauna.learn(data / "train.json", model, species=["zebra"], keypoint_map={"trunk": "nose"})
    assert mmfauna.info(model).keypoints == old


def test_animal_pose_then_ap10k(data_root, tmp_path, tiny_config, capsys):
    mmfauna.learn(data_root / "animalpose/val.json", tmp_path, species=["cow"], config=tiny_config)
    mmfauna.learn(next((data_root / "formats").glob("**/*ap10k*.json")), tmp_path)
    assert "left_knee -> left_back_knee" in capsys.readouterr().err
    assert mmfauna.info(tmp_path).keypoints[20:] == ("neck",)
    assert len(mmfauna.info(tmp_path).species) == 3


def test_restoring_goes_back_and_forth(model, add_zebras):
    with pytest.raises(UserError, match="only one step"):
        mmfauna.restore(model)
    add_zebras()
    assert mmfauna.restore(model).species == ("fox",)
    assert mmfauna.restore(model).species == ("fox", "zebra")


@pytest.mark.parametrize("write", range(6))
def test_a_full_disk_loses_nothing(model, add_zebras, monkeypatch, write):
    before, writes = contents(model), iter(range(99))

    def fsync(descriptor):
        if next(writes) == write:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OSError, match="No space left"):
        add_zebras()
    assert contents(model) == before


def test_a_kill_during_the_save_loses_nothing(model, add_zebras, forked):
    def die_before_the_manifest():
        Manifest.write = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
        add_zebras()

    before = contents(model)
    process = forked(die_before_the_manifest)
    process.join()
    assert process.exitcode == -signal.SIGKILL
    assert contents(model).items() > before.items()
    assert mmfauna.info(model).species == ("fox",)
    assert add_zebras().species == ("fox", "zebra")


@pytest.mark.parametrize("name", ["model.json", "*/description-*", "*/exemplars-*", "*/weights-*"])
def test_a_truncated_file_is_named(model, add_zebras, name):
    (file,) = model.glob(name)
    file.write_bytes(file.read_bytes()[:-40])
    with pytest.raises(UserError, match=file.name):
        add_zebras()


def test_a_folder_from_someone_else_runs_no_code(model, quadrupeds, tmp_path, add_zebras):
    trap = {"type": "os.mkdir", "path": str(tmp_path / "ran")}
    (description,) = model.glob("*/description-*")
    clean = description.read_text()
    edit_json(description, lambda data: data["recipe"]["model"].update(neck=trap))
    for use in (add_zebras, lambda: mmfauna.evaluate(quadrupeds / "val.json", model)):
        with pytest.raises(UserError, match="not a registered class"):
            use()
    description.write_text(clean)
    cache = {"feature_cache": {"folder": str(tmp_path / "ran")}}
    edit_json(description, lambda data: data["recipe"]["train_cfg"].update(cache))
    add_zebras()
    assert not (tmp_path / "ran").exists()


def test_a_newer_format_asks_for_an_upgrade(model):
    edit_json(model / "model.json", lambda data: data.update(version=3))
    with pytest.raises(UserError, match="Upgrade MMFauna"):
        mmfauna.info(model)


def test_a_known_species_is_not_silently_kept_on_another_recipe(model, quadrupeds):
    with pytest.raises(UserError, match="learned fox by the photo recipe"):
        mmfauna.learn(quadrupeds / "train.json", model, species=["fox"], recipe="footage")


def test_another_network_is_refused(add_zebras):
    with pytest.raises(UserError, match="another network"):
        add_zebras(config=Path("configs/learn.py"))


def test_the_commands_print_results_alone_on_standard_output(model, quadrupeds, capsys):
    def run(*arguments):
        main([*map(str, arguments), "--model", str(model)])
        return capsys.readouterr().out

    val = quadrupeds / "val.json"
    table = run("learn", quadrupeds / "train.json", "--species", "zebra", "--val", val)
    scores = json.loads(run("evaluate", val, "--species", "fox", "zebra", "--json"))
    assert table.split()[:5] == ["PCK@0.05", "animals", "before", "after", "change"]
    recorded = json.loads(run("info", "--json"))["steps"][-1]
    assert scores["per_species"] == pytest.approx(recorded["per_species"], abs=2.1)
    assert "* 0: learned fox" in run("restore")
    with pytest.raises(SystemExit, match="2"):
        run("evaluate", "nowhere.json")


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"seed": -1}, "--seed must be"),
        ({"memory": -1}, "--memory"),
        ({"device": "tpu"}, "device"),
        ({"recipe": "photo", "config": "a.py"}, "Leave out"),
    ],
)
def test_a_bad_option_gets_a_message(add_zebras, option, message):
    with pytest.raises(UserError, match=message):
        add_zebras(**option)


def test_running_out_of_memory_is_not_called_damage(add_zebras, monkeypatch):
    def load_state_dict(*_):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    monkeypatch.setattr(torch.nn.Module, "load_state_dict", load_state_dict)
    with pytest.raises(torch.OutOfMemoryError):
        add_zebras()


def test_learning_leaves_its_host_as_it_was(add_zebras, monkeypatch):
    def host():
        draws = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist()
        return multiprocessing.get_start_method(allow_none=True), cv2.getNumThreads(), draws

    def rmtree(path, **options):
        logs = [h for h in gc.get_objects() if type(h) is logging.FileHandler and h.stream]
        assert not [log for log in logs if log.baseFilename.startswith(str(path))]
        remove(path, **options)

    remove, before = shutil.rmtree, host()
    monkeypatch.setattr(shutil, "rmtree", rmtree)
    add_zebras(device="cpu")
    assert host() == before
