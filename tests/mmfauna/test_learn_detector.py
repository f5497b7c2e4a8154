import json
import re
import shlex
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

from glvm_det.datasets.coco import read_coco_boxes, write_coco_boxes
from glvm_det.datasets.labelled import LabelledBox, LabelledImage
from glvm_det.evaluation.voc_ap import ScoredBoxes, average_precision, match_detections
from glvm_det.features.hog import HogFeatures
from glvm_det.parts.storage import load_detector
from inc_animal_pose.generated import write_quadrupeds
from mmfauna.cli import main
from mmfauna.detection.box_labels import read_boxes
from mmfauna_data.boxes import box_iou
from mmfauna_data.images import read_image
from mmfauna_data.labels.read import read_labels
from mmfauna_runtime.running import build_runner, load_config

TESTS = Path(__file__).parents[1]
TINY = TESTS / "tiny_deep_detector.py"
COLOURS = {"robin": (220, 60, 40), "jay": (50, 80, 220)}


def draw_birds(folder, count, seed, names=("robin", "jay")):
    """Generated pictures with a coloured ellipse in each half."""
    random, images = np.random.default_rng(seed), []
    folder.mkdir(exist_ok=True)
    for index in range(count):
        picture, birds = Image.fromarray(random.integers(90, 150, (96, 160, 3), np.uint8)), []
        for half, name in enumerate(random.permutation(names).tolist()):
            size = random.uniform(32, 56) * np.array([1, random.uniform(0.8, 1.2)])
            corner = random.uniform(2, np.array([78, 94]) - size) + np.array([80 * half, 0])
            birds.append(LabelledBox(name, (*corner, *(corner + size))))
            ImageDraw.Draw(picture).ellipse(birds[-1].edges, COLOURS[name])
        picture.save(folder / f"{index}.png")
        images.append(LabelledImage.of(folder / f"{index}.png", birds))
    write_coco_boxes(folder / "boxes.json", images)
    return folder / "boxes.json"


def learn(labels, name, model, *more, config=TINY):
    options = ["--config", config] if config else []
    arguments = ["learn-detector", labels, "--class", name, "--model", model, *options, *more]
    main([str(argument) for argument in arguments])


def detections(model, images, name, threshold=None):
    detector = load_detector(model)
    found = [detector.detect(read_image(image.path), threshold) for image in images]
    own = [[one for one in each if one.name == name] for each in found]
    return [ScoredBoxes(np.array([d.box for d in e]), np.array([d.score for d in e])) for e in own]


@pytest.fixture(scope="module", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MMFAUNA_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="module")
def birds(tmp_path_factory):
    return draw_birds(tmp_path_factory.mktemp("birds"), 16, 0)


@pytest.fixture(scope="module")
def unseen(tmp_path_factory):
    return read_coco_boxes(draw_birds(tmp_path_factory.mktemp("unseen"), 10, 1))


@pytest.fixture(scope="module")
def robin(tmp_path_factory, birds):
    path = tmp_path_factory.mktemp("robin") / "new" / "birds.safetensors"
    learn(birds, "robin", path)
    return path


def test_the_default_threshold_finds_the_class_and_nothing_else(robin, unseen):
    found = detections(robin, unseen, "robin")
    assert [len(one.scores) for one in found] == [1] * len(unseen)
    assert all(0.5 < one.scores[0] <= 1 for one in found)


def test_box_filters_tighten_the_windows(robin, unseen):
    detector = load_detector(robin)

    def overlap(image, refine):
        best = detector.detect(read_image(image.path), box_regression=refine)[0]
        return box_iou(best.box, image.boxes_of("robin")).item()

    window, refined = (np.mean([overlap(i, refine) for i in unseen]) for refine in (False, True))
    assert refined > max(window, 0.8)


def test_a_new_class_leaves_the_old_one_as_it_was(robin, birds, unseen, tmp_path, capsys):
    both = shutil.copy(robin, tmp_path)
    learn(birds, "jay", both, config=None)
    assert capsys.readouterr().out.endswith("finds robin, jay.\n")
    before, after = (detections(path, unseen, "robin", 0.001) for path in (robin, both))
    for old, new in zip(before, after, strict=True):
        assert np.array_equal(old.boxes, new.boxes) and np.array_equal(old.scores, new.scores)
    assert average_precision(match_detections(unseen, detections(both, unseen, "jay"), "jay")) > 90


