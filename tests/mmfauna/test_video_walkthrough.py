"""Runs what docs/video.md shows, on generated animals and a tiny model."""

import re
import shlex

import cv2
import numpy as np
import pandas as pd
import sleap_io

from inc_animal_pose.predictor import PosePredictor
from mmfauna.cli import main
from mmfauna_data.images import write_image
from mmfauna_data.labels import read_labels
from mmfauna_data.video import writing_video

FRAMES = 24


def set_up_lab(labels, folder):
    """A DeepLabCut project, a recording and a still."""
    video = folder / "openfield/labeled-data/v"
    rows = {}
    for number, animal in enumerate(labels.animals[:12]):
        write_image(video / f"{number}.png", animal.picture.read())
        rows[f"labeled-data/v/{number}.png"] = animal.keypoints.ravel()
    levels = {"scorer": ["Ada"], "bodyparts": labels.skeleton.keypoints, "coords": ["x", "y"]}
    columns = pd.MultiIndex.from_product(levels.values(), names=levels)
    pd.DataFrame(rows, columns).T.to_csv(video / "CollectedData_Ada.csv")
    (folder / "openfield/config.yaml").write_text("scorer: Ada\n")
    with writing_video(folder / "session.mp4") as add:
        for picture in labels.pictures[:FRAMES]:
            add(picture.read())
    write_image(folder / "frame.png", labels.pictures[0].read())


def accept_predictions(path):
    """What a double click does in SLEAP."""
    project = sleap_io.load_slp(path)
    for frame in project:
        frame.instances.append(sleap_io.Instance.from_numpy(frame[0].numpy(), project.skeleton))
    project.save(path)


def distance(first, second):
    """Leaves out the worst fifth: the tiny model's heatmaps are flat, and their peaks may tie."""
    return np.quantile(np.linalg.norm(first - second, axis=-1), 0.8)


def test_the_walkthrough(repo, quadrupeds, tiny_config, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for module in ("posing", "finders.located"):  # The tiny model is sure of nothing.
        monkeypatch.setattr(f"mmfauna.{module}.PRESENT", 0)
    labels = read_labels(quadrupeds / "train.json")
    set_up_lab(labels, tmp_path)
    page = (repo / "docs/video.md").read_text()
    for command in map(shlex.split, re.findall(r"^\$ mmfauna (.*)", page, re.MULTILINE)):
        main(command + ["--config", str(tiny_config)] * (command[0] == "learn"))
        if command[0] == "suggest":
            accept_predictions("to-label.slp")

    table = pd.read_csv("poses.csv", header=[0, 1, 2], index_col=0)
    assert table.shape == (FRAMES, 3 * 17) and table.notna().all(axis=None)
    assert cv2.VideoCapture("poses.mp4").get(cv2.CAP_PROP_FRAME_COUNT) == FRAMES
    assert len(read_labels("to-label.slp").animals) == 20

    shown = {}
    for code in re.findall(r"```python\n(import .*?)```", page, re.DOTALL):
        exec(code, shown)
    predictor = PosePredictor("model")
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
