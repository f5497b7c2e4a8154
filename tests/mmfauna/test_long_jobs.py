"""Going on after a stop, frame ranges, folders of results, and several processes."""

import importlib
import json
import multiprocessing
import os
import time
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest

from mmfauna.cli import main
from mmfauna.inference.estimate import Combined, predictions
from mmfauna.inference.folder import predict_folder
from mmfauna.inference.predict import predict
from mmfauna_data.errors import UserError
from mmfauna_data.frames import FrameSource
from mmfauna_data.images import write_image
from mmfauna_data.video_writer import writing_video

FRAMES = 36
BLOCKS = [0, 8, 16, 24, 32]
fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="forks, to have its imports already")


def spot(x):
    return cv2.circle(np.zeros((48, 96, 3), np.uint8), (x, 24), 5, (255,) * 3, -1)


def film(path, first=10):
    with writing_video(Path(path)) as add:
        for number in range(FRAMES):
            add(spot(first + number))


@pytest.fixture(autouse=True)
def stand_in(monkeypatch, tmp_path):
    """Work in an empty folder with a video, and a model that finds its spot."""
    monkeypatch.syspath_prepend(Path(__file__).parent)
    module = importlib.import_module("stand_in")
    for name in ("predict", "folder"):
        monkeypatch.setattr(f"mmfauna.inference.{name}.Settings", module.SpotSettings)
    monkeypatch.chdir(tmp_path)
    Path("model").mkdir()
    Path("model/step").write_text("0")
    film("in/a.mp4")
    return module


def run(arguments):
    main(["predict", *arguments.split(), "--model", "model", "--workers", "1"])


def started(arguments):
    process = multiprocessing.get_context("fork").Process(target=run, args=(arguments,))
    process.start()
    return process


def log():
    """The process, cores and first frame of each block that was begun since the last look."""
    path = Path("blocks.log")
    lines = path.read_text().splitlines() if path.exists() else []
    path.unlink(missing_ok=True)
    return [json.loads(f"[{line.replace(' ', ',').replace('None', 'null')}]") for line in lines]


def blocks():
    return [first for _, _, first in log()]


def files(folder):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("*"))


def table(path):
    return pd.read_csv(path, header=[0, 1, 2], index_col=0)["mmfauna"]


@pytest.mark.parametrize("suffix", ["json", "csv", "h5", "slp"])
def test_an_interrupted_run_goes_on_to_the_same_bytes(suffix):
    run(f"in/a.mp4 --out whole/a.{suffix}")
    assert blocks() == BLOCKS
    Path("interrupt-16").touch()
    with pytest.raises(SystemExit, match="130"):
        run(f"in/a.mp4 --out parts/a.{suffix}")
    assert blocks() == [0, 8] and not Path(f"parts/a.{suffix}").exists()
    Path("interrupt-16").unlink()
    time.sleep(1 if suffix == "slp" else 0)  # HDF5 can stamp its objects with the second.
    run(f"in/a.mp4 --out parts/a.{suffix}")
    assert blocks() == [16, 24, 32] and files("parts") == [f"a.{suffix}"]
    assert Path(f"parts/a.{suffix}").read_bytes() == Path(f"whole/a.{suffix}").read_bytes()


@fork
def test_a_killed_run_of_images_and_video_goes_on():
    for number in range(10):
        write_image(Path(f"in/{number}.png"), spot(20 + number))
    Path("in/4.png").write_text("not an image")
    run("in --out whole.json")
    assert blocks() == [None, None, *BLOCKS]
    Path("kill-24").touch()
    (process := started("in --out out/a.json")).join()
    assert process.exitcode == -9 and blocks() == [None, None, 0, 8, 16]
    Path("kill-24").unlink()
    run("in --out out/a.json")
    assert blocks() == [24, 32] and files("out") == ["a.json"]
    assert Path("out/a.json").read_bytes() == Path("whole.json").read_bytes()
    assert "4.png" in json.loads(Path("whole.json").read_text())["info"]["problems"][0]


@pytest.mark.parametrize("change", [lambda: film("in/a.mp4", 30), lambda: learn_more()])
def test_finished_frames_of_another_video_or_model_are_not_used(change):
    Path("interrupt-16").touch()
    with pytest.raises(KeyboardInterrupt):
        predict("in/a.mp4", "model", out="out/a.csv")
    Path("interrupt-16").unlink()
    change(), log()
    predict("in/a.mp4", "model", out="out/a.csv")
    assert blocks() == BLOCKS and files("out") == ["a.csv"]


def learn_more():
    Path("model/step").write_text("1")


def test_a_failed_render_loses_nothing(monkeypatch, capsys):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="2"):
        patch.setattr("mmfauna.inference.renderer.Renderer.render", full_disk)
        run("in --out out --render out")
    assert "No space left" in capsys.readouterr().err
    assert len(table("out/a.csv")) == FRAMES and blocks() == BLOCKS
    run("in --out out --render out")
    assert blocks() == [] and files("out") == ["a.csv", "a.mp4"]


