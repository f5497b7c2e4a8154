"""Doubts, renders, the report and `suggest`, on generated video of bright spots."""

import base64
import importlib
import importlib.util
import shutil
import sys
from dataclasses import replace
from fractions import Fraction
from html.parser import HTMLParser
from pathlib import Path
from unittest.mock import MagicMock

import av
import cv2
import numpy as np
import pandas as pd
import pytest
import sleap_io
import yaml

from mmfauna.cli import main
from mmfauna.inference.doubts import Reason, Timeline
from mmfauna.inference.picking import pick
from mmfauna.inference.renderer import Renderer
from mmfauna.inference.report import write_report
from mmfauna.inference.suggest import narrow, suggest
from mmfauna.results import Pose, Prediction, Results
from mmfauna_data.drawing import distinct_colours, identity_colour
from mmfauna_data.errors import UserError
from mmfauna_data.frames import FrameSource
from mmfauna_data.images import decode_image, read_image, write_image
from mmfauna_data.labels import Skeleton, read_labels
from mmfauna_data.pictures import VideoFrame
from mmfauna_data.video_writer import writing_video

SKELETON = Skeleton(("nose", "tail"), (("nose", "tail"),))


@pytest.fixture(autouse=True)
def in_empty_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def spots(*xs, grey=255):
    frame = np.zeros((160, 320, 3), np.uint8)
    for x in xs:
        cv2.circle(frame, (x, 60), 6, (grey,) * 3, -1)
    return frame


def film(path, frames, times=None, aspect=1):
    with writing_video(Path(path), pixel_aspect=Fraction(aspect)) as add:
        for number, frame in enumerate(frames):
            add(frame, times[number] if times else None)
    return Path(path)


def pose(x, score=0.9, **fields):
    keypoints, box = np.float32([(x, 40), (x, 100)]), np.float32([x - 30, 34, x + 30, 106])
    scores = np.broadcast_to(np.float32(score), 2)
    return Pose(species="mouse", box=box, keypoints=keypoints, scores=scores, **fields)


def results_of(frames, path="clip.mp4", skeleton=SKELETON, first=0):
    results = Results({"mouse": skeleton})
    for number, poses in enumerate(frames, first):
        picture = VideoFrame(Path(path), f"{path}/{number:06d}", (320, 160), frame=number)
        results.append(Prediction(picture, poses))
    return results


def eventful():
    """Two mice, with one event of each kind."""
    frames = [[pose(80, identity=1), pose(200, identity=2)] for _ in range(120)]
    frames[10][1] = pose(200, 0.2, identity=2)
    frames[40][0] = replace(frames[40][0], keypoints=np.float32([(80, 100), (80, 40)]))
    del frames[70][0], frames[71][0]
    frames[100][1] = pose(200, identity=2, identity_score=0.6)
    return frames


def test_each_kind_of_doubt_is_found_and_nothing_else():
    stretches = Timeline(Path("clip.mp4"), results_of(eventful()), 0.3).stretches(*Reason)
    assert [(s.first, s.last, s.reason, s.identity) for s in sorted(stretches)] == [
        (10, 10, Reason.LOW_SCORE, 2),
        (40, 41, Reason.JUMP, 1),
        (70, 71, Reason.MISSING, 1),
        (100, 100, Reason.SWAP, 2),
    ]


def test_a_long_loss_is_doubted_where_the_count_is_steady():
    frames = [[pose(80, identity=1)] * (not 100 <= t < 200) for t in range(400)]
    (stretch,) = Timeline(Path("clip.mp4"), results_of(frames), 0.3).stretches(*Reason)
    assert stretch[:2] == (100, 199)


def test_a_render_has_the_frames_times_and_aspect_of_its_range():
    times = [0, 0.04, 0.08, 0.2, 0.24, 0.52]
    video = film("clip.mp4", [spots(30 * n + 30) for n in range(6)], times, aspect=2)
    Renderer(Path("drawn.mp4"), FrameSource([video]), []).render(results_of([[]] * 4, first=2))
    with av.open("drawn.mp4") as container:
        assert container.streams.video[0].sample_aspect_ratio == 2
        frames = list(container.decode(video=0))
    assert [frame.time + times[2] for frame in frames] == pytest.approx(times[2:])
    for number, frame in enumerate(frames, 2):
        assert frame.to_ndarray(format="gray")[60, 30 * number + 30] > 200


