"""Model folders of each format version, trained on generated animals. Never write them again."""

import json
import random
import shutil

import numpy as np
import pytest
import torch

import mmfauna
from inc_animal_pose.footage.geometry import to_xy
from inc_animal_pose.footage.scenes import Scene
from inc_animal_pose.predictor import PosePredictor
from inc_animal_pose.storage.folder import ModelFolder
from inc_animal_pose.storage.learned import Learned
from inc_animal_pose.storage.weights import load_estimator
from mmfauna_data.images import read_image


@pytest.fixture
def model(repo, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    return shutil.copytree(repo / "tests/stored/pose_model_v1", tmp_path / "model")


def test_it_computes_what_it_did(model, repo):
    predictor = PosePredictor(model, "cpu")
    logits = predictor.estimator(torch.linspace(0, 300, 3 * 56 * 56).sin().view(1, 3, 56, 56), None)
    expected = json.loads((repo / "tests/stored/pose_model_v1_logits.json").read_text())
    assert logits[0, :, 3, 4].tolist() == pytest.approx(expected, abs=1e-3)
    assert predictor.framing == {"fox": "box", "zebra": "frame"}


def test_its_memory_is_whole(model):
    learned = Learned.read(ModelFolder(model).network())
    fox, zebra = learned.memory.crops
    assert fox.pixels().shape == zebra.scene.pixels().shape == (84, 84, 3)
    assert len(learned.held_out) == 4
    assert sum(learned.nbytes.values()) == mmfauna.info(model).memory_bytes


def test_it_learns_on(model, quadrupeds):
    recorded = mmfauna.info(model).steps[0]["per_species"]
    (config,) = model.glob("step-*/backbone/config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | {"transformers_version": "5.0"}))
    report = mmfauna.learn(quadrupeds / "train.json", model, species=["giraffe"])
    assert len([*model.rglob("model.safetensors")]) == 1
    assert report.species == ("fox", "zebra", "giraffe")
    assert report.before == pytest.approx(recorded, abs=3.5)


def test_both_of_its_steps_open_unchanged_and_outlive_the_conversion(model, quadrupeds):
    (first,) = model.glob("step-*")
    description = shutil.copytree(first, model / "step-1-0123abcd") / "description.json"
    description.write_text(description.read_text().replace("zebra", "okapi"))
    crops = description.with_name("crops.json")
    crops.write_text(crops.read_text().replace("zebra", "okapi"))
    manifest = json.loads((model / "model.json").read_text())
    manifest["steps"].insert(0, "step-1-0123abcd")
    (model / "model.json").write_text(json.dumps(manifest))

    listing = {path: path.stat().st_mtime_ns for path in [model, *model.rglob("*")]}
    opened = mmfauna.info(model)
    PosePredictor(model, "cpu")
    assert (opened.format_version, opened.current, [*opened.restorable]) == (1, 1, [0, 1])
    assert listing == {path: path.stat().st_mtime_ns for path in [model, *model.rglob("*")]}

    mmfauna.learn(quadrupeds / "train.json", model, species=["giraffe"])
    assert len([*model.rglob("model.safetensors")]) == 1
    for step, species in ((0, "zebra"), (1, "okapi")):
        assert mmfauna.restore(model, step).species == ("fox", species)
        assert Learned.read(ModelFolder(model).network()).memory.crops[1].species == species


def test_an_ensemble_on_stretched_crops_predicts_as_before_and_learns(repo, quadrupeds, tmp_path):
    stored = repo / "tests/stored"
    model = shutil.copytree(stored / "pose_ensemble_v1", tmp_path / "model")
    image, boxes = read_image(stored / "shapes.png"), np.array([[10.0, 20, 110, 50]])
    (poses,) = PosePredictor(model, "cpu").predict([image], [boxes])
    expected = json.loads((stored / "pose_ensemble_v1_keypoints.json").read_text())
    np.testing.assert_allclose(poses.keypoints[0], expected, atol=0.1)
    report = mmfauna.learn(quadrupeds / "train.json", model, species=["zebra"])
    assert report.species == ("fox", "zebra")


def test_format_2_predicts_as_before_and_learns_on(repo, quadrupeds, tmp_path):
    stored = repo / "tests/stored"
    model = shutil.copytree(stored / "pose_model_v2", tmp_path / "model")
    image, boxes = read_image(stored / "shapes.png"), np.array([[10.0, 20, 110, 50]])
    for step, version in ((0, "pose_ensemble_v1"), (2, "pose_model_v2")):
        mmfauna.restore(model, step)
        (poses,) = PosePredictor(model, "cpu").predict([image], [boxes])
        expected = json.loads((stored / f"{version}_keypoints.json").read_text())
        np.testing.assert_allclose(poses.keypoints[0], expected, atol=0.1)
    learned = Learned.read(ModelFolder(model).network())
    dor = learned.description.species["dor"]
    assert (dor.skeleton.keypoints, dor.outputs) == (("Nose", "horn", "tail"), (2, 17, 18))
    assert [c.pixels().shape for c in learned.held_out if not c.boxed] == [(80, 80, 3)] * 2
    report = mmfauna.learn(quadrupeds / "train.json", model, species=["zebra"])
    assert report.scored == {"dor": 2}


def test_a_footage_network_of_format_2_predicts_as_before_and_has_its_weights(repo):
    stored = repo / "tests/stored"
    image = read_image(stored / "beetles.png")
    expected = json.loads((stored / "footage_model_v2_keypoints.json").read_text())
    poses = mmfauna.LiveTracker(stored / "footage_model_v2").track(image)
    assert {pose.individual for pose in poses} == expected.keys()
    for pose in poses:
        np.testing.assert_allclose(pose.keypoints, expected[pose.individual], atol=0.1)
    (network,) = ModelFolder(stored / "footage_model_v2").networks().values()
    predictor = load_estimator(network).predictor()
    (found,) = predictor.in_boxes(image[..., 0], poses[0].box[None])
    np.testing.assert_allclose(to_xy(found.points), poses[0].keypoints, atol=0.1)
    exemplars = Learned.read(network).memory.crops
    assert [Scene(crop).poses.shape for crop in exemplars] == [(2, 5)] * 2


@pytest.mark.parametrize("name", ["pose_model_v1", "pose_model_v2"])
def test_any_damage_to_its_json_opens_or_gets_a_message(repo, tmp_path, name, places, capped):
    model = shutil.copytree(repo / "tests/stored" / name, tmp_path / "model")
    files = ModelFolder(model).network().files
    rng, refused = random.Random(0), 0
    for _ in range(40):
        file = rng.choice([model / "model.json", files["description.json"], files["crops.json"]])
        clean = file.read_text()
        container, key = rng.choice([*places(data := json.loads(clean))])
        container[key] = rng.choice([None, -1, 0.5, "", "../x", [], {}, [[]], {"type": 1}])
        file.write_text(json.dumps(data))
        try:
            str(mmfauna.info(model))
            Learned.read(ModelFolder(model).network())
            PosePredictor(model, "cpu")
        except mmfauna.UserError:
            refused += 1
        file.write_text(clean)
    assert refused > 8