def test_a_killed_run_leaves_no_file_and_the_next_gives_the_same(
    birds, tmp_path, forked, killed_at_random, monkeypatch
):
    def start(folder):
        monkeypatch.setenv("MMFAUNA_CACHE", str(folder))
        return forked(learn, birds, "robin", folder / "birds")

    for folder in killed_at_random(start, tmp_path / "whole"):
        if not (folder / "birds").exists():
            start(folder).join(300)
        assert (folder / "birds").read_bytes() == (tmp_path / "whole/birds").read_bytes()


def test_two_runs_at_once_both_count_whatever_their_temporary_folders(birds, tmp_path, forked):
    def run(name):
        tempfile.tempdir = tempfile.mkdtemp(dir=tmp_path)
        learn(birds, name, tmp_path / "birds")

    for process in [forked(run, name) for name in COLOURS]:
        process.join(300)
    assert set(load_detector(tmp_path / "birds").names) == set(COLOURS)


def test_poses_that_skip_half_the_animals_still_teach_to_find_all(tmp_path):
    labels = draw_birds(tmp_path, 16, 2, names=("robin", "robin"))
    images, document = read_coco_boxes(labels), json.loads(labels.read_text())
    document["categories"][0] |= {"name": "animal", "keypoints": ["centre"]}
    document["annotations"] = [a for i, a in enumerate(document["annotations"]) if i % 4 in (0, 3)]
    for entry in document["annotations"]:
        x, y, width, height = entry["bbox"]
        entry["keypoints"] = [x + width / 2, y + height / 2, 2]
    labels.write_text(json.dumps(document))
    learn(labels, "robin", tmp_path / "model")
    matches = match_detections(images, detections(tmp_path / "model", images, "robin"), "robin")
    assert matches.correct.all() and len(matches.correct) == 32
    assert np.median(matches.scores) > 0.8


def test_a_hog_file_gets_a_hog_class(birds, tmp_path, repo):
    config = tmp_path / "brief.py"
    recipe = dict(groups=1, parts=1, root_rounds=(4,), part_rounds=(), final_rounds=(4,))
    base = str(repo / "configs/detection/gdpm_hog.py")
    config.write_text(f"_base_ = [{base!r}]\ntrain_cfg = dict(recipe={recipe})\n")
    model = shutil.copy(TESTS / "stored/detector_v1.safetensors", tmp_path)
    learn(birds, "jay", model, config=config)
    detector = load_detector(model)
    assert isinstance(detector.features, HogFeatures) and detector.names[-1] == "jay"


def test_one_rank_and_two_train_and_score_both_classes_alike(birds, tmp_path, dist_train):
    config = load_config(TINY, {"work_dir": str(tmp_path), "randomness.seed": 0})
    config.train_dataloader.dataset = dict(type="CocoBoxes", ann_file=str(birds))
    config.val_dataloader.dataset = dict(type="CocoBoxes", ann_file=str(birds), test_mode=True)
    build_runner(config).train()
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert min(metrics["voc07/AP/robin"], metrics["voc07/AP/jay"]) > 90
    config.dump(tmp_path / "config.py")
    dist_train(tmp_path / "config.py", "--work-dir", tmp_path / "ranks")
    assert json.loads((tmp_path / "ranks/metrics.json").read_text()) == pytest.approx(metrics)


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_detector_still_opens(unseen, version):
    found = detections(TESTS / f"stored/deep_detector_v{version}.safetensors", unseen, "robin")
    assert average_precision(match_detections(unseen, found, "robin")) > 90
    if version == 2:
        assert found[0].boxes[0] == pytest.approx([8.25, 23.36, 60.93, 86.22], abs=0.05)


@pytest.mark.parametrize(
    ("name", "more", "message"),
    [
        ("Robin", [], "already finds 'robin'. Add --replace"),
        ("wren", [], "No box is labelled 'wren'. The labels have: jay, robin"),
        (" ", [], "--class is empty"),
        ("jay", ["--device", "abacus"], "no device 'abacus'"),
        ("jay", ["--seed", "-1"], "--seed is -1"),
        ("jay", ["--config", "configs/learn.py"], "does not train a detector"),
        ("jay", ["--config", "configs/detection/gdpm_hog.py"], "other features"),
    ],
)
def test_a_mistake_is_named_and_loses_nothing(robin, birds, name, more, message, capsys):
    before = robin.read_bytes()
    with pytest.raises(SystemExit, match="2"):
        learn(birds, name, robin, *more)
    assert message in capsys.readouterr().err
    assert robin.read_bytes() == before