def test_keypoints_and_identities_have_colours_which_the_legend_shows():
    write_image("blank.png", spots())
    footage, results = FrameSource.find("blank.png"), Results({"mouse": SKELETON})
    poses = [pose(80, identity=1), pose(200, identity=2), pose(260, (0.9, 0.1), identity=3)]
    results.append(Prediction(footage.sources[0], poses))
    Renderer(Path("drawn.png"), footage, []).render(results)
    drawn = read_image("drawn.png").astype(float)
    for x in (80, 200):
        np.testing.assert_allclose(drawn[[40, 100], x], distinct_colours(2), atol=20)
    np.testing.assert_allclose(drawn[70, [80, 200]], [*map(identity_colour, (1, 2))], atol=40)
    assert not drawn[70, 260].any()
    for colour in [*distinct_colours(2), identity_colour(1), identity_colour(2)]:
        assert np.abs(drawn[-30:] - 0.8 * np.array(colour)).max(axis=2).min() < 3


def test_a_render_replaces_an_earlier_one_and_never_a_recording():
    video, other = film("clip.mp4", [spots()] * 2), film("other.mp4", [spots()])
    for _ in range(2):
        Renderer(Path("drawn.mp4"), FrameSource([video]), [video]).render(results_of([[], []]))
    with pytest.raises(UserError, match="may be a recording"):
        Renderer(other, FrameSource([video]), [video])


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def values(self, attribute):
        return [own[attribute] for _, own in self.tags if attribute in own]


def test_the_report_stands_alone_shows_each_doubt_and_keeps_text_as_text():
    name = '"><script>é'
    video = film("a&amp;b.mp4", [spots(80, 200)] * 120)
    frames = [[replace(p, individual=name * p.identity) for p in f] for f in eventful()]
    write_report(results_of(frames, video, Skeleton((name, "<img src=x>"))), Path("report.html"))
    page = Page("report.html")
    assert "script" not in dict(page.tags)
    for text in (2 * name, "<img src=x>", "a&amp;b.mp4", "Frames 70 to 71", "Frame 100"):
        assert text in page.text
    assert sorted(page.values("href")) == sorted(f"#{key}" for key in page.values("id"))
    images = [decode_image(base64.b64decode(s.split(",")[1])) for s in page.values("src")]
    assert len(images) == 1 + 3 + 3 and all(image.max() > 100 for image in images)


