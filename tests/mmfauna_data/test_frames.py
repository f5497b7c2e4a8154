"""Video: frame numbers, times, ranges, damage, conversion and writing."""

import errno
import struct
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from PIL import Image

from mmfauna_data import decoding, video_writer
from mmfauna_data.errors import UserError
from mmfauna_data.frames import FrameSource, in_batches
from mmfauna_data.images import write_image
from mmfauna_data.pictures import Picture, VideoFrame, read_pictures, scan_pictures
from mmfauna_data.video import Video
from mmfauna_data.video_writer import WRITTEN_SUFFIXES, writing_video

LENGTH = 60
#: Frames 20 to 59 of a 4-second recording at 25 frames a second were dropped.
WITH_A_GAP = [*range(20), *range(60, 100)]


def numbered(number, width=64):
    """A frame whose left half is as bright as four times its number, beside a moving pattern."""
    pattern = np.random.default_rng(0).integers(64, 192, (6, 8, 3), np.uint8)
    pixels = np.roll(cv2.resize(pattern, (width, 48)), number, axis=0)
    pixels[:, :32] = 4 * number
    return pixels


def number_of(pixels):
    return round(pixels[:, :16].mean() / 4)


def record(path, codec="libx264", stamps=range(LENGTH), layout=None, **options):
    container_options = {"movflags": "faststart"} if path.suffix == ".mp4" else {}
    with av.open(str(path), "w", options=container_options) as container:
        stream = container.add_stream(codec, 25, {"g": "12", **options}, width=64, height=48)
        stream.pix_fmt = layout or ("yuvj420p" if codec == "mjpeg" else "yuv420p")
        for number, stamp in enumerate(stamps):
            frame = av.VideoFrame.from_ndarray(numbered(number), "rgb24")
            frame.pts = stamp
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def plainly_decoded(path):
    with av.open(str(path)) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


def turn(path, cosine, sine):
    """Set the matrix in an MP4's track header, as a phone does."""
    content = bytearray(path.read_bytes())
    matrix = [cosine << 16, sine << 16, 0, -sine << 16, cosine << 16, 0, 0, 0, 1 << 30]
    struct.pack_into(">9i", content, content.index(b"tkhd") + 44, *matrix)
    path.write_bytes(content)
    return path


@pytest.mark.parametrize(
    ("name", "settings", "can_skip"),
    [
        ("a.mp4", {}, True),
        ("gap.mp4", {"stamps": WITH_A_GAP}, True),
        ("open.mp4", {"x264-params": "open-gop=1:scenecut=0:b-adapt=0"}, True),
        ("refresh.mp4", {"x264-params": "intra-refresh=1"}, True),
        ("a.mkv", {"stamps": range(500, 500 + LENGTH)}, True),
        ("a.mts", {}, True),
        ("a.mpg", {"codec": "mpeg2video", "bf": "2"}, True),
        ("a.webm", {"codec": "libvpx-vp9", "deadline": "realtime"}, True),
        ("a.wmv", {"codec": "wmv2"}, True),
        ("gap.avi", {"codec": "mjpeg", "stamps": WITH_A_GAP}, True),
        ("xvid.avi", {"codec": "mpeg4"}, True),
        ("h264.avi", {"bf": "0"}, True),
        ("reordered.avi", {}, False),
        ("a.h264", {}, False),
    ],
)
def test_frame_n_is_one_picture_however_it_is_reached(
    tmp_path, monkeypatch, name, settings, can_skip
):
    monkeypatch.setattr(decoding, "_LONGEST_SKIP", 15)
    path = record(tmp_path / name, **settings)
    expected = plainly_decoded(path)
    stamps = np.array(settings.get("stamps", range(LENGTH)))
    source = FrameSource.find(path, threads=2)

    def assert_exact(frames, numbers):
        frames = list(frames)
        assert [frame.number for frame in frames] == list(numbers)
        for frame in frames:
            np.testing.assert_array_equal(frame.pixels, expected[frame.number])
            assert frame.time == pytest.approx((stamps[frame.number] - stamps[0]) / 25)

    assert_exact(whole := list(source.frames()), range(LENGTH))
    rng = np.random.default_rng(0)
    for start in (11, 12, *rng.integers(1, LENGTH, 2).tolist(), LENGTH + 5):
        assert_exact(source.frames(start), range(start, LENGTH))
        assert_exact(source.frames(start, start + 3), range(LENGTH)[start : start + 3])
    numbers = sorted(rng.choice(LENGTH, 4, replace=False).tolist())
    assert_exact(source.pick(whole[number].picture for number in numbers), numbers)
    for number in numbers:
        np.testing.assert_array_equal(VideoFrame(path, "", frame=number).read(), expected[number])
    assert source.problems == []
    assert Video(path).can_skip == can_skip


