"""Deep pixels and orientation tags."""

import av
import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from mmfauna_data.frames import FrameSource
from mmfauna_data.images import image_size, read_image
from mmfauna_data.pictures import Picture, VideoFrame


def scene(floor=3000, animal=500, lamp=None):
    """A 16-bit frame with an animal in the middle, and a lamp in a corner if it is lit."""
    values = np.full((48, 64), floor, np.uint16)
    values[20:30, 25:40] = animal
    values[:8, :8] = lamp or floor
    return values


def contrast(pixels):
    return abs(int(pixels[40, 50, 0]) - int(pixels[25, 30, 0]))


def with_hot_pixels(values):
    values[0, 0] = values[10, 50] = values[40:42, 3:5] = 65535
    return values


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("grey.png", scene()),
        ("hot.tif", with_hot_pixels(scene())),
        ("colour.png", np.dstack([scene()] * 3)),
        ("colour.tif", np.dstack([scene()] * 3)),
    ],
)
def test_twelve_bits_are_scaled_by_their_depth(tmp_path, name, values):
    cv2.imwrite(str(tmp_path / name), values)
    pixels = read_image(tmp_path / name)
    assert pixels[40, 50].tolist() == [round(3000 / 4095 * 255)] * 3
    assert pixels[25, 30].tolist() == [round(500 / 4095 * 255)] * 3


def test_deep_colour_is_rgb(tmp_path):
    cv2.imwrite(str(tmp_path / "red.png"), np.full((8, 8, 3), (0, 0, 4095), np.uint16))
    assert read_image(tmp_path / "red.png")[0, 0].tolist() == [255, 0, 0]


@pytest.mark.parametrize(
    "values",
    [scene(29600, 30500), with_hot_pixels(scene(7900, 8100)), scene(215, 365).astype("f4") / 10],
)
def test_a_thermal_range_is_stretched(tmp_path, values):
    cv2.imwrite(str(tmp_path / "a.tif"), values)
    assert contrast(read_image(tmp_path / "a.tif")) > 200


def as_images(folder, frames):
    for number, values in enumerate(frames):
        cv2.imwrite(str(folder / f"cam_{number}.tif"), values)
    return [Picture(folder / f"cam_{number}.tif", "") for number in range(len(frames))]


def as_stack(folder, frames):
    cv2.imwritemulti(str(folder / "a.tif"), frames)
    return [VideoFrame(folder / "a.tif", "", frame=number) for number in range(len(frames))]


def as_video(folder, frames):
    with av.open(str(folder / "a.mkv"), "w") as container:
        stream = container.add_stream("ffv1", 25, width=64, height=48, pix_fmt="gray16le")
        for values in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(values, "gray16le")))
        container.mux(stream.encode(None))
    return [VideoFrame(folder / "a.mkv", "", frame=number) for number in range(len(frames))]


@pytest.mark.parametrize("store", [as_images, as_stack, as_video])
@pytest.mark.parametrize(("floor", "animal", "lamp"), [(1800, 200, 4000), (29600, 30200, 30600)])
def test_a_recording_has_one_scale_in_training_and_prediction(tmp_path, store, floor, animal, lamp):
    frames = [scene(floor, animal, lamp if number in (4, 5) else None) for number in range(6)]
    frames[2] = with_hot_pixels(frames[2])
    labelled = store(tmp_path, frames)
    predicted = list(FrameSource.find(tmp_path).frames())
    assert len({frame.pixels[40, 50, 0] for frame in predicted}) == 1
    for picture, frame in zip(labelled, predicted, strict=True):
        np.testing.assert_array_equal(picture.read(), frame.pixels)
        np.testing.assert_array_equal(frame.grey, frame.pixels[..., 0])
        assert contrast(frame.pixels) > 90


def test_other_recordings_in_the_folder_keep_their_own_scale(tmp_path):
    as_images(tmp_path, [scene(), scene()])
    cv2.imwrite(str(tmp_path / "thermal_0.tif"), scene(29600, 30500))
    assert all(contrast(frame.pixels) > 150 for frame in FrameSource.find(tmp_path).frames())


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_the_orientation_tag_is_applied_as_by_opencv_or_ignored(tmp_path, suffix, orientation):
    stored = np.random.default_rng(0).integers(0, 256, (6, 9, 3), np.uint8)
    exif, path = Image.Exif(), tmp_path / f"a{suffix}"
    exif[ExifTags.Base.Orientation] = orientation
    for file in {path, tmp_path / "a.png"}:
        Image.fromarray(stored).save(file, exif=exif)
    upright = cv2.imread(str(tmp_path / "a.png"))[..., ::-1]
    np.testing.assert_array_equal(read_image(path), upright)
    np.testing.assert_array_equal(Picture(path, "", upright=False).read(), stored)
    assert image_size(path) == upright.shape[1::-1] and image_size(path, upright=False) == (9, 6)
    if upright.shape != stored.shape:  # The stated size shows which one was labelled.
        np.testing.assert_array_equal(Picture(path, "", (9, 6)).read(), stored)
        np.testing.assert_array_equal(Picture(path, "", (6, 9)).read(), upright)