def test_a_range_has_the_videos_own_numbers_times_and_blocks():
    run("in/a.mp4 --out a.json --frames 5:20")
    assert blocks() == [5, 8, 16]
    coco = json.loads(Path("a.json").read_text())
    assert [image["frame_id"] for image in coco["images"]] == list(range(5, 20))
    assert [image["time"] for image in coco["images"]] == [n / 25 for n in range(5, 20)]
    assert coco["info"]["model"]["step"] == 0
    run("in/a.mp4 --out a.csv --frames 30:")
    assert table("a.csv").index.tolist() == list(range(30, FRAMES))
    np.testing.assert_allclose(table("a.csv")["Nose", "x"], np.arange(40, 46), atol=0.5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in --out a.csv --frames 99:", "ends before frame 99"),
        ("in --out a.csv --frames 9:9", "holds no frame"),
        ("in --out a.csv --frames 3-9", "not START:STOP"),
        ("in --out a.csv --format slp", "--format is for a folder"),
        ("in --out out --render a.mp4", "must be a folder"),
        ("in --out a.csv --report b.mp4", "no .html file"),
        ("in --out out --render in", "also an input"),
        ("--out a.csv --species mouse in/a.mp4", "Put it before --species"),
        ("--out a.csv --species mouse in", "Put it before --species"),
    ],
)
def test_mistakes_name_their_cause_and_leave_no_file(capsys, arguments, message):
    before = files(".")
    with pytest.raises(SystemExit, match="2"):
        run(arguments)
    assert message in capsys.readouterr().err and files(".") == before


def test_a_recording_is_not_replaced_by_a_render(capsys):
    film("in/b.mp4")
    recording = Path("in/a.mp4").read_bytes()
    with pytest.raises(SystemExit, match="2"):
        run("--out a.csv --render in/a.mp4 in/b.mp4")  # As a shell expands --render in/*.mp4.
    assert "may be a recording" in capsys.readouterr().err
    assert Path("in/a.mp4").read_bytes() == recording and blocks() == []


def test_renders_among_the_inputs_are_not_taken_for_footage():
    for _ in range(2):
        run("in --out a.csv --render in/drawn")
        assert len(table("a.csv")) == FRAMES


def statuses(**options):
    outcomes = predict_folder("in", "model", "out", **options)
    return {outcome.out.relative_to("out").as_posix(): outcome.status for outcome in outcomes}


def test_a_folder_skips_what_is_finished_and_keeps_corrections():
    film("in/day 2/a.mp4", 20), film("in/day 2/a.mkv", 30)
    write_image(Path("in/still.png"), spot(50))
    Path("in/broken.mp4").write_text("x")
    made = ["a.csv", "day 2/a.mkv.csv", "day 2/a.mp4.csv", "images.csv"]
    assert statuses() == dict.fromkeys(made, "written") | {"broken.csv": "unreadable"}
    assert files("out") == sorted([*made, "day 2"])
    starts = [table(f"out/{name}")["Nose", "x"].iloc[0] for name in made]
    np.testing.assert_allclose(starts, [10, 30, 20, 50], atol=0.5)

    Path("in/broken.mp4").unlink(), log()
    assert statuses() == dict.fromkeys(made, "finished") and blocks() == []

    corrected = Path("out/a.csv").read_bytes().replace(b"0.9000", b"1.0000", 1)
    Path("out/a.csv").write_bytes(corrected)
    learn_more()
    assert statuses() == dict.fromkeys(made, "written") | {"a.csv": "kept"}
    assert Path("out/a.csv").read_bytes() == corrected


def test_namesakes_given_one_at_a_time_do_not_replace_each_other():
    film("other/a.mp4", 40)
    predict_folder("in/a.mp4", "model", "out")
    with pytest.raises(UserError, match="results of other footage"):
        predict_folder("other/a.mp4", "model", "out")


@fork
def test_two_commands_share_a_folder():
    film("in/b.mp4", 20)
    Path("wait-8").touch()
    first = started("in --out out")
    while not Path("blocks.log").exists() or Path("blocks.log").read_text().count("\n") < 2:
        assert first.is_alive()
        time.sleep(0.01)
    try:
        assert statuses(frames=(0, 8)) == {"a.csv": "busy", "b.csv": "written"}
    finally:
        Path("wait-8").unlink()
        first.join()
    assert first.exitcode == 0 and files("out") == ["a.csv", "b.csv"]
    assert len(table("out/a.csv")) == len(table("out/b.csv")) == FRAMES


def test_spawned_workers_share_a_video_or_a_folder_and_give_the_same_bytes(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr("mmfauna.inference.blocks._FRAMES_A_TURN", 8)
    film("in/b.mp4", 20)
    predict_folder("in", "model", "alone", format="json"), log()
    predict("in/a.mp4", "model", out="shared.json", workers=2)
    predict_folder("in", "model", "out", format="json", workers=2)

    processes, cores, firsts = zip(*log(), strict=True)
    assert (
        os.getpid() not in processes and set(cores) == {1} and sorted(firsts) == sorted(3 * BLOCKS)
    )
    assert not multiprocessing.active_children() and files("out") == ["a.json", "b.json"]
    for made, name in [("shared", "a"), ("out/a", "a"), ("out/b", "b")]:
        assert Path(f"{made}.json").read_bytes() == Path(f"alone/{name}.json").read_bytes()


def test_combined_estimators_each_see_every_frame(stand_in):
    both = Combined([stand_in.SpotEstimator(), stand_in.SpotEstimator()])
    found = list(predictions(both, FrameSource.find("in").frames()))
    assert [prediction.picture.frame for prediction in found] == list(range(FRAMES))
    places = [[pose.keypoints[0, 0] for pose in prediction.animals] for prediction in found]
    np.testing.assert_allclose(places, np.repeat(np.arange(10, 46), 2).reshape(-1, 2), atol=0.5)
