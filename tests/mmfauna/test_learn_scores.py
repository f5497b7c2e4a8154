"""What `learn` keeps and reports, on generated beetles that a tiny model really learns."""

import json
import shutil

import numpy as np
import pytest

import mmfauna
from inc_animal_pose.datasets.source import LabelSource
from inc_animal_pose.storage.folder import ModelFolder
from inc_animal_pose.storage.learned import Learned
from mmfauna.cli import main
from mmfauna_data.errors import UserError


def learned(model):
    return Learned.read(ModelFolder(model).network())


@pytest.fixture(scope="module")
def data(tmp_path_factory, write_beetles, beetle_config):
    """A folder with the model `boxed`, which has learned the 40 pictures of `dor.json`."""
    folder = tmp_path_factory.mktemp("beetles")
    write_beetles(folder / "test.json", "dor", 10, seed=1)
    mmfauna.learn(
        write_beetles(folder / "dor.json", "dor", 40), folder / "boxed", config=beetle_config
    )
    return folder


@pytest.fixture
def model(data, tmp_path):
    return shutil.copytree(data / "boxed", tmp_path / "model")


@pytest.fixture(scope="module")
def unboxed(data, write_beetles, beetle_config):
    labels = write_beetles(data / "free.json", "dor", 30, boxed=False)
    return mmfauna.learn(labels, data / "unboxed", config=beetle_config)


def test_an_old_species_is_kept_with_its_memory_and_lost_without(
    data, tmp_path, write_beetles, beetle_config
):
    chafers = write_beetles(tmp_path / "chafer.json", "chafer", 20, ground=170, order=(1, 2, 0))
    mmfauna.learn(data / "dor.json", tmp_path / "without", config=beetle_config, memory=0)
    lost = mmfauna.learn(chafers, tmp_path / "without")
    kept = mmfauna.learn(chafers, shutil.copytree(data / "boxed", tmp_path / "with"))
    assert min(kept.before["dor"], lost.before["dor"], kept.after["dor"]) > 70
    assert lost.after["dor"] < 30
    assert (kept.worse, lost.worse) == ([], ["dor"])


def test_corrections_win_even_in_pictures_that_were_saved_again(model, tmp_path, write_beetles):
    held_out = {crop.image for crop in learned(model).held_out}
    corrected = write_beetles(tmp_path / "dor.json", "dor", 40, order=(0, 2, 1), suffix=".jpg")
    report, state = mmfauna.learn(corrected, model), learned(model)
    assert report.before["dor"] < 40 and report.after["dor"] > 70
    assert mmfauna.info(model).steps[-1]["trained"] == {"dor": 40 - len(held_out)}
    assert len(state.held_out) == len(held_out) == 4
    for crop in (*state.memory.crops, *state.held_out):
        assert crop.keypoints[1, 0] > crop.keypoints[2, 0]


def test_the_error_on_new_labels_is_that_before_the_step(model, tmp_path, write_beetles):
    grown = write_beetles(tmp_path / "grown.json", "dor", 48)
    content = json.loads(grown.read_text())
    (tmp_path / "new.json").write_text(
        json.dumps(content | {"annotations": content["annotations"][40:]})
    )
    expected = mmfauna.evaluate(tmp_path / "new.json", model)
    report = mmfauna.learn(grown, model)
    assert report.new_labels.scored == {"dor": 8}
    assert report.new_labels.error_px == pytest.approx(expected.error_px, abs=1e-3)
    assert f"before it learned them: PCK {expected.pck:.1f}" in str(report)
    assert "dor: posed in the labelled boxes" in str(report)