def test_labelled_frames_take_one_pass_and_only_from_their_key_frames(tmp_path, monkeypatch):
    path = record(tmp_path / "a.mp4")
    assert Video(path).can_skip
    passes, packets_of = [], decoding.packets_of
    monkeypatch.setattr(decoding, "packets_of", lambda s: passes.append(s) or packets_of(s))
    monkeypatch.setattr(decoding.FullDecoding, "__iter__", None)
    pictures = [VideoFrame(path, str(number), frame=number) for number in (50, 7, 31, 900)]
    assert list(scan_pictures(pictures)) == pictures[-1:]
    assert len(passes) == 1
    assert [number_of(pixels) for _, pixels in read_pictures(pictures[:3])] == [7, 31, 50]
    with pytest.raises(UserError, match="has no readable frame 900"):
        pictures[-1].read()


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "libx264"), ("a.avi", "mjpeg")])
def test_dropped_frames_are_a_note_and_no_damage(tmp_path, name, codec):
    path = record(tmp_path / name, codec, WITH_A_GAP)
    for start in (0, 30):
        source = FrameSource.find(path)
        assert list(source.frames(start))[-1].time == pytest.approx(3.96)
        assert source.problems == [] and "about 40 frames were dropped" in source.notes[0]


def test_joined_recordings_lose_no_frame_and_their_clock_goes_on(tmp_path):
    path = record(tmp_path / "a.mts")
    path.write_bytes(2 * path.read_bytes())
    source = FrameSource.find(path)
    frames = list(source.frames(50))
    assert [number_of(frame.pixels) for frame in frames] == [*range(50, 60), *range(60)]
    np.testing.assert_allclose([frame.time for frame in frames], np.arange(50, 120) / 25)
    assert source.problems == source.notes == []


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mp4", "libx264"), ("a.mkv", "libx264"), ("a.avi", "mjpeg"), ("a.avi", "libx264")],
)
def test_a_truncated_video_keeps_its_start_and_is_reported(tmp_path, name, codec):
    path = record(tmp_path / name, codec)
    with av.open(str(path)) as container:
        end = list(container.demux())[26].pos + 10
    path.write_bytes(path.read_bytes()[:end])
    cut, resumed = FrameSource.find(path), FrameSource.find(path)
    frames = list(cut.frames())
    assert len(frames) >= 25
    assert all(number_of(frame.pixels) == frame.number for frame in frames[:22])
    assert cut.problems == [f"{path} is cut short: {len(frames)} of {LENGTH} frames read."]
    assert len(list(resumed.frames(20))) == len(frames) - 20 and resumed.problems == cut.problems


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(("name", "codec"), [("a.avi", "mjpeg"), ("a.mp4", "libx264")])
def test_frames_around_a_broken_one_keep_their_numbers(tmp_path, name, codec, threads):
    path = record(tmp_path / name, codec)
    with av.open(str(path)) as container:
        victim = bytes(list(container.demux())[30])
    path.write_bytes(path.read_bytes().replace(victim, b"\xff" * len(victim)))
    for start, stop in ((0, None), (20, 55)):
        source = FrameSource.find(path, threads)
        frames = list(source.frames(start, stop))
        assert len(frames) < (stop or LENGTH) - start
        assert all(frame.time == pytest.approx(frame.number / 25) for frame in frames)
        assert number_of(frames[-1].pixels) == frames[-1].number == (stop or LENGTH) - 1
        assert source.problems == [f"{path} is damaged: frames that can't be decoded are left out."]


def test_bad_files_in_a_folder_lose_nothing_else(tmp_path, capsys):
    write_image(tmp_path / "good.png", numbered(1))
    record(tmp_path / "z.MP4")
    for name in ("bad.jpg", "bad.tif", "bad.mp4", "._hidden.mp4", "notes.txt"):
        (tmp_path / name).write_text("nothing")
    source = FrameSource.find([tmp_path])
    assert sum(map(len, in_batches(source.frames()))) == source.estimated_length() - 2 == LENGTH + 1
    warnings = capsys.readouterr().err
    assert len(source.problems) == 3 and "bad.jpg" in warnings and "bad.mp4" in warnings


def test_an_image_that_is_not_of_its_labelled_size_is_reported(tmp_path):
    write_image(tmp_path / "a.png", numbered(1))
    source = FrameSource([Picture(tmp_path / "a.png", "a.png", (128, 96))])
    assert [frame.picture.width for frame in source.frames()] == [64]
    assert "labelled as 128x96" in source.problems[0]


