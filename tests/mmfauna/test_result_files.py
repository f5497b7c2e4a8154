import json
import tracemalloc
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import sleap_io
from pycocotools.coco import COCO

from mmfauna.results import Pose, Prediction, Results
from mmfauna.results.packing import pack_poses, unpack_poses
from mmfauna.results.pandas_hdf import write_frame
from mmfauna_data.errors import UserError
from mmfauna_data.images import write_image
from mmfauna_data.labels import Picture, Skeleton, read_labels
from mmfauna_data.pictures import VideoFrame
from mmfauna_data.video_writer import writing_video

SKELETON = Skeleton.from_names(["nose", "left_ear", "right_ear"], [("nose", "left_ear")])
SKELETONS = {"cat": SKELETON, "dog": SKELETON, "fly": Skeleton(("Kopf", "Flügel"))}


def pose(seed, identity=None, species="cat"):
    return Pose(
        species=species,
        box=np.array([1, 2, 31, 22], np.float32),
        identity=identity,
        keypoints=np.random.default_rng(seed).uniform(0, 30, (3, 2)).astype(np.float32),
        scores=np.array([0.9, 0.5, 0.1], np.float32),
    )


def of_video(path, frames, skeletons=SKELETONS):
    results = Results(skeletons, model={"name": "lab", "step": 3})
    for number, animals in frames:
        picture = VideoFrame(path, f"{path}/{number}", (32, 24), frame=number, time=number / 10)
        results.append(Prediction(picture, animals))
    return results


@pytest.fixture
def stills(tmp_path):
    results = Results(SKELETONS)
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
    assert triples[0, :, 2].tolist() == [2, 2, 0]
    assert [coco.cats[a["category_id"]]["name"] for a in found] == ["cat", "dog", "cat"]
    assert (found[2]["image_id"], found[2]["bbox"], found[2]["score"]) == (3, [1, 2, 30, 20], 0.5)
    assert "look like predictions" in read_labels(tmp_path / "out.json").notes[0]


@pytest.mark.parametrize("suffix", [".json", ".slp", ".csv"])
def test_each_format_opens_in_sleap_io(stills, tmp_path, suffix):
    stills.save(tmp_path / f"out{suffix}")
    project = sleap_io.load_file(str(tmp_path / f"out{suffix}"))
    points = [
        [instance[name]["xy"] for name in SKELETON.keypoints]
        for frame in project
        for instance in frame
    ]
    expected = np.array(EXPECTED)
    if suffix == ".json":  # A doubtful point is marked as not labelled.
        expected[:, 2] = np.nan
    np.testing.assert_allclose(points, expected, atol=1e-3)


def test_sleap_finds_the_images_and_takes_nothing_for_a_label(stills, tmp_path):
    stills.save(tmp_path / "out.slp")
    project = sleap_io.load_slp(str(tmp_path / "out.slp"))
    assert [frame.image.shape[1] for frame in project] == [32, 32, 64]
    np.testing.assert_allclose(project[0][0].points["score"], [0.9, 0.5, 0.1], atol=1e-6)
    assert project[0][0].points["visible"].tolist() == [True, True, False]
    assert not project.user_labeled_frames
    skeleton = project[0][1].skeleton
    assert (skeleton.name, skeleton.edge_names) == ("dog", [("nose", "left_ear")])
    assert [set(pair) for pair in skeleton.symmetry_names] == [{"left_ear", "right_ear"}]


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
    results = Results({"cat": Skeleton(("=1+1", "a,b", "c"))})
    results.append(Prediction(Picture(tmp_path, "@x.png", (32, 24)), [pose(0)]))
    results.save(tmp_path / "out.csv")
    table = pd.read_csv(tmp_path / "out.csv", header=[0, 1, 2], index_col=0)
    assert table.index[0] == "'@x.png"
    assert table.columns.unique("bodyparts").tolist() == ["'=1+1", "a,b", "c"]


@pytest.mark.parametrize("suffix", [".json", ".slp", ".csv", ".h5"])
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
    assert peak(600) < peak(300) + 300_000  # Holding 300 more frames would take a megabyte.


