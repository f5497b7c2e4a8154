"""Slips on the command line get a message about what the user typed, before any work."""

import errno
import importlib
from pathlib import Path

import numpy as np
import pytest

from mmfauna.cli import main
from mmfauna_data.labels.notes import Notes
from mmfauna_data.progress import notice, progress_bar
from mmfauna_data.video_writer import VideoWriter, writing_video


@pytest.fixture
def predict(monkeypatch, tmp_path):
    """Runs `predict` on a video of two frames, with these options."""
    monkeypatch.syspath_prepend(Path(__file__).parent)
    settings = importlib.import_module("stand_in").SpotSettings
    monkeypatch.setattr("mmfauna.inference.predict.Settings", settings)
    monkeypatch.chdir(tmp_path)
    Path("model").mkdir()
    Path("model/step").write_text("0")
    with writing_video(Path("a.mp4")) as add:
        for _ in range(2):
            add(np.full((32, 32, 3), 255, np.uint8))
    return lambda options: main(f"predict a.mp4 --model model --out a.csv {options}".split())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--render a.gif", "Name a folder or an .mp4"),
        ("--render a.csv", "Name a folder or an .mp4"),
        ("--threshold nan", "not a number"),
        ("--detector-checkpoint weights.pth", "Give that as --detector"),
    ],
)
def test_an_option_that_cannot_be_obeyed_is_refused(predict, capsys, options, message):
    with pytest.raises(SystemExit, match="2"):
        predict(options)
    assert message in capsys.readouterr().err and not Path("a.csv").exists()


def test_a_folder_may_be_named_by_a_date(predict):
    predict("--render 2025.01.31")
    assert Path("2025.01.31/a.mp4").is_file()


def test_a_full_disk_names_the_render_and_not_its_temporary_file(predict, capsys, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(VideoWriter, "_encode", fail)
    with pytest.raises(SystemExit, match="2"):
        predict("--render drawn.mp4")
    assert "error: drawn.mp4 can't be written: the disk is full" in capsys.readouterr().err
    assert Path("a.csv").is_file()


def test_a_log_gets_progress_and_notices_on_lines_of_their_own(capsys):
    with progress_bar("Predicting", 10, "frames") as bar:
        bar.refresh()
        notice("note: something")
    progress, note, end = capsys.readouterr().err.split("\n")
    assert progress.startswith("Predicting") and (note, end) == ("note: something", "")


def test_a_note_counts_every_case_and_names_each_place_once():
    notes = Notes()
    notes.add("Stray points", "a.png", "a.png", "b.png")
    assert notes.sentences() == ("Stray points (3): a.png; b.png.",)
