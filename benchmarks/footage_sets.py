"""The lab data sets, each as labels to learn from, labels to score on and a video to time."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mmfauna_data.labels import Labels, read_labels
from mmfauna_data.pictures import VideoFrame

NAMES = ("openfield", "openfield-10", "mirror-mouse", "flies", "bees", "mice")
FLY_TEST_FRAMES = range(1225, 1375)
#: Frames that are in neither the training file nor the test stretch.
_FLY_TUNING_FRAMES = {
    *range(50, 1000, 100),
    *range(1195, 1222, 2),
    *range(1378, 1398, 2),
    *range(1404, 1496, 8),
}


@dataclass(frozen=True)
class FootageSet:
    train: Labels
    test: Labels
    video: Path


def footage_set(name: str, data: Path, tuning: bool = False) -> FootageSet:
    """With `tuning`, the test labels are left alone and others take their place."""
    if name == "flies":
        clip = read_subjects(data / "flies/clip.slp")
        wanted = _FLY_TUNING_FRAMES if tuning else FLY_TEST_FRAMES
        test = clip.keeping(a for a in clip.animals if frame_of(a.picture) in wanted)
        return FootageSet(read_subjects(data / "flies/train.slp"), test, data / "flies/clip.mp4")
    if name == "mice":
        return FootageSet(
            *_split(read_subjects(data / "mice/labels.slp"), 7), data / "mice/mice.mp4"
        )
    if name == "bees":
        train, test = (read_subjects(data / f"bees/{part}.json") for part in ("train", "val"))
        video = data / "bees/images"
    elif name == "mirror-mouse":
        tables = (data / f"{name}/CollectedData_{part}.csv" for part in ("train", "test"))
        train, test = map(read_subjects, tables)
        video = data / "mirror-mouse/videos/test_vid.mp4"
    else:
        train, test = _split(read_subjects(data / "openfield"), 90)
        video = data / "openfield/videos/m3v1mp4.mp4"
    if tuning:
        train, test = _split(train, round(0.8 * len(train.pictures)))
    return FootageSet(_split(train, 10)[0] if name == "openfield-10" else train, test, video)


def frame_of(picture: object) -> int:
    assert isinstance(picture, VideoFrame)
    return picture.frame


def read_subjects(path: Path) -> Labels:
    labels = read_labels(path)
    return replace(labels, animals=tuple(replace(a, species="subject") for a in labels.animals))


def _split(labels: Labels, count: int) -> tuple[Labels, Labels]:
    """`count` pictures at random, and the rest."""
    pictures = sorted(labels.pictures, key=lambda picture: picture.name)
    first = {pictures[i] for i in np.random.default_rng(0).permutation(len(pictures))[:count]}
    return (
        labels.keeping(animal for animal in labels.animals if animal.picture in first),
        labels.keeping(animal for animal in labels.animals if animal.picture not in first),
    )
