import json
import shutil
from types import SimpleNamespace
from unittest.mock import Mock

import mmfauna_runtime.openmmlab  # noqa: F401

import cv2
import numpy as np
import pytest
import sleap_io
import torch
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from inc_animal_pose.predictor import PosePredictor, Poses
from inc_animal_pose.storage.folder import ModelFolder
from inc_animal_pose.storage.network import Description
from inc_animal_pose.storage.species import Species
from mmfauna.cli import main
from mmfauna.inference.finders.detectors import BoxDetector, load_box_detector
from mmfauna.inference.finders.search import Search, species_of_classes
from mmfauna.inference.predict import predict
from mmfauna.results import Pose
from mmfauna_data.errors import UserError
from mmfauna_data.images import read_image, write_image
from mmfauna_data.labels import Skeleton, read_labels
from mmfauna_data.video_writer import writing_video

COCO_CLASSES = ["person", "cat", "dog", "cow", "mouse", "keyboard"]
HORN = np.array([[0, 0], [0, -9]])


def run(*arguments):
    main([str(argument) for argument in arguments])


def test_boxes_give_one_annotation_each_in_the_files_order(quadrupeds, tiny_model, tmp_path):
    content = json.loads((quadrupeds / "val.json").read_text())
    first = content["annotations"][0]
    content["annotations"].reverse()
    content["annotations"].insert(
        2, first | {"id": 99, "bbox": [5, 6, 70, 80], "keypoints": [0] * 51}
    )
    for record in content["images"]:
        record["id"] += 100
    for record in content["annotations"]:
        record["image_id"] += 100
    (boxes := tmp_path / "boxes.json").write_text(json.dumps(content))
    out, images = tmp_path / "out.json", quadrupeds / "images"
    run("predict", "--model", tiny_model, "--boxes", boxes, "--images", images, "--out", out)

    found = json.loads(out.read_text())["annotations"]
    for key in ("bbox", "image_id", "category_id"):
        assert [a[key] for a in found] == [a[key] for a in content["annotations"]]
    image = read_image(images / content["images"][0]["file_name"])
    (alone,) = PosePredictor(tiny_model).predict([image], [np.array([[5.0, 6, 75, 86]])])
    points = np.reshape(found[2]["keypoints"], (-1, 3))[:, :2]
    np.testing.assert_allclose(points, alone.keypoints[0], atol=0.05)
    evaluation = COCOeval(COCO(boxes), COCO(out), "bbox")
    evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
    assert evaluation.stats[0] == 1


SAMPLES = [
    f"coco/{n}/test_{n}.json" for n in ("animalpose", "ap10k", "horse10", "macaque", "zebra")
]
SAMPLES += ["deeplabcut/Reaching-Mackenzie-2018-08-30", "deeplabcut/openfield-Pranav-2018-10-30"]


@pytest.mark.parametrize("sample", [*SAMPLES, "sleap/minimal_instance.pkg.slp"])
def test_published_samples_go_through_check_learn_and_predict(
    data_root, tiny_config, tmp_path, sample
):
    labels, model = data_root / "formats" / sample, tmp_path / "model"
    run("check", labels, "--sheet", tmp_path / "sheet.jpg")
    run("learn", labels, "--model", model, "--config", tiny_config)
    results = predict([], model, boxes=labels, out=tmp_path / "out.json", render=tmp_path / "drawn")
    results.save(tmp_path / "out.slp")
    ours = [animal.keypoints for prediction in results for animal in prediction.animals]
    assert len(ours) == len(read_labels(labels).animals)
    coco = [np.reshape(a["keypoints"], (-1, 3)) for a in COCO(tmp_path / "out.json").anns.values()]
    np.testing.assert_allclose(np.array(coco)[..., :2], ours, atol=1e-3)
    project = sleap_io.load_slp(str(tmp_path / "out.slp"))
    np.testing.assert_allclose([i.points["xy"] for f in project for i in f], ours, atol=1e-3)
    assert project[0].image.shape[0] == next(iter(results)).picture.height
    assert len(list((tmp_path / "drawn").rglob("*.*g"))) == len(results)


