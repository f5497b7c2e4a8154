"""Steps, networks and species in a model folder."""

import hashlib
import shutil
import subprocess
import sys
from collections import Counter

import mmfauna_runtime.openmmlab  # noqa: F401

import numpy as np
import pytest
from mmpose.models import TopdownPoseEstimator
from mmpose.registry import DATASETS

import mmfauna
from inc_animal_pose.datasets.crop_dataset import AnimalCrops, CropDataset
from inc_animal_pose.predictor import PosePredictor
from inc_animal_pose.storage.folder import ModelFolder
from inc_animal_pose.storage.learned import Learned
from mmfauna.cli import main
from mmfauna_data.errors import UserError


@pytest.fixture(scope="module")
def three_steps(tmp_path_factory, tiny_model, quadrupeds):
    model = shutil.copytree(tiny_model, tmp_path_factory.mktemp("three") / "model")
    for name in ("zebra", "giraffe"):
        mmfauna.learn(quadrupeds / "train.json", model, species=[name])
    return model


@pytest.fixture
def model(three_steps, tmp_path):
    return shutil.copytree(three_steps, tmp_path / "model")


@pytest.fixture
def run(model):
    def command(*arguments):
        main([*arguments, "--model", str(model)])
        return mmfauna.info(model)

    return command


def pose(model, species=None):
    image = np.random.default_rng(0).integers(256, size=(60, 80, 3), dtype=np.uint8)
    names = species and [[species]]
    return PosePredictor(model, "cpu").predict([image], [np.array([[5.0, 5, 70, 50]])], names)[0]


def test_every_step_is_restorable_from_a_zipped_copy(model, tiny_model, tmp_path):
    shutil.unpack_archive(
        shutil.make_archive(tmp_path / "zoo", "zip", model), copy := tmp_path / "b"
    )
    assert mmfauna.restore(copy, 0).species == ("fox",)
    assert np.array_equal(pose(copy).keypoints, pose(tiny_model).keypoints)
    assert mmfauna.restore(copy).species == ("fox", "zebra", "giraffe")
    with pytest.raises(UserError, match=r"no step 7\. Its steps are: 0, 1, 2"):
        mmfauna.restore(copy, 7)


def test_no_file_is_stored_twice(model):
    files = [file for file in model.rglob("*.*") if file.stat().st_size > 100]
    assert set(Counter(hashlib.sha256(file.read_bytes()).digest() for file in files).values()) == {
        1
    }
    assert [len([*model.glob(f"*/{name}-*")]) for name in ("backbone", "held_out", "weights")] == [
        1,
        1,
        3,
    ]


def test_pruning_frees_a_steps_files_and_never_gives_its_number_again(model, run, quadrupeds):
    (notes := model / "step-files" / "my notes.txt").write_text("mine")
    run("restore", "--step", "1")
    with pytest.raises(SystemExit, match="2"):
        run("prune", "--steps", "1")
    assert list(run("prune", "--steps", "2").restorable) == [0, 1]
    mmfauna.learn(quadrupeds / "train.json", model, species=["fox"])
    assert run("prune", "--keep", "1").restorable == {3: "learned fox"}
    assert [step["step"] for step in mmfauna.info(model).steps] == [0, 1, 3]
    assert {*model.glob("*/*")} == {notes, *ModelFolder(model).network().files.values()}


def test_a_species_is_renamed_and_removed_in_steps_of_their_own(model, run, quadrupeds):
    before, points = mmfauna.info(model), pose(model).keypoints
    assert run("rename-species", "Fox", "vixen").exemplars["vixen"] == before.exemplars["fox"]
    with pytest.raises(SystemExit, match="2"):
        run("rename-species", "vixen", "zebra")
    assert run("remove-species", "zebra").species == ("vixen", "giraffe")
    assert np.array_equal(pose(model).keypoints, points)
    report = mmfauna.learn(quadrupeds / "train.json", model, species=["giraffe"])
    assert report.before == {"vixen": before.steps[-1]["per_species"]["fox"]}
    assert mmfauna.info(model).exemplars.keys() == {"vixen", "giraffe"}
    assert run("restore", "--step", "2").steps == before.steps


