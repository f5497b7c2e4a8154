import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sleap_io
from pycocotools.coco import COCO

from mmfauna.results import Pose, Prediction, Results
from mmfauna_data.errors import UserError
from mmfauna_data.images import write_image
from mmfauna_data.labels import Picture, Skeleton, read_labels
from mmfauna_data.pictures import VideoFrame
from mmfauna_data.video import writing_video

SKELETON = Skeleton.from_names(["nose", "left_ear", "right_ear"], [("nose", "left_ear")])


def pose(seed, identity=None, species="cat"):
    return Pose(
        species=species,
        box=np.array([1, 2, 31, 22], np.float32),
        identity=identity,
        keypoints=np.random.default_rng(seed).uniform(0, 30, (3, 2)).astype(np.float32),
        scores=np.array([0.9, 0.5, 0.1], np.float32),
    )


def of_video(path, frames, skeleton=SKELETON):
    results = Results(skeleton)
    for number, animals in frames:
        picture = VideoFrame(path, f"{path}/{number}", (32, 24), frame=number)
        results.append(Prediction(picture, animals))
    return results


@pytest.fixture
def stills(tmp_path):
    results = Results(SKELETON)
    contents = {"é.png": [pose(0), pose(1, species="dog")], "empty.png": [], "wide.png": [pose(2)]}
    for name, animals in contents.items():
        width = 64 if name == "wide.png" else 32
        write_image(tmp_path / name, np.zeros((24, width, 3), np.uint8))
        results.append(Prediction(Picture(tmp_path / name, name, (width, 24)), animals))
    return results


EXPECTED = [pose(seed).keypoints for seed in range(3)]


def test_coco_opens_in_pycocotools(stills, tmp_path):
    stills.save(tmp_path / "out.json")
    coco = COCO(tmp_path / "out.json")
    assert [image["file_name"] for image in coco.imgs.values()] == [
        "é.png",
        "empty.png",
        "wide.png",
    ]
    found = list(coco.anns.values())
    triples = np.reshape([annotation["keypoints"] for annotation in found], (3, 3, 3))
    np.testing.assert_allclose(triples[..., :2], EXPECTED, atol=1e-3)
    assert triples[0, :, 2].tolist() == [2, 2, 1]
    assert [coco.cats[a["category_id"]]["name"] for a in found] == ["cat", "dog", "cat"]
    assert (found[2]["image_id"], found[2]["bbox"], found[2]["score"]) == (3, [1, 2, 30, 20], 0.5)
    assert "look like predictions" in read_labels(tmp_path / "out.json").notes[0]


@pytest.mark.parametrize("suffix", [".json", ".slp", ".csv"])
def test_each_format_opens_in_sleap_io(stills, tmp_path, suffix):
    stills.save(tmp_path / f"out{suffix}")
    project = sleap_io.load_file(str(tmp_path / f"out{suffix}"))
    order = [project.skeleton.node_names.index(name) for name in SKELETON.keypoints]
    points = [instance.numpy()[order] for frame in project for instance in frame]
    np.testing.assert_allclose(points, EXPECTED, atol=1e-3)


def test_sleap_finds_the_images_and_takes_nothing_for_a_label(stills, tmp_path):
    stills.save(tmp_path / "out.slp")
    project = sleap_io.load_slp(str(tmp_path / "out.slp"))
    assert [frame.image.shape[1] for frame in project] == [32, 32, 64]
    np.testing.assert_allclose(project[0][0].points["score"], [0.9, 0.5, 0.1], atol=1e-6)
    assert not project.user_labeled_frames


def test_identities_become_columns_and_tracks(tmp_path):
    with writing_video(tmp_path / "v.mp4") as add:
        for _ in range(3):
            add(np.zeros((24, 32, 3), np.uint8))
    results = of_video(tmp_path / "v.mp4", [(0, [pose(0, 2), pose(1, 1)]), (2, [pose(2, 2)])])
    results.save(tmp_path / "out.csv")
    table = pd.read_csv(tmp_path / "out.csv", header=[0, 1, 2, 3], index_col=0)["mmfauna"]
    assert table.index.tolist() == [0, 1, 2]
    expected = [EXPECTED[0][0, 0], np.nan, EXPECTED[2][0, 0]]
    np.testing.assert_allclose(table["animal_2", "nose", "x"], expected, atol=1e-3)
    assert table["animal_1", "right_ear", "likelihood"][0] == 0.1

    results.save(tmp_path / "out.slp")
    project = sleap_io.load_slp(str(tmp_path / "out.slp"))
    np.testing.assert_allclose(project.numpy()[:, 1, 0, 0], expected, atol=1e-3)
    assert project.video.shape == (3, 24, 32, 3)


def test_an_empty_first_frame_keeps_its_row(tmp_path):
    of_video(Path("v.mp4"), [(0, []), (1, [pose(0, 1)])]).save(tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv", header=[0, 1, 2], index_col=0).index.tolist() == [0, 1]


def test_names_are_not_formulas(tmp_path):
    results = Results(Skeleton(("=1+1", "a,b", "c")))
    results.append(Prediction(Picture(tmp_path, "@x.png", (32, 24)), [pose(0)]))
    results.save(tmp_path / "out.csv")
    table = pd.read_csv(tmp_path / "out.csv", header=[0, 1, 2], index_col=0)
    assert table.index[0] == "'@x.png"
    assert table.columns.unique("bodyparts").tolist() == ["'=1+1", "a,b", "c"]


@pytest.mark.parametrize("suffix", [".json", ".slp", ".csv"])
def test_memory_does_not_grow_with_the_frames(tmp_path, suffix):
    def peak(count):
        animals = [pose(0, 1), pose(1, 2), pose(2, 3), pose(3, 4)]
        tracemalloc.start()
        results = of_video(Path("v.mp4"), ((number, animals) for number in range(count)))
        results.save(tmp_path / f"out{suffix}")
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(1)
    assert peak(400) < peak(100) + 300_000  # Holding 300 more frames would take a megabyte.


def test_a_failed_save_keeps_the_old_file(stills, tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    (tmp_path / "out.json").write_text("old")
    monkeypatch.setattr("mmfauna.results.coco._annotation", full_disk)
    with pytest.raises(OSError, match=r"out\.json"):
        stills.save(tmp_path / "out.json")
    assert [path.read_text() for path in tmp_path.glob("*.json")] == ["old"]
    with pytest.raises(UserError, match="names no format"):
        stills.save(tmp_path / "out.txt")
