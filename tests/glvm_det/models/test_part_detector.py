import json
import runpy
import sys

import mmfauna_runtime.openmmlab  # noqa: F401

import numpy as np
import pytest
import torch
from mmdet.apis import inference_detector, init_detector
from PIL import Image

from glvm_det.parts.storage import load_detector
from mmfauna_data.errors import UserError
from mmfauna_data.images import read_image
from mmfauna_runtime.running import build_runner, load_config

CONFIG = "configs/detection/evaluate_voc.py"
OBJECTS = {"disc": (100, 52, 140, 92), "square": (20, 20, 60, 60)}


@pytest.fixture
def stored(repo):
    return str(repo / "tests/stored/detector_v1.safetensors")


@pytest.fixture
def shapes(repo):
    return repo / "tests/stored/shapes.png"


@pytest.fixture
def voc(shapes, tmp_path):
    """The shapes as a VOC folder of one image."""
    root = tmp_path / "VOC2007"
    for folder in ("JPEGImages", "Annotations", "ImageSets/Main"):
        (root / folder).mkdir(parents=True)
    Image.open(shapes).save(root / "JPEGImages/1.jpg", quality=100)
    objects = "".join(
        f"<object><name>{name}</name><difficult>0</difficult><bndbox><xmin>{left + 1}</xmin>"
        f"<ymin>{top + 1}</ymin><xmax>{right}</xmax><ymax>{bottom}</ymax></bndbox></object>"
        for name, (left, top, right, bottom) in OBJECTS.items()
    )
    (root / "Annotations/1.xml").write_text(f"<annotation>{objects}</annotation>")
    (root / "ImageSets/Main/val.txt").write_text("1\n")
    return root


def check_inference(repo, stored, shapes, device):
    model = init_detector(repo / CONFIG, stored, device=device)
    assert model.dataset_meta["classes"] == ("square", "disc")
    found = inference_detector(model, str(shapes)).pred_instances
    assert found.labels.tolist() == [1, 0]
    assert found.bboxes.device.type == device
    np.testing.assert_allclose(found.bboxes.cpu(), list(OBJECTS.values()), atol=1e-3)
    np.testing.assert_allclose(found.scores.cpu(), [0.8808, 0.7078], atol=1e-3)
    assert found.detections[1].evidence.parts[-1].negative


def test_inference_detector_takes_a_path(repo, stored, shapes):
    check_inference(repo, stored, shapes, "cpu")


@pytest.mark.cuda
def test_inference_detector_runs_on_cuda(repo, stored, shapes):
    check_inference(repo, stored, shapes, "cuda")


def test_an_array_is_taken_as_bgr(repo, stored, shapes):
    image = read_image(shapes)
    image[..., 0] = image[::-1, :, 1]  # channels that tie, where their order decides
    model = init_detector(repo / CONFIG, stored, device="cpu")
    model.bbox_head.threshold = -1
    found = inference_detector(model, image[..., ::-1].copy()).pred_instances
    expected = [detection.score for detection in load_detector(stored).detect(image, -1)]
    assert found.scores.tolist() == pytest.approx(expected, abs=1e-6)


def test_the_state_dict_carries_the_detector(repo, stored, shapes, tmp_path):
    state = init_detector(repo / CONFIG, stored, device="cpu").state_dict()
    meta = {"dataset_meta": {"classes": ("square", "disc")}}
    torch.save({"state_dict": state, "meta": meta}, tmp_path / "checkpoint.pth")
    check_inference(repo, str(tmp_path / "checkpoint.pth"), shapes, "cpu")


def test_the_test_tool_scores_and_draws(repo, stored, voc, tmp_path, monkeypatch, capsys):
    arguments = [repo / CONFIG, stored, "--work-dir", tmp_path, "--show-dir", tmp_path / "shown"]
    arguments += ["--cfg-options", f"test_dataloader.dataset.data_root={voc}"]
    arguments += ["test_dataloader.dataset.metainfo.classes=disc,square"]
    monkeypatch.setattr(sys, "argv", ["test.py", *map(str, arguments)])
    runpy.run_path(str(repo / "tools/test.py"), run_name="__main__")
    assert json.loads(capsys.readouterr().out)["voc07/mAP"] == pytest.approx(100)
    (shown,) = (tmp_path / "shown").iterdir()
    assert np.ptp(read_image(shown), axis=2).max() > 50  # boxes in colour on a grey image


def config_for(repo, stored, voc, **dataset):
    config = load_config(repo / CONFIG, {"load_from": stored, "work_dir": str(voc.parent)})
    config.test_dataloader.dataset.update(data_root=str(voc), **dataset)
    return config


@pytest.mark.parametrize("kind", ["VOCBoxes", "VOCDataset"])
def test_mmdetection_metrics_and_datasets_serve(repo, stored, voc, kind):
    own = {"data_prefix": {"sub_data_root": ""}} if kind == "VOCDataset" else {}
    config = config_for(repo, stored, voc, type=kind, metainfo={"classes": list(OBJECTS)}, **own)
    config.test_evaluator = [
        {"type": "VOCMetric", "metric": "mAP", "eval_mode": "11points"},
        {"type": "CocoMetric", "metric": "bbox"},
    ]
    metrics = build_runner(config).test()
    assert metrics["pascal_voc/mAP"] == pytest.approx(1)
    assert metrics["coco/bbox_mAP_75"] == pytest.approx(1)


def test_a_dataset_of_other_classes_is_named(repo, stored, voc):
    with pytest.raises(UserError, match=r"finds square, disc.*bird"):
        build_runner(config_for(repo, stored, voc)).test()
