from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from mmfauna_data.errors import UserError
from mmfauna_data.frames import FrameSource, in_batches
from mmfauna_data.images import write_image
from mmfauna_data.labels import Picture
from mmfauna_data.video import Video, writing_video

LENGTH = 100


def numbered(number, width=64):
    """A frame whose left half is as bright as twice its number, beside noise."""
    pixels = np.random.default_rng(number).integers(0, 256, (48, width, 3), np.uint8)
    pixels[:, :32] = 2 * number
    return pixels


def number_of(frame):
    return frame.pixels[:, :16].mean() / 2


def record(path, codec="libx264", rotation=0):
    options = {"movflags": "faststart"} if path.suffix == ".mp4" else {}
    with av.open(str(path), "w", options=options) as container:
        pixel_format = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        stream = container.add_stream(codec, 25, width=64, height=48, pix_fmt=pixel_format)
        if rotation:
            stream.set_display_rotation(rotation)
        for number in range(LENGTH):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(numbered(number), "rgb24")))
        container.mux(stream.encode(None))
    return path


CONTAINERS = [("a.mp4", "libx264"), ("a.mkv", "libx264"), ("a.avi", "mjpeg"), ("a.avi", "libx264")]


@pytest.mark.parametrize(("name", "codec"), CONTAINERS)
def test_a_truncated_video_keeps_its_start_and_is_reported(tmp_path, name, codec):
    path = record(tmp_path / name, codec)
    whole = FrameSource.find([path])
    assert [frame.picture.frame for frame in whole.frames()] == list(range(LENGTH))
    assert whole.problems == []

    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    cut = FrameSource.find([path])
    frames = list(cut.frames())
    assert len(frames) > 40
    assert all(abs(number_of(frame) - frame.picture.frame) < 2.5 for frame in frames)
    assert cut.problems == [f"{path} is cut short: {len(frames)} of {LENGTH} frames read."]


def test_frames_after_a_broken_one_keep_their_numbers(tmp_path):
    path = record(tmp_path / "a.avi", "mjpeg")
    with av.open(str(path)) as container:
        victim = bytes(list(container.demux())[30])
    path.write_bytes(path.read_bytes().replace(victim, bytes(len(victim))))
    footage = FrameSource.find([path])
    frames = list(footage.frames())
    assert [frame.picture.frame for frame in frames] == [n for n in range(LENGTH) if n != 30]
    assert number_of(frames[-1]) == pytest.approx(LENGTH - 1, abs=1)
    assert "is damaged" in footage.problems[0]


def test_bad_files_in_a_folder_lose_nothing_else(tmp_path, capsys):
    write_image(tmp_path / "good.png", numbered(1))
    record(tmp_path / "z.MP4")
    for name in ("bad.jpg", "bad.mp4", "._hidden.mp4", "notes.txt"):
        (tmp_path / name).write_text("nothing")
    footage = FrameSource.find([tmp_path])
    assert sum(map(len, in_batches(footage.frames()))) == footage.estimated_length() - 1 == 101
    warnings = capsys.readouterr().err
    assert len(footage.problems) == 2 and "bad.jpg" in warnings and "bad.mp4" in warnings


def test_an_image_that_is_not_of_its_labelled_size_is_reported(tmp_path):
    write_image(tmp_path / "a.png", numbered(1))
    footage = FrameSource([Picture(tmp_path / "a.png", "a.png", (128, 96))])
    assert [frame.picture.width for frame in footage.frames()] == [64]
    assert "labelled as 128x96" in footage.problems[0]


def test_a_playlist_is_not_followed(tmp_path):
    record(tmp_path / "other.avi")
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile other.avi\n")
    with pytest.raises(UserError, match="not a readable video"):
        Video(tmp_path / "list.mp4")


@pytest.mark.parametrize("rotation", [90, -90, 180])
def test_a_phone_video_is_turned_as_opencv_turns_it(tmp_path, rotation):
    path = record(tmp_path / "a.mp4", rotation=rotation)
    ours = next(FrameSource.find([path]).frames()).pixels
    theirs = cv2.VideoCapture(str(path)).read()[1][..., ::-1]
    assert ours.shape == theirs.shape and np.abs(ours.astype(int) - theirs).mean() < 3


def test_picked_frames_are_the_very_frames(tmp_path):
    footage = FrameSource.find([record(tmp_path / "a.mp4"), record(tmp_path / "b.mp4")])
    wanted = list(footage.frames())[3:90:20]
    picked = footage.pick(frame.picture for frame in wanted)
    assert all((a.pixels == b.pixels).all() for a, b in zip(picked, wanted, strict=True))


def test_a_written_video_keeps_its_rate_and_takes_odd_sizes(tmp_path):
    with writing_video(tmp_path / "out.mp4", Fraction(30000, 1001)) as add:
        for number in range(10):
            add(numbered(10 * number, width=65))
    capture = cv2.VideoCapture(str(tmp_path / "out.mp4"))
    assert capture.get(cv2.CAP_PROP_FPS) == pytest.approx(29.97, abs=0.01)
    shades = [capture.read()[1][:, :16].mean() for _ in range(10)]
    np.testing.assert_allclose(shades, np.arange(0, 200, 20), atol=4)