def test_listing_a_folder_loads_no_framework(model):
    code = (
        "import sys; from mmfauna.pose.info import info; info(sys.argv[1]);"
        "assert not {'torch', 'mmengine', 'scipy', 'pandas'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code, model], check=True)


def test_a_config_keeps_the_size_of_the_memory_and_each_species_an_exemplar(
    model, quadrupeds, tiny_config
):
    labels = quadrupeds / "train.json"
    mmfauna.learn(labels, model, species=["fox"], memory=14)
    mmfauna.learn(labels, model, species=["zebra"], config=tiny_config)
    assert sum(mmfauna.info(model).exemplars.values()) == 14
    mmfauna.learn(labels, model, species=["zebra"], memory=2)
    assert mmfauna.info(model).exemplars == {"fox": 1, "zebra": 1, "giraffe": 1}


def test_a_misspelt_species_takes_nothing_from_the_right_one(
    tmp_path, write_beetles, tiny_config, capsys
):
    model = tmp_path / "model"
    mmfauna.learn(write_beetles(tmp_path / "a.json", "mouse", 20), model, config=tiny_config)
    mmfauna.learn(write_beetles(tmp_path / "b.json", "mose", 20), model)
    assert mmfauna.info(model).exemplars == {"mouse": 3, "mose": 3}
    assert mmfauna.info(model).steps[-1]["trained"] == {"mose": 18}
    assert "mose is a new species, but has labels that mouse has" in capsys.readouterr().err


def test_flips_belong_to_a_species(tmp_path, write_beetles, tiny_config, monkeypatch):
    model, config, flipped, view = (
        tmp_path / "model",
        tmp_path / "c.py",
        Counter(),
        CropDataset.view,
    )
    config.write_text(
        f"_base_ = [{str(tiny_config)!r}]\nmodel = dict(test_cfg=dict(flip_test=True))"
    )

    def noting(self, entry):
        record = view(self, entry)
        flipped[entry.crop.species] += bool(record.get("flip"))
        return record

    mmfauna.learn(write_beetles(tmp_path / "a.json", "dor", 8), model, config=config)
    monkeypatch.setattr(CropDataset, "view", noting)
    mmfauna.learn(
        write_beetles(tmp_path / "b.json", "worm", 8, ("p", "q", "r"), seed=1),
        model,
        recipe="photo",
    )
    assert flipped["dor"] > 0 and flipped["worm"] == 0
    assert np.array_equal(pose(model, "worm").keypoints, pose(model).keypoints)
    assert not np.allclose(pose(model, "dor").keypoints, pose(model).keypoints)


def test_a_species_keeps_its_spelling_and_its_numbered_keypoints(
    tmp_path, write_beetles, tiny_config
):
    model = tmp_path / "model"
    for seed, (name, nose) in enumerate([("mouse", "nose"), ("fox", "Nose"), ("fox", "nose")]):
        names = ("keypoint_0", nose, "keypoint_2")
        labels = write_beetles(tmp_path / f"{seed}.json", name, 2, names, seed=seed)
        mmfauna.learn(labels, model, config=tiny_config)
    mouse, fox = ModelFolder(model).network().description.species.values()
    assert (mouse.outputs, fox.outputs) == ((0, 1, 2), (3, 1, 4))
    assert fox.skeleton.keypoints == ("keypoint_0", "Nose", "keypoint_2")


def test_a_network_of_its_own_leaves_the_others_alone(
    model, tmp_path, tiny_config, write_beetles, monkeypatch
):
    class EveryOther(AnimalCrops):
        def __init__(self, stride, **settings):
            super().__init__(**settings)
            self.stride = stride

        def crops(self, labels):
            return super().crops(labels)[:: self.stride]

    def write_extra_files(estimator, folder):
        (folder / "pose.onnx").write_text("graph")

    monkeypatch.setitem(DATASETS.module_dict, "EveryOther", EveryOther)
    monkeypatch.setattr(TopdownPoseEstimator, "write_extra_files", write_extra_files, raising=False)
    (config := tmp_path / "own.py").write_text(
        f"_base_ = [{str(tiny_config)!r}]\nkind = 'footage'\n"
        "train_dataloader = dict(dataset=dict(type='EveryOther', stride=2))"
    )
    folder, labels = ModelFolder(model), write_beetles(tmp_path / "dor.json", "dor", 6)
    photo = folder.network().files
    mmfauna.learn(labels, model, config=config)
    report = mmfauna.learn(labels, model)
    own = folder.network("footage/dor")
    assert folder.network().files == photo and report.changes == {"fox": 0}
    assert (own.description.kind, own.files["pose.onnx"].read_text()) == ("footage", "graph")
    assert [step.trained for step in own.description.steps] == [{"dor": 3}] * 2

    main(["rename-species", "dor", "scarab", "--model", str(model)])
    for name in ("fox", "zebra", "giraffe"):
        main(["remove-species", name, "--model", str(model)])
    (own,) = folder.networks().values()
    assert own.name == "footage/scarab" and "pose.onnx" in own.files
    assert {crop.species for crop in Learned.read(own).memory.crops} == {"scarab"}
