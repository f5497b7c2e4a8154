"""What later steps do to the held-out frames of a video. No network is trained here."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from inc_animal_pose.engine.held_out import take_in
from inc_animal_pose.storage.learned import Learned
from inc_animal_pose.storage.network import Description
from mmfauna_data.images import write_image
from mmfauna_data.labels import Animal, Labels, Picture, Skeleton
from mmfauna_data.pictures import VideoFrame
from mmfauna_data.video_writer import writing_video

SKELETON = Skeleton(("nose", "tail"))
FIRST = range(0, 1000, 25)


def frames(folder, numbers, shift=0, ground=30):
    """Labels on extracted frames. A frame's number decides where its animal is."""
    animals = []
    for number in numbers:
        nose = np.array([10 + number % 37 * 4, 10 + number // 37 * 4])
        pixels = np.full((130, 170, 3), ground, np.uint8)
        path = folder / f"img{number:04d}.png"
        write_image(path, cv2.circle(pixels, nose.tolist(), 5, (255,) * 3, -1))
        points = np.float32([nose, nose + 4 + shift])
        animals.append(Animal.from_points(Picture(path, path.name), "mouse", points))
    return Labels(folder, SKELETON, tuple(a.picture for a in animals), tuple(animals))


def step(learned, labels, val=None):
    """What is learned after the step, and the numbers of the frames that it trains on."""
    match = learned.description.match(labels, "mouse", None)
    learned = replace(learned, description=learned.description.with_labels(labels, match))
    learned, training = take_in(learned, labels, val, seed=0)
    return learned, {int(picture.path.stem[3:]) for picture in training.pictures}


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """What is learned after one step, and the frames that were held out."""
    labels = frames(tmp_path_factory.mktemp("first") / "day1", FIRST)
    learned, trained = step(Learned(Description({"kind": "footage"}, SKELETON)), labels)
    held = sorted(set(FIRST) - trained)
    assert len(held) == len(learned.held_out) == 4
    return learned, held


def test_a_held_out_frame_that_is_corrected_alone_is_trained_on(first, tmp_path, capsys):
    learned, held = first
    learned, trained = step(learned, frames(tmp_path / "day1", held[:1], shift=3))
    assert trained == {held[0]} and len(learned.held_out) == 3
    assert f"img{held[0]:04d}.png" in capsys.readouterr().err


def test_one_among_others_gets_its_new_labels_and_is_named(first, tmp_path, capsys):
    learned, held = first
    learned, trained = step(learned, frames(tmp_path / "day1", FIRST, shift=3))
    assert trained == set(FIRST) - set(held)
    assert [np.ptp(crop.keypoints[:, 0]) for crop in learned.held_out] == [7] * 4
    assert f"not trained on (4): img{held[0]:04d}.png" in capsys.readouterr().err


@pytest.mark.parametrize("with_val", [False, True])
def test_a_new_frame_is_trained_on_and_its_neighbour_is_not_scored(
    first, tmp_path, capsys, with_val
):
    learned, held = first
    val = frames(tmp_path / "day2", [990]) if with_val else None
    later, trained = step(learned, frames(tmp_path / "day1", [held[1] + 2]), val)
    assert trained == {held[1] + 2}
    assert list(later.held_out) == [learned.held_out[n] for n in (0, 2, 3)]
    assert f"frame {held[1]} of day1" in capsys.readouterr().err


@pytest.mark.parametrize(("folder", "ground"), [("day2", 30), ("day1", 120)])
def test_the_same_number_in_another_recording_is_no_neighbour(first, tmp_path, folder, ground):
    learned, held = first
    later, _ = step(learned, frames(tmp_path / folder, [held[1] + 2], ground=ground))
    assert later.held_out == learned.held_out


def test_densely_labelled_frames_keep_their_stretch_when_given_again(tmp_path):
    labels = frames(tmp_path / "day1", range(0, 120, 3))
    learned, trained = step(Learned(Description({"kind": "footage"}, SKELETON)), labels)
    assert step(learned, labels)[1] == trained and len(trained) == 36


def test_frames_near_trained_ones_are_not_held_out_later(first, tmp_path):
    learned, _ = first
    beside = [number + 2 for number in FIRST]
    learned, trained = step(learned, frames(tmp_path / "day1", beside))
    assert trained == set(beside) and not learned.held_out


def test_a_frame_of_the_video_is_near_those_extracted_from_it(first, tmp_path):
    learned, held = first
    (animal,) = frames(tmp_path, [held[0] + 1]).animals
    pixels = animal.picture.read()
    with writing_video(tmp_path / "day1.mp4") as add:
        for _ in range(held[0] + 2):
            add(pixels)
    frame = VideoFrame(tmp_path / "day1.mp4", "frame", frame=held[0] + 1)
    labels = Labels(tmp_path, SKELETON, (frame,), (replace(animal, picture=frame),))
    later, training = take_in(learned, labels, None, seed=0)
    assert training.pictures == (frame,) and later.held_out == learned.held_out[1:]
