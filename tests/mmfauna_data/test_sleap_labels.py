"""SLEAP's files, written and read back by sleap-io."""

import itertools
import shutil

import cv2
import h5py
import numpy as np
import pytest
import sleap_io

from mmfauna_data.labels import read_labels
from mmfauna_data.pictures import read_pictures
from mmfauna_data.video_writer import writing_video

SKELETON = sleap_io.Skeleton(["nose", "left_ear", "right_ear"], [("nose", "right_ear")])
POINTS = np.array([[10.5, 20], [30, 10], [np.nan, np.nan]])
FRAMES = np.stack(
    [
        cv2.resize(np.random.default_rng(seed).integers(0, 256, (4, 4, 3), np.uint8), (64, 48))
        for seed in range(12)
    ]
)


def as_video(folder, times=None):
    with writing_video(folder / "a.mp4") as add:
        for pixels, time in zip(FRAMES, times or [None] * len(FRAMES), strict=True):
            add(pixels, time)
    return sleap_io.Video.from_filename(str(folder / "a.mp4"), grayscale=False)


def as_images(folder):
    paths = [str(folder / f"{number}.png") for number in range(len(FRAMES))]
    for path, pixels in zip(paths, FRAMES, strict=True):
        cv2.imwrite(path, pixels)
    return sleap_io.Video.from_filename(paths)


def as_stack(folder):
    cv2.imwritemulti(str(folder / "a.tif"), list(FRAMES), [cv2.IMWRITE_TIFF_COMPRESSION, 1])
    return sleap_io.Video.from_filename(str(folder / "a.tif"))


def as_array(folder, layout="channels_last"):
    with h5py.File(folder / "a.h5", "w") as file:
        file["box"] = FRAMES if layout == "channels_last" else FRAMES.transpose(0, 3, 2, 1)
    return sleap_io.Video.from_filename(str(folder / "a.h5"), dataset="box", input_format=layout)


def instance(points=POINTS, skeleton=SKELETON, **options):
    return sleap_io.Instance.from_numpy(points, skeleton, **options)


def saved(folder, frames, embed=False):
    path = folder / "labels.slp"
    sleap_io.save_slp(sleap_io.Labels(frames), str(path), embed=embed, verbose=False)
    return path


@pytest.mark.parametrize(
    ("store", "crop", "embed"),
    [
        *itertools.product([as_video, as_images], [None, (-6, 10, 40, 60)], [False, True]),
        (as_stack, None, False),
        (as_array, (8, 4, 50, 40), False),
        (lambda folder: as_array(folder, "channels_first"), None, False),
    ],
)
def test_pictures_are_those_that_sleap_io_shows(tmp_path, store, crop, embed):
    (media := tmp_path / "media").mkdir()
    video = store(media).crop(crop) if crop else store(media)
    path = saved(tmp_path, [sleap_io.LabeledFrame(video, n, [instance()]) for n in (9, 2)], embed)
    expected = [frame.image for frame in sleap_io.load_slp(str(path))]
    video.close()
    if embed:
        shutil.rmtree(media)
    labels = read_labels(path)
    pixels = dict(read_pictures(labels.pictures))
    for animal, theirs in zip(labels.animals, expected, strict=True):
        np.testing.assert_array_equal(animal.points, POINTS)
        np.testing.assert_allclose(pixels[animal.picture], theirs, atol=3)
        assert (animal.picture.height, animal.picture.width) == theirs.shape[:2]
    assert labels.notes == () and labels.skeleton.edges == (("nose", "right_ear"),)


def test_tracks_are_identities_and_what_is_not_a_label_is_noted(tmp_path):
    video = as_images(tmp_path)
    predicted = sleap_io.PredictedInstance.from_numpy(POINTS, SKELETON)
    instances = [instance(track=sleap_io.Track("female")), instance(), instance(POINTS * np.nan)]
    frames = [
        sleap_io.LabeledFrame(video, 0, instances),
        sleap_io.LabeledFrame(video, 1, [predicted]),
        sleap_io.LabeledFrame(video, 2, [], is_negative=True),
    ]
    labels = read_labels(saved(tmp_path, frames))
    assert [animal.individual for animal in labels.animals] == ["female", None]
    assert [picture.name for picture in labels.pictures] == ["0.png", "2.png"]
    assert labels.notes == (
        "Predicted instances are not labels: 1 left out.",
        "Instances with no visible point: 1 left out.",
    )


def test_each_of_several_skeletons_is_a_species(tmp_path):
    mouse = sleap_io.Skeleton(SKELETON.node_names, name="Mouse")
    cricket = sleap_io.Skeleton(["head", "abdomen"], name="cricket")
    instances = [instance(skeleton=mouse), instance(POINTS[:2], cricket)]
    labels = read_labels(
        saved(tmp_path, [sleap_io.LabeledFrame(as_images(tmp_path), 0, instances)])
    )
    assert labels.species == ("mouse", "cricket")
    assert labels.skeleton_of("cricket").keypoints == ("head", "abdomen")


@pytest.mark.parametrize(("shape", "turns"), [((12, 64, 48, 3), -1), ((12, 48, 64, 3), 0)])
def test_a_rotated_video_is_turned_only_if_it_was_when_labelled(tmp_path, shape, turns):
    path = as_video(tmp_path).filename
    with (tmp_path / "a.mp4").open(
        "r+b"
    ) as file:  # A quarter turn clockwise, in the track's header.
        file.seek(file.read().rindex(b"tkhd") + 44)
        file.write(np.array([0, 1 << 16, 0, -1 << 16, 0], ">i4").tobytes())
    stored = {"type": "MediaVideo", "filename": path, "shape": shape}
    video = sleap_io.Video(path, backend_metadata=stored, open_backend=False)
    labels = read_labels(saved(tmp_path, [sleap_io.LabeledFrame(video, 3, [instance()])]))
    assert np.abs(labels.pictures[0].read() - np.rot90(FRAMES[3], turns).astype(int)).mean() < 8


def test_a_varying_frame_rate_is_noted_with_the_cure(tmp_path):
    video = as_video(tmp_path, [number / 25 + (number > 3) for number in range(len(FRAMES))])
    labels = read_labels(saved(tmp_path, [sleap_io.LabeledFrame(video, 6, [instance()])]))
    errors = np.abs(FRAMES.astype(int) - labels.pictures[0].read()).mean(axis=(1, 2, 3))
    assert errors.argmin() == 6
    assert "SLEAP seeks by time" in labels.notes[0] and "ffmpeg -r 25 -i" in labels.notes[0]