def test_labels_without_boxes_are_scored_as_predict_finds_them(
    data, unboxed, tmp_path, write_beetles, capsys
):
    labels = write_beetles(tmp_path / "test.json", "dor", 5, boxed=False, seed=1)
    truth = mmfauna.read_labels(labels).animals
    results = mmfauna.predict([animal.picture.path for animal in truth], data / "unboxed")
    points = np.array([frame.animals[0].keypoints for frame in results])
    errors = np.linalg.norm(points - [animal.keypoints for animal in truth], axis=2)
    capsys.readouterr()
    main(["evaluate", str(labels), "--model", str(data / "unboxed"), "--json"])
    scores = json.loads(capsys.readouterr().out)
    assert scores["error_px"] == pytest.approx(errors.mean(), abs=1e-3)
    assert scores["median_error_px"] == pytest.approx(np.median(errors), abs=1e-3)
    assert [*scores["error_px_per_keypoint"].values()] == pytest.approx(errors.mean(0), abs=1e-3)


def test_held_out_pictures_are_whole_and_score_as_their_files(data, unboxed):
    held_out = learned(data / "unboxed").held_out
    content = json.loads((data / "free.json").read_text())
    animals = mmfauna.read_labels(data / "free.json").animals
    stored = {crop.pixels().tobytes() for crop in held_out}
    same = [animal.picture.read().tobytes() in stored for animal in animals]
    content["annotations"] = [
        a for a, kept in zip(content["annotations"], same, strict=True) if kept
    ]
    (data / "held.json").write_text(json.dumps(content))
    scores = mmfauna.evaluate(data / "held.json", data / "unboxed")
    assert scores.scored == unboxed.scored == {"dor": 3}
    assert scores.error_px == pytest.approx(unboxed.scores.error_px, abs=1e-3)
    assert "dor: found in whole pictures" in str(unboxed)


def test_an_animal_that_predict_does_not_find_is_missed(data, unboxed, tmp_path, write_beetles):
    pairs = write_beetles(tmp_path / "pairs.json", "dor", 3, boxed=False, per_picture=2)
    scores = mmfauna.evaluate(pairs, data / "unboxed")
    assert scores.missed["dor"] >= 3 and scores.pck <= 50


def test_a_species_that_predict_cannot_find_gets_no_score(tmp_path, write_beetles, tiny_config):
    labels = write_beetles(tmp_path / "crowd.json", "dor", 20, boxed=False, per_picture=2)
    report = mmfauna.learn(labels, tmp_path / "model", config=tiny_config)
    assert not report.after and "`predict` has no way to find it" in str(report)
    assert len(learned(tmp_path / "model").held_out) == 4
    with pytest.raises(UserError, match="no way to find it"):
        mmfauna.evaluate(labels, tmp_path / "model")


def test_pictures_that_were_trained_on_are_never_held_out(tmp_path, write_beetles, tiny_config):
    model, labels = tmp_path / "model", tmp_path / "dor.json"
    mmfauna.learn(write_beetles(labels, "dor", 19), model, config=tiny_config, memory=0)
    assert not mmfauna.learn(write_beetles(labels, "dor", 38), model).scored
    assert mmfauna.learn(write_beetles(labels, "dor", 58), model).scored == {"dor": 2}


def test_a_yolo_set_is_scored_on_its_val_split(data, tmp_path):
    for split, count in (("train", 2), ("val", 3)):
        (tmp_path / "labels" / split).mkdir(parents=True)
        (tmp_path / "images" / split).mkdir(parents=True)
        for animal in mmfauna.read_labels(data / "test.json").animals[:count]:
            shutil.copy(animal.picture.path, tmp_path / "images" / split)
            row = " ".join(map(str, [0, 0.5, 0.5, 0.85, 0.85, *animal.keypoints.ravel() / 80]))
            (tmp_path / "labels" / split / f"{animal.picture.path.stem}.txt").write_text(row)
    names = {"names": {0: "dor"}, "kpt_names": {0: ["nose", "left_ear", "right_ear"]}}
    splits = {"train": "images/train", "val": "images/val", "kpt_shape": [3, 2]}
    (tmp_path / "data.yaml").write_text(json.dumps(names | splits).replace('"0"', "0"))
    scores = mmfauna.evaluate(tmp_path / "data.yaml", data / "boxed")
    assert scores.scored == {"dor": 3} and "Scored on the val split." in str(scores)
    sources = [LabelSource(tmp_path / "data.yaml", split) for split in ("train", "val")]
    assert [len(source.usable(["dor"]).animals) for source in sources] == [2, 3]