def test_a_failed_save_keeps_the_old_file(stills, tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    stills.save(tmp_path / "out.json")
    old = (tmp_path / "out.json").read_text()
    monkeypatch.setattr("mmfauna.results.coco._annotation", full_disk)
    with pytest.raises(OSError, match=r"out\.json"):
        stills.save(tmp_path / "out.json")
    assert [path.read_text() for path in tmp_path.glob("*out*")] == [old]
    with pytest.raises(UserError, match="names no format"):
        stills.save(tmp_path / "out.txt")


def fly(identity, individual=None):
    points, scores = np.float32([[5, 6], [np.nan, np.nan]]), np.float32([0.8, 0])
    own = {"keypoints": points, "scores": scores, "individual": individual}
    return replace(pose(0, identity, "fly"), **own, identity_score=0.25)


@pytest.fixture
def mixed():
    return of_video(Path("v.mp4"), [(0, [fly(1, "female"), pose(0, 2)]), (2, [fly(1, "female")])])


def test_coco_has_each_species_keypoints_and_the_names_times_and_model(mixed, tmp_path):
    mixed.save(tmp_path / "out.json")
    coco = json.loads((tmp_path / "out.json").read_text(), parse_constant=pytest.fail)
    keypoints = {category["name"]: category["keypoints"] for category in coco["categories"]}
    assert keypoints == {"cat": list(SKELETON.keypoints), "fly": ["Kopf", "Flügel"]}
    first = coco["annotations"][0]
    assert (first["keypoints"], first["individual"]) == ([5, 6, 2, 0, 0, 0], "female")
    assert [image["time"] for image in coco["images"]] == [0, 0.2]
    assert coco["info"]["model"]["step"] == 3 and coco["info"]["version"]


def test_sleap_has_each_species_keypoints_and_the_names_times_and_model(mixed, tmp_path):
    mixed.save(tmp_path / "out.slp")
    project = sleap_io.load_slp(str(tmp_path / "out.slp"), open_videos=False)
    first, second = project[0]
    assert (first.track.name, second.track.name, first.tracking_score) == ("female", "cat_2", 0.25)
    assert first.skeleton.node_names == ["Kopf", "Flügel"] and len(second) == 3
    np.testing.assert_array_equal(first.numpy(), [[5, 6], [np.nan, np.nan]])
    assert [frame.frame_idx for frame in project] == [0, 2]
    assert project.provenance["model"]["step"] == 3
    with h5py.File(tmp_path / "out.slp") as file:
        assert file["frame_times"][:].tolist() == [0, 0.2]


def test_the_h5_table_is_the_csv_table_with_times_and_the_model(mixed, stills, tmp_path):
    pytest.importorskip("tables")
    for results in (stills, mixed):
        results.save(tmp_path / "out.csv"), results.save(tmp_path / "out.h5")
        table = pd.read_csv(tmp_path / "out.csv", header=[0, 1, 2, 3], index_col=0)
        pd.testing.assert_frame_equal(pd.read_hdf(tmp_path / "out.h5"), table, atol=1e-3)
    assert table["mmfauna", "female"].columns.unique("bodyparts").tolist() == ["Kopf", "Flügel"]
    with h5py.File(tmp_path / "out.h5") as file:
        np.testing.assert_array_equal(file["frame_times"], [0, np.nan, 0.2])
        assert json.loads(file["provenance_json"][()])["model"]["step"] == 3


def test_pandas_reads_rows_that_are_paths(tmp_path):
    pytest.importorskip("tables")
    rows, levels = [("data", "é.png"), ("data", "a.png")], {"a": ["k", "k"], "b": ["y", "x"]}
    write_frame(tmp_path / "t.h5", levels, rows, [np.array([[1, 2]]), np.array([[3, 4]])])
    table = pd.read_hdf(tmp_path / "t.h5", "df_with_missing")
    assert table.index.tolist() == rows and table["k", "x"].tolist() == [2, 4]


@pytest.mark.parametrize("seed", range(3))
def test_a_table_of_animals_that_come_and_go_has_every_pose_in_few_columns(tmp_path, seed):
    rng, present, frames, newest = np.random.default_rng(seed), [], [], 0
    for number in range(200):
        present = [identity for identity in present if rng.random() < 0.7]
        if len(present) < 3:
            present.append(newest := newest + 1)
        points = [np.full((3, 2), identity, np.float32) for identity in present]
        frames.append((number, [replace(pose(0, int(p[0, 0])), keypoints=p) for p in points]))
    of_video(Path("v.mp4"), frames).save(tmp_path / "out.csv")
    table = pd.read_csv(tmp_path / "out.csv", header=[0, 1, 2, 3], index_col=0)
    identities = table.xs(("nose", "x"), axis=1, level=("bodyparts", "coords"))
    assert newest > 100 and identities.shape == (200, 3)
    for row, (_, poses) in zip(identities.to_numpy(), frames, strict=True):
        assert set(row[np.isfinite(row)]) == {pose.identity for pose in poses}
    assert identities.nunique().sum() == newest  # No track changes its columns.


def corrected_in_sleap(path):
    project = sleap_io.load_slp(str(path))
    guess = project[0][0]
    project[0].instances.append(sleap_io.Instance.from_numpy(guess.numpy(), guess.skeleton))
    project.save(str(path), verbose=False)


def corrected_in_an_editor(path):
    path.write_bytes(path.read_bytes().replace(b"0.9", b"1.0", 1))


@pytest.mark.parametrize(
    ("name", "correct"),
    [
        ("a.slp", corrected_in_sleap),
        ("a.csv", corrected_in_an_editor),
        ("a.json", corrected_in_an_editor),
    ],
)
def test_a_result_is_replaced_only_until_someone_corrects_it(stills, tmp_path, name, correct):
    stills.save(tmp_path / name), stills.save(tmp_path / name)
    correct(tmp_path / name)
    corrected = (tmp_path / name).read_bytes()
    with pytest.raises(UserError, match="someone's labels"):
        stills.save(tmp_path / name)
    assert (tmp_path / name).read_bytes() == corrected


def test_packed_poses_come_back_exactly():
    looks = {"appearance": np.float32([0.6, 0.8]), "likeness": {"é\n": np.float32(-0.1)}}
    frames = [[replace(pose(1), **looks, box_score=None), fly(2, "male")], [], [pose(2, 7)]]
    back = unpack_poses(pack_poses(frames))
    np.testing.assert_equal(
        [list(map(vars, own)) for own in back], [list(map(vars, own)) for own in frames]
    )