def test_a_playlist_is_not_followed(tmp_path):
    record(tmp_path / "other.avi")
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile other.avi\n")
    with pytest.raises(UserError, match="not a readable video"):
        Video(tmp_path / "list.mp4")


@pytest.mark.parametrize(("cosine", "sine"), [(0, 1), (0, -1), (-1, 0)])
def test_a_phone_video_is_turned_as_opencv_turns_it(tmp_path, cosine, sine):
    path = turn(record(tmp_path / "a.mp4", stamps=range(3)), cosine, sine)
    frame = next(FrameSource.find(path).frames())
    theirs = cv2.VideoCapture(str(path)).read()[1][..., ::-1]
    assert (frame.picture.height, frame.picture.width) == theirs.shape[:2] == frame.grey.shape
    assert np.abs(frame.pixels.astype(int) - theirs).mean() < 3
    np.testing.assert_array_equal(VideoFrame(path, "").read(), frame.pixels)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("limited.mp4", {}),
        ("full.mp4", {"color_range": "pc"}),
        ("hd.mp4", {"colorspace": "bt709"}),
        ("444.mp4", {"layout": "yuv444p"}),
        ("ten_bits.mp4", {"layout": "yuv420p10le"}),
        ("jpeg.avi", {"codec": "mjpeg"}),
        ("grey.avi", {"codec": "rawvideo", "layout": "gray"}),
        ("colour.avi", {"codec": "rawvideo", "layout": "bgr24"}),
    ],
)
def test_grey_is_the_grey_of_the_pixels(tmp_path, name, settings):
    for frame in FrameSource.find(record(tmp_path / name, **settings)).frames(0, 30):
        assert frame.grey.dtype == np.uint8 and frame.grey.flags.c_contiguous
        difference = frame.grey.astype(int) - cv2.cvtColor(frame.pixels, cv2.COLOR_RGB2GRAY)
        assert np.percentile(np.abs(difference), 95) <= 2


def test_a_tiff_of_several_pages_is_a_video_but_one_with_a_preview_is_not(tmp_path):
    first, *others = (Image.fromarray(numbered(number)) for number in range(9))
    first.save(tmp_path / "stack.tif", save_all=True, append_images=others, compression="tiff_lzw")
    first.save(tmp_path / "photo.tif", save_all=True, append_images=[first.resize((8, 6))])
    source = FrameSource.find(tmp_path)
    found = [(frame.number, number_of(frame.pixels)) for frame in source.frames(6)]
    assert found == [(None, 0), (6, 6), (7, 7), (8, 8)]
    assert source.estimated_length() == 10 and source.problems == []
    np.testing.assert_array_equal(
        VideoFrame(tmp_path / "stack.tif", "", frame=4).read(), numbered(4)
    )


@pytest.mark.parametrize("suffix", WRITTEN_SUFFIXES)
def test_a_written_video_keeps_frame_times_and_pixel_shape(tmp_path, suffix):
    path = tmp_path / f"out{suffix}"
    with writing_video(path, Fraction(25), Fraction(4, 3)) as add:
        for number, stamp in enumerate(WITH_A_GAP):
            add(numbered(number), 10 + stamp / 25)
    with av.open(str(path)) as container:
        assert container.duration == 4 * av.time_base
        assert container.streams.video[0].sample_aspect_ratio == Fraction(4, 3)
    np.testing.assert_allclose(Video(path).times(), np.divide(WITH_A_GAP, 25), atol=1e-3)


def test_a_written_video_keeps_its_rate_and_takes_odd_sizes_and_several_clocks(tmp_path):
    rate = Fraction(30000, 1001)
    with writing_video(tmp_path / "out.mp4", rate) as add:
        for number, time in enumerate([None, None, 0, 1, 2, 0, 1, None]):
            add(numbered(5 * number, width=65), time and float(time / rate))
    capture = cv2.VideoCapture(str(tmp_path / "out.mp4"))
    assert capture.get(cv2.CAP_PROP_FPS) == pytest.approx(29.97, abs=0.01)
    shades = [capture.read()[1][:, :16].mean() for _ in range(8)]
    np.testing.assert_allclose(shades, np.arange(0, 160, 20), atol=4)


def test_a_full_disk_is_named_and_leaves_nothing(tmp_path, monkeypatch):
    def fail(*_):
        av.error.err_check(-errno.ENOSPC)

    monkeypatch.setattr(video_writer.VideoWriter, "_encode", fail)
    path = tmp_path / "out.mp4"
    with pytest.raises(UserError, match=r"out\.mp4 .* disk is full"), writing_video(path) as add:
        add(numbered(0))
    assert list(tmp_path.iterdir()) == []
