import json
import shutil

import pytest
import torch

from inc_animal_pose.methods.batch import Batch
from inc_animal_pose.storage.folder import ModelFolder
from inc_animal_pose.storage.learned import Learned
from mmfauna_data.errors import UserError
from mmfauna_runtime.running import build_runner


def outcome(work_dir):
    """The metrics less their times, and the exemplars."""
    steps = json.loads((work_dir / "metrics.json").read_text())["steps"]
    memory = Learned.read(ModelFolder(work_dir / "model").network()).memory
    keys = [crop.key for crop in memory.crops]
    return [step | {"seconds": None} for step in steps], keys


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory, pose_config):
    work_dir = tmp_path_factory.mktemp("unbroken")
    build_runner(pose_config(work_dir)).train()
    return work_dir


def test_a_run_records_each_step(unbroken):
    (first, second), keys = outcome(unbroken)
    assert (first["species"], second["species"]) == (["fox"], ["fox", "zebra"])
    assert (first["exemplars"], second["exemplars"]) == ({"fox": 6}, {"fox": 3, "zebra": 3})
    assert list(first["per_species"]) == ["fox"] and list(first["upcoming"]) == ["zebra"]
    assert first["parameters"] == second["parameters"]
    assert len(set(keys)) == 6


def test_the_seed_decides_the_numbers(unbroken, tmp_path, pose_config):
    def weights(work_dir):
        return torch.load(work_dir / "step_1.pth")["state_dict"]["head.out.weight"]

    for seed in (0, 1):
        build_runner(pose_config(tmp_path, **{"randomness.seed": seed})).train()
        assert torch.equal(weights(tmp_path), weights(unbroken)) == (seed == 0)


def test_a_later_step_needs_no_earlier_training_image(unbroken, tmp_path, pose_config, quadrupeds):
    data = shutil.copytree(quadrupeds, tmp_path / "data")
    build_runner(pose_config(tmp_path, labels=data, **{"train_cfg.steps": [["fox"]]})).train()
    images = json.loads((data / "train.json").read_text())["images"]
    foxes = [image["file_name"] for image in images if "fox" in image["file_name"]]
    for name in foxes:
        next(data.rglob(name.split("/")[-1])).unlink()
    build_runner(pose_config(tmp_path, labels=data, resume=True)).train()
    (steps, keys), (expected, expected_keys) = outcome(tmp_path), outcome(unbroken)
    assert len(foxes) == 12
    assert (steps[1], keys) == (expected[1], expected_keys)


@pytest.mark.parametrize(
    "change",
    [{"optim_wrapper.optimizer.lr": 0.1}, {"randomness.seed": 3}, {"train_cfg.steps": ["zebra"]}],
)
def test_resuming_with_another_config_is_refused(unbroken, pose_config, change):
    before = outcome(unbroken)
    with pytest.raises(UserError, match="another config"):
        build_runner(pose_config(unbroken, resume=True, **change)).train()
    assert outcome(unbroken) == before


def test_a_run_overwrites_neither_its_config_nor_its_first_weights(unbroken, pose_config):
    config = unbroken / "tiny_pose.py"
    config.write_text(text := "# My notes\n" + config.read_text())
    with pytest.raises(UserError, match="also an input"):
        build_runner(pose_config(unbroken, config, load_from=str(unbroken / "step_0.pth"))).train()
    assert config.read_text() == text


def test_a_shared_base_step_changes_nothing(unbroken, tmp_path, pose_config):
    shared = {"train_cfg.base_weights": str(tmp_path / "base.safetensors")}
    for name in ("writes", "reads"):
        build_runner(pose_config(tmp_path / name, **shared)).train()
        assert outcome(tmp_path / name) == outcome(unbroken)


def test_a_small_feature_cache_changes_nothing(unbroken, tmp_path, pose_config):
    build_runner(pose_config(tmp_path, **{"train_cfg.feature_cache": {"megabytes": 0}})).train()
    assert outcome(tmp_path) == outcome(unbroken)


def test_a_nan_loss_keeps_the_last_step(tmp_path, pose_config, monkeypatch):
    monkeypatch.setattr(Batch, "outputs_of", lambda self, _: (self.outputs[0] * torch.nan,))
    with pytest.raises(UserError, match="loss became nan"):
        build_runner(pose_config(tmp_path)).train()
    assert [step["species"] for step in outcome(tmp_path)[0]] == [["fox"]]


def test_a_single_file_is_split_by_picture(tmp_path, pose_config, quadrupeds):
    data = shutil.copytree(quadrupeds, tmp_path / "data")
    (data / "train.json").rename(data / "keypoints.json")
    build_runner(pose_config(tmp_path, labels=data)).train()
    last = outcome(tmp_path)[0][-1]
    assert (last["trained"], last["scored"]) == ({"zebra": 10}, {"fox": 2, "zebra": 2})


def test_missing_data_says_where_to_get_it(tmp_path, pose_config):
    with pytest.raises(UserError, match=r"sites\.google\.com.*MMFAUNA_DATA"):
        build_runner(pose_config(tmp_path, labels=tmp_path / "animalpose")).train()


def test_a_misspelt_species_fails_before_any_training(tmp_path, pose_config):
    with pytest.raises(UserError, match="has no 'zebar'"):
        build_runner(pose_config(tmp_path, **{"train_cfg.steps": ["fox", "zebar"]})).train()
    assert not ModelFolder(tmp_path / "model").exists()


def test_a_trainable_backbone_learns_the_animals(tmp_path, pose_config):
    options = {"model.backbone.frozen_stages": -1, "train_cfg.base.epochs": 40}
    build_runner(pose_config(tmp_path, **options, **{"train_cfg.steps": ["fox"]})).train()
    assert outcome(tmp_path)[0][0]["pck"] > 25


def test_testing_a_checkpoint_repeats_the_score_and_draws(unbroken, tmp_path, pose_config):
    options = {
        "load_from": str(unbroken / "step_1.pth"),
        "test_dataloader.dataset.species": ["fox", "zebra"],
        "default_hooks.visualization.enable": True,
    }
    metrics = build_runner(pose_config(tmp_path, **options)).test()
    assert metrics["pck"] == pytest.approx(outcome(unbroken)[0][-1]["pck"], abs=1.1)
    assert len(list((tmp_path / "drawn").iterdir())) == 6


def test_a_truncated_or_foreign_checkpoint_is_refused(unbroken, tmp_path, pose_config):
    (tmp_path / "cut.pth").write_bytes((unbroken / "step_1.pth").read_bytes()[:-500])
    torch.save({"state_dict": {"other": torch.ones(1)}}, tmp_path / "foreign.pth")
    for name in ("cut.pth", "foreign.pth"):
        with pytest.raises(UserError, match="damaged, or is of another model"):
            build_runner(pose_config(tmp_path, load_from=str(tmp_path / name))).test()


@pytest.mark.cuda
@pytest.mark.parametrize("frozen_stages", [2, -1])
@pytest.mark.parametrize("wrapper", ["OptimWrapper", "AmpOptimWrapper"])
def test_a_gpu_trains(tmp_path, pose_config, wrapper, frozen_stages):
    options = {"optim_wrapper.type": wrapper, "model.backbone.frozen_stages": frozen_stages}
    model = build_runner(pose_config(tmp_path, **options, **{"train_cfg.base.epochs": 40})).train()
    assert next(model.parameters()).is_cuda
    assert outcome(tmp_path)[0][0]["pck"] > 15