def test_the_report_is_bounded_however_much_goes_wrong():
    video = film("clip.mp4", [np.zeros((16, 32, 3), np.uint8)] * 2000)
    frames = [
        [pose(80, 0.9 if t % 20 else 0.1, identity=1 + t // 10, identity_score=t % 30)]
        for t in range(2000)
    ]
    write_report(results_of(frames, video), Path("report.html"))
    page = Page("report.html")
    assert "The worst 16 of 100" in page.text and "The 30 seen longest" in page.text
    assert len(page.values("src")) == 1 + 16 + 6 * 3


def test_a_report_of_nothing_says_so():
    write_report(results_of([[]], film("clip.mp4", [spots()])), Path("report.html"))
    assert "No animal was found" in Page("report.html").text


def numbers(predictions):
    return [prediction.picture.frame for prediction in predictions]


def test_picks_are_doubtful_varied_and_apart():
    frames = [[pose(40 + 110 * (t // 200))] for t in range(600)]
    for worst in (50, 120, 300, 500):
        for t in range(worst - 5, worst + 6):
            frames[t] = [replace(frames[t][0], scores=np.float32([0.1 + abs(t - worst) / 50] * 2))]
    assert numbers(pick(results_of(frames), 3, 200)) in ([50, 300, 500], [120, 300, 500])
    assert np.diff(numbers(pick(results_of(frames), 12, 200))).min() > 15


def test_where_nothing_is_found_picks_span_the_video():
    picks = numbers(pick(results_of([[]] * 5000), 4, 20))
    assert picks[0] < 1000 and picks[-1] > 4000


@pytest.mark.parametrize(("k", "candidates"), [(1, 1), (5, 8), (7, 200), (12, 12)])
def test_exactly_k_are_picked_even_of_equal_frames(k, candidates):
    assert len(set(numbers(pick(results_of([[pose(80)]] * 12), k, candidates)))) == k


def test_the_shortlist_keeps_rare_frames_of_a_long_video():
    rng, rare = np.random.default_rng(0), {5, 2500, 6999}
    thumbnails = (
        (n, rng.normal(100 + n % 50, 1, 16) + (n in rare) * rng.normal(0, 30, 16))
        for n in range(7000)
    )
    kept = narrow(thumbnails, 10)
    assert len(kept) == 10 and rare <= set(kept) and kept == sorted(kept)


class Spots:
    """A footage network whose mice are the spots. It is as sure of a nose as they are bright."""

    block_length, fast = 16, True

    def __init__(self):
        self.skeletons = {"mouse": SKELETON}

    def estimate(self, frames):
        for frame in frames:
            centres = cv2.connectedComponentsWithStats(np.uint8(frame.grey > 60))[3][1:]
            yield [pose(round(x), (frame.grey.max() / 255, 0.1)) for x, _ in centres]


@pytest.fixture
def fast_model(monkeypatch):
    module = importlib.import_module("mmfauna.inference.suggest")
    monkeypatch.setattr(module, "open_estimator", lambda *_: Spots())
    monkeypatch.setattr(module, "model_record", lambda _: {})
    monkeypatch.setattr(module, "_learned_header", lambda *_: None)


def session(path):
    """Frames 7, 30 and 55 are the faintest, in that order."""
    greys = {7: 100, 30: 120, 55: 140}
    return film(path, [spots(80, 200, grey=greys.get(n, 255)) for n in range(70)])


def test_suggestions_open_in_sleap(fast_model):
    suggest(session("clip.mp4"), "model", 2, out="picked.slp")
    project = sleap_io.load_slp("picked.slp")
    assert {suggestion.frame_idx for suggestion in project.suggestions} < {7, 30, 55}
    assert not project.tracks and sorted(i.numpy()[0, 0] for i in project[0]) == [80, 200]
    sleap_io.save_slp(project, "picked.slp")
    with pytest.raises(UserError, match="someone's labels"):
        suggest("clip.mp4", "model", 2, out="picked.slp")
    with pytest.raises(UserError, match="Only 70 frames"):
        suggest("clip.mp4", "model", 71)


VIDEO = "day 1 (cage é)"
FOLDER = Path("project/labeled-data", VIDEO)


def make_project(several):
    """A project with frames 7 and 8 labelled, and names that are not the model's."""
    parts = ["Tail", "ear", "Nose"]
    config = {"scorer": "lab", "bodyparts": parts, "multianimalproject": several}
    columns = pd.MultiIndex.from_product([["lab"], parts, ["x", "y"]])
    titles = ["scorer", "bodyparts", "coords"]
    if several:
        config |= {"bodyparts": "MULTI!", "multianimalbodyparts": parts}
        config |= {"individuals": ["black", "agouti"], "uniquebodyparts": ["corner"]}
        points = [(n, p) for n in config["individuals"] for p in parts] + [("single", "corner")]
        columns = pd.MultiIndex.from_tuples([("lab", *p, axis) for p in points for axis in "xy"])
        titles.insert(1, "individuals")
    rows = pd.MultiIndex.from_tuples([("labeled-data", VIDEO, f"img{n:04}.png") for n in (7, 8)])
    values = np.random.default_rng(0).integers(20, 140, (2, len(columns))).astype(float)
    table = pd.DataFrame(values, rows, columns.set_names(titles))
    for number, row in enumerate(rows):
        write_image(FOLDER / row[-1], spots(60 + 90 * number))
    table.to_hdf(FOLDER / "CollectedData_lab.h5", key="df_with_missing")
    table.to_csv(FOLDER / "CollectedData_lab.csv")
    Path("project/config.yaml").write_text(yaml.safe_dump(config))
    return table


def points_of(table):
    """The columns but for the scorer and the likelihoods."""
    return [column[1:] for column in table.columns if column[-1] != "likelihood"]


@pytest.mark.parametrize("several", [False, True])
def test_a_project_gets_new_frames_under_its_own_header_and_loses_nothing(fast_model, several):
    labels = make_project(several)
    (FOLDER / "machinelabels-iter0.csv").write_text("From DeepLabCut's own outlier search.")
    before = {path: path.read_bytes() for path in FOLDER.iterdir()}
    results = suggest(session(f"{VIDEO}.mp4"), "model", 2, out="project")

    assert numbers(results) == [30, 55]
    assert all(path.read_bytes() == content for path, content in before.items())
    table = pd.read_hdf(FOLDER / "machinelabels-iter1.h5")
    assert points_of(table) == points_of(labels)
    assert table.index.tolist() == [("labeled-data", VIDEO, f"img{n}.png") for n in (30, 55)]
    assert int(read_image(FOLDER / "img30.png").max()) == pytest.approx(120, abs=15)
    xs = table.xs("x", axis=1, level="coords").dropna(axis=1)
    assert set(xs.columns.get_level_values("bodyparts")) == {"Nose"}
    assert sorted(xs.iloc[0]) == [80, 200][: 1 + several]
    header = list(range(table.columns.nlevels))
    text = pd.read_csv(FOLDER / "machinelabels-iter1.csv", header=header, index_col=[0, 1, 2])
    assert text.columns.equals(table.columns) and text.index.equals(table.index)
    np.testing.assert_array_equal(text, table)
    assert not {7, 8, 30, 55} & set(numbers(suggest(f"{VIDEO}.mp4", "model", 9, out="project")))


def test_a_new_folder_gets_the_header_of_the_project_that_holds_the_video(fast_model):
    labels = make_project(several=True)
    suggest(session(f"project/videos/{VIDEO}.mp4"), "model", 2, out="new")
    table = pd.read_hdf(f"new/labeled-data/{VIDEO}/machinelabels-iter0.h5")
    assert points_of(table) == points_of(labels)
    with pytest.raises(UserError, match="may hold labels"):
        suggest("project/videos", "model", 2, out="new")


def test_a_photo_model_remembers_its_projects_header(tiny_config):
    labels = make_project(several=True)
    learn = ["learn", "project", "--species", "mouse", "--model", "model"]
    main([*learn, "--config", str(tiny_config)])
    shutil.rmtree("project")
    session("clip.mp4")
    main(["suggest", "clip.mp4", "--model", "model", "-k", "2", "--candidates=4", "--out=new"])
    table = pd.read_hdf("new/labeled-data/clip/machinelabels-iter0.h5")
    assert len(table) == 2 and points_of(table) == points_of(labels)


@pytest.fixture
def napari_plugin(monkeypatch):
    """napari-deeplabcut's reading and saving, which need none of its windows."""
    if importlib.util.find_spec("napari_deeplabcut") is None:
        pytest.skip("needs napari-deeplabcut")
    unused = """napari napari.layers napari.types napari.utils napari.utils.events qtpy qtpy.QtCore
        dask dask.array dask_image dask_image.imread skimage skimage.io skimage.util natsort"""
    for name in unused.split():
        monkeypatch.setitem(sys.modules, name, MagicMock(natsorted=sorted))
    return [importlib.import_module(f"napari_deeplabcut.core.{n}") for n in ("io", "provenance")]


@pytest.mark.parametrize("several", [False, True])
def test_saving_in_napari_keeps_every_label(fast_model, napari_plugin, several):
    io, provenance = napari_plugin
    labels = make_project(several)
    suggest(session(f"{VIDEO}.mp4"), "model", 2, out="project")
    ((data, layer, _),) = io.read_hdf(str(FOLDER.absolute() / "machinelabels-iter0.h5"))
    target = provenance.build_gt_save_target(str(FOLDER.absolute()), "lab")
    layer["metadata"]["save_target"] = target
    io.write_hdf("__dlc__.h5", data, layer)
    saved = pd.read_hdf(FOLDER / "CollectedData_lab.h5")
    pd.testing.assert_frame_equal(saved.loc[labels.index, labels.columns], labels)
    assert len(read_labels("project").animals) == 4 * (1 + several)
