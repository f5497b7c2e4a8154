"""A folder of results that is moved, or that several users and nodes share."""

import importlib
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from mmfauna.inference.folder import predict_folder
from mmfauna_data.errors import UserError
from mmfauna_data.images import write_image
from mmfauna_data.journal import lock_output
from mmfauna_data.outputs import check_outputs
from mmfauna_data.video_writer import writing_video


@pytest.fixture(autouse=True)
def _finished_lab(monkeypatch, tmp_path):
    """Work beside the folder `lab`, which has a video and its result."""
    monkeypatch.syspath_prepend(Path(__file__).parent)
    settings = importlib.import_module("stand_in").SpotSettings
    monkeypatch.setattr("mmfauna.inference.folder.Settings", settings)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "first user"))
    monkeypatch.chdir(tmp_path)
    Path("model").mkdir()
    Path("model/step").write_text("0")
    with writing_video(Path("lab/videos/a.mp4")) as add:
        add(np.full((16, 16, 3), 255, np.uint8))
    assert statuses("lab") == ["written"]


def statuses(lab):
    return [outcome.status for outcome in predict_folder(f"{lab}/videos", "model", f"{lab}/out")]


def test_a_copied_project_is_finished_until_the_model_changes():
    shutil.copytree("lab", "copy", copy_function=shutil.copyfile)  # With new times, as `cp -r`.
    assert statuses("copy") == ["finished"]
    Path("model/step").write_text("1")
    assert statuses("copy") == ["written"]


def test_an_image_that_was_edited_in_place_is_done_again():
    pixels = np.zeros((400, 400, 3), np.uint8)
    write_image("stills/videos/a.bmp", pixels)
    assert statuses("stills") == ["written"]
    pixels[100, 100] = 255  # The size is the same, and so are the bytes that are sampled.
    write_image("stills/videos/a.bmp", pixels)
    os.utime("stills/videos/a.bmp", (1, 1))
    assert statuses("stills") == ["written"]


def test_another_user_knows_a_result_until_someone_corrects_it(monkeypatch, tmp_path):
    try:
        os.setxattr("model/step", "user.test", b"")
    except (AttributeError, OSError):
        pytest.skip("needs extended attributes")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "second user"))
    assert statuses("lab") == ["finished"]
    Path("model/step").write_text("1")
    assert statuses("lab") == ["written"]

    result = Path("lab/out/a.csv")
    result.write_bytes(result.read_bytes().replace(b"0.9000", b"1.0000"))
    Path("model/step").write_text("2")
    assert statuses("lab") == ["kept"] and b"1.0000" in result.read_bytes()
    with pytest.raises(UserError, match="someone's labels"):
        check_outputs([result])


@pytest.mark.skipif(os.name != "posix", reason="has POSIX modes")
def test_the_group_can_open_a_lock():
    with lock_output(Path("lab/out/a.csv")):
        assert Path("lab/out/.a.csv.lock").stat().st_mode & 0o060 == 0o060
