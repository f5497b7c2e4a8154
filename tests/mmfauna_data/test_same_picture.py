"""Fingerprints, and the split that rests on them."""

import itertools
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

from mmfauna_data.fingerprint import Fingerprint, FingerprintIndex, group_matches
from mmfauna_data.frames import FrameSource
from mmfauna_data.images import write_image
from mmfauna_data.labels import Animal, Labels, Skeleton, split_labels
from mmfauna_data.pictures import Picture, VideoFrame
from mmfauna_data.video_writer import writing_video


def texture(seed, size=(64, 48), cells=12):
    coarse = np.random.default_rng(seed).integers(0, 256, (cells, cells, 3), np.uint8)
    return cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC)


def arena(step, size):
    """A dark animal 9 pixels across, which moves by 5 at each step."""
    return cv2.circle(texture(0, size) // 4 + 150, (99 + 4 * step, 50 + 3 * step), 4, (40,) * 3, -1)


def as_jpeg(pixels, quality):
    _, encoded = cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])
    return cv2.imdecode(encoded, cv2.IMREAD_COLOR)[..., ::-1].copy()


@pytest.mark.parametrize("quality", [95, 75, 50])
def test_a_picture_saved_again_is_the_same(quality):
    for pixels in (texture(1, (333, 250), 40), texture(2, (1100, 900), 99), arena(0, (640, 480))):
        stored = Fingerprint.from_text(Fingerprint.of(pixels).to_text())
        assert stored.matches(Fingerprint.of(as_jpeg(pixels, quality)))
        assert not stored.matches(Fingerprint.of(pixels[:, ::-1].copy()))


def test_a_resized_copy_is_the_same():
    pixels = texture(1, (640, 480))
    assert Fingerprint.of(pixels).matches(Fingerprint.of(cv2.resize(pixels, (400, 300))))


@pytest.mark.parametrize("size", [(640, 480), (2048, 1536)])
def test_a_small_animal_that_moved_makes_another_picture(size):
    frames = [arena(step, size) for step in range(30)]
    fingerprints = [Fingerprint.of(pixels) for pixels in (*frames, as_jpeg(frames[7], 75))]
    assert group_matches(fingerprints) == [[n, 30] if n == 7 else [n] for n in range(30)]


def test_the_index_agrees_with_comparing_every_pair():
    pictures = [arena(step // 3, (256, 200)) for step in range(60)]
    pictures += [as_jpeg(pictures[9], 60), cv2.resize(pictures[9], (128, 100)), texture(1)]
    fingerprints = [Fingerprint.of(pixels) for pixels in pictures]
    index = FingerprintIndex(fingerprints)
    for one in fingerprints:
        assert index.find(one) == [n for n, other in enumerate(fingerprints) if one.matches(other)]
    assert fingerprints[0] not in FingerprintIndex([])


@pytest.mark.parametrize("text", ["", "not base64!", "AAAA"])
def test_damaged_text_is_refused(text):
    with pytest.raises(ValueError):
        Fingerprint.from_text(text)


def test_a_frame_that_another_program_extracted_is_the_same(tmp_path):
    with writing_video(tmp_path / "a.mp4") as add:
        for step in range(3):
            add(arena(step, (320, 240)))
    cv2.imwrite(str(tmp_path / "img0.png"), cv2.VideoCapture(str(tmp_path / "a.mp4")).read()[1])
    extracted = Picture(tmp_path / "img0.png", "").fingerprint
    frames = FrameSource.find(tmp_path / "a.mp4").frames()
    assert [extracted.matches(Fingerprint.of(f.grey)) for f in frames] == [True, False, False]


def labelled(pictures, species=("mouse",)):
    animals = [Animal.from_points(p, name, np.ones((1, 2))) for p in pictures for name in species]
    return Labels(Path("labels"), Skeleton(("nose",)), tuple(pictures), tuple(animals))


def images(folder, names):
    for seed, name in enumerate(names):
        write_image(folder / name, texture(seed))
    return [Picture(folder / name, name) for name in names]


@pytest.fixture(scope="module")
def video_frames(tmp_path_factory):
    path = tmp_path_factory.mktemp("split") / "a.mp4"
    with writing_video(path) as add:
        for seed in range(200):
            add(texture(seed))
    return [VideoFrame(path, f"a.mp4/{number:06d}", frame=number) for number in range(200)]


def held_out(labels, fraction, seed):
    train, held = split_labels(labels, fraction, seed)
    assert set(train.pictures).isdisjoint(held.pictures)
    assert len(train.animals) + len(held.animals) == len(labels.animals)
    return held.pictures


@pytest.mark.parametrize("species", [("mouse",), ("mouse", "rat")])
def test_one_stretch_of_a_video_is_held_out(video_frames, species):
    for seed in range(5):
        numbers = [frame.frame for frame in held_out(labelled(video_frames, species), 0.1, seed)]
        assert numbers == list(range(numbers[0], numbers[0] + 20))


def test_a_burst_of_neighbouring_frames_stays_whole(video_frames):
    bursts = [video_frames[start : start + 6] for start in range(0, 200, 25)]
    labels = labelled(list(itertools.chain(*bursts)))
    chosen = [list(held_out(labels, 0.1, seed)) for seed in range(8)]
    assert all(burst in bursts for burst in chosen) and len({b[0] for b in chosen}) > 1


def test_something_is_held_out_of_many_crowded_frames(video_frames):
    assert len(held_out(labelled(video_frames, ["bee"] * 50), 20 / (200 * 50), 0)) == 1


def test_extracted_frames_are_held_out_in_a_stretch_of_each_video(tmp_path):
    names = [f"labeled-data/{video}/img{n}.png" for video in "ab" for n in range(90, 110)]
    pictures = images(tmp_path, names)
    for seed in range(5):
        chosen = held_out(labelled(pictures), 0.2, seed)
        assert set(chosen) == set(held_out(labelled(pictures[::-1]), 0.2, seed))
        for stretch in np.reshape([pictures.index(picture) for picture in chosen], (2, 4)):
            assert np.diff(stretch).tolist() == [1, 1, 1]


@pytest.mark.parametrize("pattern", ["cat{}.png", "img{}.png"])
def test_duplicates_stay_on_one_side(tmp_path, pattern):
    pictures = images(tmp_path, [pattern.format(number) for number in range(9)])
    copy = replace(pictures[4], path=tmp_path / "saved_again.jpg", name="saved_again.jpg")
    write_image(copy.path, pictures[4].read())
    sides = set()
    for seed in range(12):
        chosen = held_out(labelled([*pictures, copy]), 0.3, seed)
        assert len(chosen) in (2, 3) and (copy in chosen) == (pictures[4] in chosen)
        sides.add(copy in chosen)
    assert sides == {True, False}