def test_a_model_of_crops_is_not_given_whole_frames_unasked(quadrupeds, tiny_model):
    image = next((quadrupeds / "images").iterdir())
    with pytest.raises(UserError, match=r"knows 'fox'\..*learn-detector"):
        predict(image, tiny_model)
    (prediction,) = predict(image, tiny_model, search=Search(detector="frame"))
    assert prediction.animals[0].box.tolist() == [0, 0, 319, 239]


def test_our_own_detector_gives_the_boxes(repo, tiny_model):
    from mmfauna.detection import open_detector

    detector, image = (
        repo / "tests/stored/detector_v1.safetensors",
        repo / "tests/stored/shapes.png",
    )
    (prediction,) = predict(image, tiny_model, search=Search(detector=detector, animals=1))
    best = open_detector(detector).detect(read_image(image))[0]
    assert [animal.species for animal in prediction.animals] == ["fox"]
    np.testing.assert_allclose(prediction.animals[0].box, best.box, atol=1e-3)


def test_an_mmdetection_model_gives_the_boxes_that_its_own_api_does(repo, tmp_path):
    from mmdet.apis import inference_detector, init_detector

    (config := tmp_path / "detector.py").write_text(
        "_base_ = 'mmdet::centernet/centernet_r18_8xb16-crop512-140e_coco.py'\n"
        "model = dict(bbox_head=dict(num_classes=1))\n"
    )
    model, image = init_detector(config, device="cpu"), repo / "tests/stored/shapes.png"
    meta = {"dataset_meta": {"classes": ("fox",)}}
    torch.save({"state_dict": model.state_dict(), "meta": meta}, tmp_path / "whole.pth")
    detector = load_box_detector(config, tmp_path / "whole.pth", 0, "cpu")
    expected = inference_detector(model, str(image)).pred_instances.bboxes
    np.testing.assert_allclose(detector.detect(read_image(image))[0], expected, atol=1e-3)
    assert detector.classes == ("fox",)

    torch.save({"state_dict": model.neck.state_dict()}, tmp_path / "part.pth")
    with pytest.raises(UserError, match="is not a checkpoint for"):
        load_box_detector(config, tmp_path / "part.pth", 0, "cpu")


def test_a_common_species_is_found_with_no_flag(data_root, tiny_model):
    labels = read_labels(data_root / "formats/coco/animalpose/test_animalpose.json")
    cat = labels.of_species(["cat"]).animals[0]
    (prediction,) = predict(cat.picture.path, tiny_model, search=Search(species=["cat"]))
    (found,) = prediction.animals
    assert np.abs(found.box - cat.box).max() < 0.1 * np.ptp(cat.box)


@pytest.mark.parametrize(
    ("classes", "wanted", "expected"),
    [
        (COCO_CLASSES, ["cat", "mouse"], {1: "cat"}),
        (COCO_CLASSES, ["mouse"], dict.fromkeys((1, 2, 3), "mouse")),
        (COCO_CLASSES, ["cow", "animal"], {1: "animal", 2: "animal", 3: "cow"}),
        (["food", "Mouse"], ["mouse"], {1: "mouse"}),
        (["rodent"], ["mouse"], {0: "mouse"}),
    ],
)
def test_which_classes_stand_for_the_species(classes, wanted, expected):
    assert species_of_classes(BoxDetector("it", classes, None), wanted) == expected