@pytest.mark.parametrize("model", ["boxes.json", "0.png", "release5"])
def test_only_a_detector_file_is_replaced(birds, model, capsys):
    (birds.parent / "release5").write_bytes(b"MATLAB 5.0 MAT-file")
    before = (birds.parent / model).read_bytes()
    with pytest.raises(SystemExit, match="2"):
        learn(birds, "jay", birds.parent / model)
    assert "is not a whole detector file of MMFauna" in capsys.readouterr().err
    assert (birds.parent / model).read_bytes() == before


def test_the_labels_are_read_once_and_only_the_detector_is_left(birds, tmp_path, monkeypatch):
    open_file, opened = Path.open, []

    def recording(path, *args, **kwargs):
        opened.append(path.name)
        return open_file(path, *args, **kwargs)

    monkeypatch.setattr(Path, "open", recording)
    learn(birds, "robin", tmp_path / "model", "--device", "cpu")
    assert opened.count("boxes.json") == 1
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_a_crowd_in_pose_labels_is_not_background(tmp_path):
    labels = draw_birds(tmp_path, 2, 0, names=("robin", "robin"))
    document = json.loads(labels.read_text())
    document["categories"][0]["keypoints"] = ["centre"]
    for entry in document["annotations"]:
        entry["keypoints"] = [*entry["bbox"][:2], 2]
    document["annotations"][1] |= {"iscrowd": 1, "keypoints": [0, 0, 0]}
    labels.write_text(json.dumps(document))
    first, second = read_boxes(labels, "Robin")
    assert [len(image.crowds_of("Robin")) for image in (first, second)] == [1, 0]
    assert len(first.boxes_of("Robin", difficult=False)) == 1


def test_truncated_and_resized_images_are_left_out(tmp_path, capsys):
    labels = draw_birds(tmp_path, 3, 0)
    Image.new("RGB", (80, 48)).save(tmp_path / "1.png")
    (tmp_path / "2.png").write_bytes((tmp_path / "2.png").read_bytes()[:500])
    assert [image.path.name for image in read_boxes(labels, "robin")] == ["0.png"]
    assert re.search(r"Left out 2 .*1\.png is 80x48", capsys.readouterr().err)


def test_frames_of_a_video_keep_their_pixels(data_root):
    animal = read_labels(data_root / "mice/labels.slp").animals[-1]
    images = read_boxes(data_root / "mice/labels.slp", "mouse")
    (held,) = [image for image in images if image.picture.name == animal.picture.name]
    assert np.array_equal(held.picture.read(), animal.picture.read())
    assert animal.box.tolist() in held.boxes_of("mouse").tolist()


@pytest.mark.parametrize(
    ("labels", "name", "boxes", "complete"),
    [
        ("VOCdevkit/VOC2007/ImageSets/Main/train.txt", "Cow", 136, True),
        ("openfield", "mouse", 116, False),
    ],
)
def test_real_label_files_give_their_boxes(data_root, labels, name, boxes, complete):
    images = read_boxes(data_root / labels, name)
    assert sum(len(image.boxes_of(name, difficult=False)) for image in images) == boxes
    assert {image.complete for image in images} == {complete}


def test_the_manual_goes_from_pose_labels_to_poses(repo, tiny_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_quadrupeds(tmp_path, ["fox"], train=6, val=1)
    Path("train.json").rename("foxes.json")
    (shown,) = read_boxes(tmp_path / "val.json", "fox")
    Path("photos").mkdir()
    shutil.copy(shown.path, "photos")
    shutil.copytree(tiny_model, "fox-poses")
    manual = (repo / "docs/deep-detectors.md").read_text()
    for command in re.search(r"```sh\n(.*?)```", manual, re.DOTALL)[1].splitlines():
        main(shlex.split(command)[1:])
    for output in ("boxes.json", "poses.json"):
        best = max(json.loads(Path(output).read_text())["annotations"], key=lambda a: a["score"])
        x, y, width, height = best["bbox"]
        assert box_iou([x, y, x + width, y + height], shown.boxes).item() > 0.5
