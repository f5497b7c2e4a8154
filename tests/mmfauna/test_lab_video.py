"""The footage recipe from labels to results, on generated beetles whose true poses are known."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import sleap_io

import mmfauna
from inc_animal_pose.footage.found import Wanted
from inc_animal_pose.generated_footage import HEIGHT, SKELETON, WIDTH, write_arena
from inc_animal_pose.storage.folder import ModelFolder
from inc_animal_pose.storage.weights import load_estimator
from mmfauna.cli import main
from mmfauna.pose.choose_recipe import choose_recipe
from mmfauna_data.frames import FrameSource
from mmfauna_data.images import to_grey, write_image
from mmfauna_data.labels import read_labels
from mmfauna_data.labels.formats.coco_writer import write_labels
from mmfauna_runtime.running import build_runner

FRAMES = 40


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("arena")


@pytest.fixture(scope="module")
def labels(folder):
    return write_arena(folder / "labelled.mp4", 190).write_labels(
        folder / "labels.json", range(0, 190, 10)
    )


@pytest.fixture(scope="module")
def session(folder):
    """Another recording, on another floor."""
    return write_arena(folder / "session.mp4", FRAMES, seed=1)


@pytest.fixture(scope="module")
def images(session):
    return [frame.pixels for frame in FrameSource.find(session.video).frames()]


@pytest.fixture(scope="module")
def model(folder, labels, repo):
    mmfauna.learn(labels, folder / "model", config=repo / "tests/tiny_footage.py")
    return folder / "model"


def poses_in(image, model, **search):
    return mmfauna.LiveTracker(model, mmfauna.Search(**search)).track(image)


def error(points, truth):
    """The mean distance from each true animal to the nearest of (N, K, 2) poses."""
    gaps = np.linalg.norm(np.array(points)[:, None] - truth, axis=-1).mean(axis=-1)
    return gaps.min(axis=0).mean()


def test_each_named_animal_is_followed_and_the_command_loads_no_torch(model, session, tmp_path):
    program = "import sys, mmfauna.cli; mmfauna.cli.main(); assert 'torch' not in sys.modules"
    arguments = ["predict", session.video, "--model", model, "--out", tmp_path / "poses.slp"]
    subprocess.run([sys.executable, "-c", program, *arguments], check=True)
    saved = sleap_io.load_slp(tmp_path / "poses.slp")
    names = [track.name for track in saved.tracks]
    assert sorted(names) == sorted(session.names)
    points = saved.numpy()[:, [names.index(name) for name in session.names]]
    errors = np.linalg.norm(points - session.keypoints, axis=-1)
    assert np.nanmean(errors) < 2.5 and np.isnan(errors).mean() < 0.1


def test_a_turned_or_resized_frame_is_posed_as_well(model, session, images):
    image, truth = images[7], session.keypoints[7]
    turned = np.stack([truth[..., 1], WIDTH - 1 - truth[..., 0]], axis=-1)
    assert error([p.keypoints for p in poses_in(np.rot90(image), model)], turned) < 2.5
    doubled = poses_in(cv2.resize(image, (2 * WIDTH, 2 * HEIGHT)), model)
    assert len(doubled) == 2 and error([p.keypoints / 2 for p in doubled], truth) < 2.5


@pytest.mark.parametrize(("gain", "offset"), [(0.55, 0), (0.6, 60)])
def test_animals_are_found_in_dimmer_or_flatter_light(model, session, images, gain, offset):
    for image, truth in zip(images[::10], session.keypoints[::10], strict=True):
        poses = poses_in(cv2.convertScaleAbs(image, None, gain, offset), model)
        assert len(poses) == 2 and error([pose.keypoints for pose in poses], truth) < 4


def test_a_frames_poses_do_not_depend_on_the_frames_before(model, session, images):
    recorded = list(mmfauna.predict(session.video, model))[30].animals
    live = mmfauna.LiveTracker(model)
    followed = [live.track(to_grey(image)) for image in images[:31]]
    grey = next(FrameSource.find(session.video).frames(30)).grey
    alone = [pose.keypoints for pose in poses_in(images[30], model)]
    by_itself = [pose.keypoints for pose in poses_in(grey, model)]
    assert error(by_itself, [pose.keypoints for pose in recorded]) < 1e-3  # Batches round apart.
    assert error(alone, np.array([pose.keypoints for pose in followed[30]])) == 0
    assert {pose.identity for poses in followed for pose in poses} == {1, 2}
    with pytest.raises(mmfauna.UserError, match="uint8"):
        live.track(images[0].astype(float))
    assert len(live.track(images[31])) == 2


def test_an_empty_arena_has_no_animals_and_a_fuller_one_has_all(model, images, tmp_path):
    assert poses_in(np.percentile(images, 90, axis=0).astype(np.uint8), model) == []
    fuller = write_arena(tmp_path / "three.mp4", 12, animals=3, seed=2)
    assert mmfauna.predict(fuller.video, model).identities == 3
    assert mmfauna.predict(fuller.video, model, search=mmfauna.Search(animals=1)).most_animals == 1


def test_a_covered_point_scores_less_than_when_it_shows(model, session, images):
    drops = []
    for image, truth in zip(images[::4], session.keypoints[::4, 0], strict=True):
        covered = cv2.circle(image.copy(), truth[3].round().astype(int), 6, (120,) * 3, -1)
        nearest = [
            min(poses_in(shown, model), key=lambda pose: error([pose.keypoints], truth[None]))
            for shown in (image, covered)
        ]
        drops.append(nearest[0].scores - nearest[1].scores)
    assert np.mean(drops, axis=0).argmax() == 3 and np.mean(drops, axis=0)[3] > 0.02


def test_boxes_get_their_own_animals_and_torch_agrees_with_onnx(model, session, images, tmp_path):
    given = session.write_labels(tmp_path / "boxes.json", [3, 20])
    poses = [pose for frame in mmfauna.predict([], model, boxes=given) for pose in frame.animals]
    truth = session.keypoints[[3, 20]].reshape(4, -1, 2)
    assert np.linalg.norm([pose.keypoints for pose in poses] - truth, axis=-1).mean() < 2.5
    (network,) = ModelFolder(model).networks().values()
    found, _ = load_estimator(network).predictor().find_at_any_zoom(to_grey(images[3]), Wanted(2))
    in_torch = [np.column_stack([pose.points.real, pose.points.imag]) for pose in found]
    assert error(in_torch, np.array([pose.keypoints for pose in poses[:2]])) < 0.02


def test_another_session_needs_no_earlier_file_and_keeps_the_first(model, session, tmp_path):
    lab = shutil.copytree(model, tmp_path / "lab")
    night = write_arena(tmp_path / "night.mp4", 120, floor=70, shell=10, seed=3)
    tests = [
        session.write_labels(tmp_path / "day.json", range(0, FRAMES, 4)),
        night.write_labels(tmp_path / "later.json", range(100, 120, 2)),
    ]
    before = mmfauna.evaluate(tests[1], lab)
    mmfauna.learn(night.write_labels(tmp_path / "night.json", range(0, 100, 8)), lab)
    day, later = (mmfauna.evaluate(test, lab) for test in tests)
    assert day.found["beetle"] >= 17 and day.median_error_px < 1.5
    assert later.pck > before.pck + 50


def test_a_photo_species_leaves_the_footage_one_as_it_was(model, quadrupeds, tiny_config, tmp_path):
    lab = shutil.copytree(model, tmp_path / "lab")
    mmfauna.learn(quadrupeds / "train.json", lab, species=["fox"], config=tiny_config)
    before, after = (ModelFolder(m).networks()["footage/beetle"].checksum for m in (model, lab))
    assert before == after and set(mmfauna.info(lab).species) == {"beetle", "fox"}


def test_a_config_trains_further_keypoints_and_scores_them(labels, pose_config, repo, tmp_path):
    options = {"train_cfg.base.min_iters": 0, "train_cfg.incremental.min_iters": 0}
    full = read_labels(labels)
    write_labels(full.on(SKELETON.subset(["head", "tail"])), tmp_path / "two.json")
    config = pose_config(tmp_path, repo / "tests/tiny_footage.py", tmp_path / "two.json", **options)
    build_runner(config).train()
    (step,) = json.loads((tmp_path / "metrics.json").read_text())["steps"]
    assert step["scored"] == {"beetle": 8} and 0 <= step["pck"] <= 100
    mmfauna.learn(labels, tmp_path / "model")
    assert mmfauna.LiveTracker(tmp_path / "model").skeletons["beetle"].keypoints == (
        *("head", "tail", "thorax", "left_antenna", "right_antenna"),
    )


def test_a_still_camera_gets_the_footage_recipe_and_photographs_do_not(labels, quadrupeds):
    beetles = read_labels(labels)
    assert choose_recipe(beetles)[0] == "footage"
    assert choose_recipe(read_labels(quadrupeds / "train.json", species=["fox"]))[0] == "photo"
    near_and_far = (
        replace(animal, keypoints=animal.keypoints * 2 ** (number % 3))
        for number, animal in enumerate(beetles.animals)
    )
    kind, reason = choose_recipe(beetles.keeping(near_and_far))
    assert kind == "photo" and "distances" in reason


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *((name, "footage") for name in ("flies/train.slp", "mice/labels.slp", "bees/val.json")),
        ("mirror-mouse/CollectedData_test.csv", "footage"),
        ("birds/val.json", "photo"),
        ("animalpose/val.json", "photo"),
    ],
)
def test_the_recipe_for_real_labels(data_root, name, kind):
    real = read_labels(data_root / name)
    assert choose_recipe(real.of_species(real.species[:1]))[0] == kind


def accept_predictions(path):
    """What a double click on each does in SLEAP."""
    project = sleap_io.load_slp(path)
    for frame in project:
        frame.instances += [
            sleap_io.Instance.from_numpy(guess.numpy(), project.skeleton, guess.track)
            for guess in frame.instances
        ]
    project.save(path)


def test_the_walkthrough(repo, labels, model, session, images, tmp_path, monkeypatch):
    """Runs what docs/video.md shows. Its first `learn` is the one that made `model`."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(model, "lab")
    shutil.copy(session.video, "session.mp4")
    write_image("frame.png", images[5])
    page = (repo / "docs/video.md").read_text().replace("labels.slp", str(labels))
    page = re.sub(r"\bfly\b", "beetle", page)
    for command in map(shlex.split, re.findall(r"^\$ mmfauna (.*)", page, re.MULTILINE)):
        if command[:2] != ["learn", str(labels)]:
            main(command)
        if command[0] == "suggest":
            accept_predictions("to-label.slp")
    assert pd.read_csv("poses.csv", header=[0, 1, 2, 3], index_col=0).shape == (FRAMES, 2 * 5 * 3)
    assert cv2.VideoCapture("poses.mp4").get(cv2.CAP_PROP_FRAME_COUNT) == FRAMES
    assert len(ModelFolder("lab").networks()["footage/beetle"].description.steps) == 2

    shown = {}
    for code in re.findall(r"```python\n(import .*?)```", page, re.DOTALL):
        exec(code, shown)
    assert shown["names"] == list(SKELETON.keypoints) and len(shown["poses"]) == 2
    assert isinstance(shown["session"], onnxruntime.InferenceSession)
    gaps = []
    for image in images[::3]:
        keypoints, _, animals = shown["session"].run(None, {"image": image})
        ours = np.array([pose.keypoints for pose in poses_in(image, "lab")])
        assert (animals >= 0.3).sum() == len(ours)
        gaps.append(error(keypoints[animals >= 0.3], ours))
    assert np.median(gaps) < 0.05
