from pathlib import Path

import mmfauna_runtime.openmmlab  # noqa: F401

import numpy as np
import pytest
import torch
from mmdet.evaluation import eval_map

from glvm_det.datasets.labelled import LabelledBox, LabelledImage
from glvm_det.evaluation.bootstrap import ap_interval, gain_interval
from glvm_det.evaluation.false_positives import false_positive_kinds, false_positive_shares
from glvm_det.evaluation.metric import DetectionReport
from glvm_det.evaluation.voc_ap import (
    ScoredBoxes,
    area_under_curve,
    average_precision,
    match_detections,
)
from mmfauna_data.images import read_image


def scene(seed, count=40, noise=6):
    """Random cows, some difficult, and detections scattered about them and the background."""
    rng = np.random.default_rng(seed)
    images, detections = [], []
    for _ in range(count):
        corners = rng.uniform(0, 100, (rng.integers(4), 2))
        boxes = np.hstack([corners, corners + rng.uniform(35, 45, corners.shape)])  # no ties
        objects = [LabelledBox("cow", tuple(box), rng.random() < 0.2) for box in boxes]
        images.append(LabelledImage.of(Path("x"), objects))
        near = np.repeat(boxes, 2, axis=0) + noise * rng.uniform(-2, 2, (2 * len(boxes), 4))
        found = np.vstack([near, [[200, 200, 240, 240]]])
        detections.append(ScoredBoxes(found, rng.random(len(found))))
    return images, detections


@pytest.mark.parametrize("seed", range(4))
def test_ap_equals_mmdetections(seed):
    images, detections = scene(seed)
    truths = [
        {
            "bboxes": image.boxes[~image.difficult],
            "labels": np.zeros((~image.difficult).sum()),
            "bboxes_ignore": image.boxes[image.difficult],
            "labels_ignore": np.zeros(image.difficult.sum()),
        }
        for image in images
    ]
    found = [[np.column_stack(one)] for one in detections]
    expected, _ = eval_map(found, truths, eval_mode="11points", logger="silent", nproc=1)
    ours = average_precision(match_detections(images, detections, "cow"))
    assert ours == pytest.approx(100 * expected, abs=1e-3)
    area, _ = eval_map(found, truths, eval_mode="area", logger="silent", nproc=1)
    ours = area_under_curve(match_detections(images, detections, "cow"))
    assert ours == pytest.approx(100 * area, abs=1e-3)


def test_repeats_equal_copied_images():
    images, detections = scene(0)
    chosen = np.random.default_rng(0).integers(len(images), size=len(images))
    copied = match_detections([images[i] for i in chosen], [detections[i] for i in chosen], "cow")
    repeats = np.bincount(chosen, minlength=len(images))
    weighted = average_precision(match_detections(images, detections, "cow"), repeats)
    assert weighted == pytest.approx(average_precision(copied))


def test_intervals_narrow_with_more_images_and_gains_are_paired():
    few, many = (match_detections(*scene(0, count), "cow") for count in (30, 480))
    wide, narrow = ap_interval([few], samples=300), ap_interval([many], samples=300)
    assert narrow.low < narrow.value < narrow.high
    assert narrow.high - narrow.low < (wide.high - wide.low) / 2
    assert gain_interval([few], [few], samples=50) == (0, 0, 0)
    sharper = match_detections(*scene(0, 480, noise=2), "cow")
    assert gain_interval([sharper], [many], samples=100).low > 0


def farm():
    names = ("cow", "horse", "car")
    objects = [LabelledBox(name, (20 * i, 0, 20 * i + 10, 10)) for i, name in enumerate(names)]
    boxes = np.array([[x, 0, x + 10, 10] for x in (0, 1, 7, 20, 40, 60)], float)
    return LabelledImage.of(Path("x"), objects), ScoredBoxes(boxes, -np.arange(6.0))


def test_false_positives_are_sorted_into_kinds():
    image, found = farm()
    matches = match_detections([image], [found], "cow")
    kinds = false_positive_kinds([image], matches, top=9)
    assert kinds == ["localisation", "localisation", "similar", "other", "background"]
    assert false_positive_shares([image], [matches], top=4)["similar"] == 25


def test_the_metric_reports_each_class_and_draws_curves(tmp_path):
    image, found = farm()
    metric = DetectionReport(curves=str(tmp_path / "pr.png"))
    metric.dataset_meta = {"classes": ("cow", "horse", "sheep")}
    predicted = {
        "bboxes": torch.tensor(found.boxes),
        "scores": torch.tensor(found.scores),
        "labels": torch.tensor([0, 0, 1, 1, 2, 2]),
    }
    metric.process(None, [{"labelled": image, "pred_instances": predicted}])
    scores = metric.evaluate(1)
    assert [scores[f"voc07/{key}"] for key in ("AP/cow", "AP/horse", "mAP")] == [100, 50, 75]
    assert read_image(tmp_path / "pr.png").std() > 0