class SpotFinder:
    """A predictor whose "mouse" is a bright spot, and which is as sure as the spot is bright."""

    skeleton = Skeleton(("centre", "horn"))
    device = "cpu"
    searches = 0

    def __init__(self):
        mouse = Species(Skeleton(("Centre",)), (0,), None, "frame")
        self.description = Description({}, self.skeleton, {"mouse": mouse})

    def learn(self, name, framing):
        """Add a species that has both keypoints, in the other order and its own spelling."""
        species = Species(Skeleton(("HORN", "CENTRE")), (1, 0), None, framing)
        self.description.species[name] = species

    def predict(self, images, boxes, species):
        self.searches += sum(box.tolist() == [0, 0, 159, 47] for own in boxes for box in own)
        return [
            Poses(np.tile(self._centre(image), (len(own), 2, 1)) + HORN, self._scores(image, own))
            for image, own in zip(images, boxes, strict=True)
        ]

    def _scores(self, image, boxes):
        inside = [image[max(y, 0) : b, max(x, 0) : r] for x, y, r, b in boxes.astype(int)]
        return np.repeat([(part.max() + 1.0) / 256 for part in inside], 2).reshape(-1, 2)

    def _centre(self, image):
        return np.argwhere(image[..., 0] >= 0.5 * image[..., 0].max()).mean(axis=0)[::-1]


@pytest.fixture
def spots(monkeypatch, tmp_path):
    predictor = SpotFinder()
    monkeypatch.setattr("inc_animal_pose.predictor.PosePredictor", lambda *_: predictor)
    network = SimpleNamespace(name="photo", description=predictor.description, checksum="0")
    monkeypatch.setattr(ModelFolder, "networks", lambda _: {"photo": network})
    monkeypatch.setattr(ModelFolder, "manifest", lambda _: SimpleNamespace(current=0))
    monkeypatch.chdir(tmp_path)
    return predictor


def spot(x, brightness=255):
    return cv2.circle(np.zeros((48, 160, 3), np.uint8), (x, 24), 5, (brightness,) * 3, -1)


def film(path, frames):
    with writing_video(path) as add:
        for frame in frames:
            add(frame)


