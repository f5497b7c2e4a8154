"""Runs the code that the docs give for an exported photo network."""

import re

import cv2
import numpy as np

import mmfauna
from inc_animal_pose.predictor import PosePredictor
from mmfauna_data.images import write_image


def distance(first, second):
    """Leaves out the worst fifth: the tiny model's heatmaps are flat, and their peaks may tie."""
    return np.quantile(np.linalg.norm(first - second, axis=-1), 0.8)


def test_both_exports_agree_with_the_predictor(repo, quadrupeds, tiny_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    labels = mmfauna.read_labels(quadrupeds / "train.json")
    write_image("frame.png", labels.pictures[0].read())
    mmfauna.export(tiny_model, "exported")
    page, shown = (repo / "docs/adding-a-species.md").read_text(), {}
    for code in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(code, shown)

    predictor = PosePredictor(tiny_model)
    (ours,) = predictor.predict([shown["image"]], [shown["boxes"]])
    assert shown["names"] == list(labels.skeleton.keypoints)
    assert distance(shown["keypoints"], ours.keypoints) < 0.1
    assert distance(shown["samples"][0].pred_instances.keypoints, ours.keypoints) < 0.5

    # Another size of image, and several boxes that are shrunk or run over its edge.
    image = cv2.resize(shown["image"], (700, 500))
    boxes = np.array([[30.5, 20, 650, 470], [-40, 100, 200, 530], [300, 200, 330, 260]], np.float32)
    keypoints, scores = shown["session"].run(None, {"image": image, "boxes": boxes})
    (ours,) = predictor.predict([image], [boxes])
    assert distance(keypoints, ours.keypoints) < 0.1
    assert np.median(np.abs(scores - ours.scores)) < 0.001