def test_a_folder_with_faults_loses_nothing_else(spots, tmp_path, capsys):
    write_image(tmp_path / "in/a/same.png", spot(30))
    write_image(tmp_path / "in/b/same.png", spot(30, 0))
    (tmp_path / "in/corrupt.jpg").write_text("x")
    film(tmp_path / "in/cut.mkv", (spot(10 + n % 140) for n in range(300)))
    (cut := tmp_path / "in/cut.mkv").write_bytes(cut.read_bytes()[: cut.stat().st_size // 2])
    run("predict", "in", "--model", "model", "--out", "out.json", "--render", "drawn")

    warnings = capsys.readouterr().err
    assert "corrupt.jpg is not a readable image" in warnings and "cut.mkv is cut short" in warnings
    assert "Frames with no animal (1): in/b/same.png" in warnings
    coco = COCO("out.json")
    frames = len(coco.imgs) - 2
    assert frames > 100 and len(coco.anns) == frames + 1
    assert len(coco.dataset["info"]["problems"]) == 2
    assert coco.anns[1]["keypoints"] == [30, 24, 2] and coco.cats[1]["keypoints"] == ["Centre"]
    assert {a.get("track_id") for a in coco.anns.values()} == {None, 1}
    assert cv2.VideoCapture("drawn/cut.mkv.mp4").get(cv2.CAP_PROP_FRAME_COUNT) == frames
    assert (read_image("drawn/a/same.png") != spot(30)).any()
    assert not read_image("drawn/b/same.png").any()


def test_the_whole_frame_is_searched_only_when_the_animal_is_lost(spots, tmp_path):
    places = [*range(20, 30), *range(120, 130)]
    film(tmp_path / "v.mp4", map(spot, places))
    found = [prediction.animals[0] for prediction in predict("v.mp4", "model")]
    np.testing.assert_allclose([animal.keypoints[0, 0] for animal in found], places, atol=0.5)
    assert {animal.identity for animal in found} == {1} and spots.searches == 2


def test_a_frame_is_empty_however_sure_a_closer_look_would_be(spots, monkeypatch):
    def scores(image, boxes):
        return np.repeat(np.where(boxes[:, 2] - boxes[:, 0] > 100, 0.05, 0.9), 2).reshape(-1, 2)

    monkeypatch.setattr(spots, "_scores", scores)
    write_image("blot.png", spot(30))
    assert predict("blot.png", "model").empty == 1


def test_a_mouse_that_a_detector_calls_a_cat_is_a_mouse(spots, monkeypatch):
    spots.learn("cat", "box")
    found = np.array([[100.0, 0, 150, 40]]), np.array([0.9]), np.array([1])
    detector = SimpleNamespace(name="it", classes=COCO_CLASSES, detect=lambda image: found)
    monkeypatch.setattr("mmfauna.inference.finders.search.load_box_detector", lambda *_: detector)
    write_image("1.png", spot(30))
    write_image("2.png", spot(30, 0))
    assert [[a.species for a in p.animals] for p in predict(".", "model")] == [["mouse"], ["cat"]]


def test_a_named_detector_runs_once_and_each_box_goes_to_its_species_network(spots, monkeypatch):
    class FlyPoses:
        block_length, fast = 250, True

        def __init__(self, network, species, search, finder, device, live):
            self.skeletons, self.finder = {species: Skeleton(("wing",))}, finder

        def estimate(self, frames):
            point = {"keypoints": np.float32([[1, 2]]), "scores": np.float32([1])}
            return ([Pose(**vars(f), **point) for f in self.finder([frame])[0]] for frame in frames)

    description = SimpleNamespace(species={"fly": None})
    fly = SimpleNamespace(name="footage/fly", description=description, checksum="1")
    networks = ModelFolder("model").networks() | {"footage/fly": fly}
    monkeypatch.setattr(ModelFolder, "networks", lambda _: networks)
    monkeypatch.setattr("mmfauna.inference.footage.FootagePoses", FlyPoses)
    boxes = np.array([[20.0, 0, 50, 40], [100, 0, 150, 40]])
    detect = Mock(return_value=(boxes, np.array([0.9, 0.8]), np.array([1, 0])))
    detector = BoxDetector("it", ["fly", "mouse"], detect)
    monkeypatch.setattr("mmfauna.inference.finders.search.load_box_detector", lambda *_: detector)
    write_image("1.png", spot(30))
    (prediction,) = predict("1.png", "model", search=Search(detector="it"))
    points = [(pose.species, pose.keypoints.tolist()) for pose in prediction.animals]
    assert sorted(points) == [("fly", [[1, 2]]), ("mouse", [[30, 24]])] and detect.call_count == 1


def test_a_pose_has_its_species_keypoints_in_their_own_order_and_spelling(spots):
    spots.learn("goat", "frame")
    write_image("1.png", spot(30))
    results = predict("1.png", "model", search=Search(species=["Goat"]))
    ((goat,),) = (prediction.animals for prediction in results)
    points = dict(zip(results.skeletons["goat"].keypoints, goat.keypoints.tolist(), strict=True))
    assert points == {"HORN": [30, 15], "CENTRE": [30, 24]}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in --out out.json --render in", "also an input"),
        ("in --out out.json --render in/v.mp4", "also an input"),
        ("in --out out.json --render one.png", "Name a folder or an .mp4"),
        ("--boxes val.json --out val.json", "also an input"),
        ("in --out model/model.json", "also an input"),
        ("in --out out.xlsx", "names no format"),
        ("val.json --out out.json", "Nothing could be read"),
        ("--out out.json", "no images or videos"),
        ("in --out out.json --detector a.py", "--detector-checkpoint"),
        ("in --out out.json --animals 2", "learn-detector"),
        ("in --out out.json --species mose", "Did you mean 'mouse'"),
        ("in --out out.json --species mose --detector frame", "Did you mean 'mouse'"),
        ("in --out out.json --species vole", "has not learned 'vole'. It knows mouse"),
        ("in --out val.json", "someone's labels"),
    ],
)
def test_mistakes_exit_2_and_change_no_file(
    spots, quadrupeds, tmp_path, capsys, arguments, message
):
    film(tmp_path / "in/v.mp4", [spot(30)])
    shutil.copy(quadrupeds / "val.json", tmp_path)
    (tmp_path / "model").mkdir()
    (tmp_path / "model/model.json").write_text("{}")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    with pytest.raises(SystemExit, match="2"):
        run("predict", "--model", "model", *arguments.split())
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before
