"""Generated lab video, for the demo and for tests: beetles in an arena, seen from above."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from inc_animal_pose.footage.geometry import Image, Points, to_xy
from mmfauna_data.labels import Animal, Labels, Skeleton
from mmfauna_data.labels.formats.coco_writer import write_labels
from mmfauna_data.pictures import VideoFrame
from mmfauna_data.video_writer import writing_video

WIDTH, HEIGHT = 320, 240
SKELETON = Skeleton.from_names(
    ["head", "thorax", "tail", "left_antenna", "right_antenna"],
    [("head", "thorax"), ("thorax", "tail"), ("head", "left_antenna"), ("head", "right_antenna")],
)
#: The individuals, each with the number of pale spots on its back.
SPOTS = {"plain": 0, "spotted": 2, "one-spot": 1}
_LENGTH = 44
#: OpenCV takes coordinates as whole numbers, with this many bits behind the point.
_SHIFT = 4


@dataclass(frozen=True)
class Recording:
    """A generated video, and the (frames, animals, K, 2) true keypoints in it."""

    video: Path
    names: Sequence[str]
    keypoints: NDArray[np.float32]

    def write_labels(self, path: Path, frames: Iterable[int]) -> Path:
        """Write the true keypoints of these frames as a COCO file, and return its path."""
        pictures = [
            VideoFrame(self.video, f"{self.video.stem}_{n:05d}", (WIDTH, HEIGHT), frame=n)
            for n in frames
        ]
        animals = (
            Animal.from_points(picture, "beetle", points, individual=name)
            for picture in pictures
            for name, points in zip(self.names, self.keypoints[picture.frame], strict=True)
        )
        write_labels(Labels(path, SKELETON, tuple(pictures), tuple(filter(None, animals))), path)
        return path


def write_arena(
    path: Path, frames: int, animals: int = 2, floor: int = 200, shell: int = 50, seed: int = 0
) -> Recording:
    """Write a video of up to three beetles. `floor` and `shell` are grey levels."""
    rng, names = np.random.default_rng(seed), list(SPOTS)[:animals]
    grain = cv2.GaussianBlur(rng.normal(0, 40, (HEIGHT, WIDTH)), (0, 0), 2)
    background = (floor + grain).clip(0, 255).astype(np.uint8)
    poses = _walk(rng, frames, animals)
    with writing_video(path) as add:
        for beetles in poses:
            image = background.copy()
            for name, pose in zip(names, beetles, strict=True):
                _draw(image, pose, shell, floor, SPOTS[name])
            add(np.dstack([image] * 3))
    return Recording(path, names, to_xy(poses))


def _walk(rng: np.random.Generator, frames: int, animals: int) -> Points:
    """(frames, animals, K) poses. A beetle turns away from the walls and from the others."""
    middle = complex(WIDTH, HEIGHT) / 2
    places = middle + 60 * np.exp(2j * np.pi * np.arange(animals) / animals)
    headings = np.exp(2j * np.pi * rng.random(animals))
    poses = []
    for frame in range(frames):
        apart = places[:, None] - places
        push = (apart / (abs(apart) + 1) * (abs(apart) < 1.2 * _LENGTH)).sum(axis=1)
        push -= (places - middle) / 70 * (abs(places - middle) > 70)
        turns = 0.12 * np.sign(np.angle(push / headings)) * (push != 0) + rng.normal(
            0, 0.08, animals
        )
        headings = headings * np.exp(1j * turns)
        places = places + 2 * headings + push
        sway = 0.55 + 0.3 * np.sin(0.3 * frame * np.array([1, 1.3]))
        antennae = 0.3 + 0.28 * np.exp(1j * sway * (-1, 1))
        body = np.array([0.3, 0.1, -0.45, *antennae])
        poses.append(places[:, None] + _LENGTH * headings[:, None] * body)
    return np.array(poses)


def _draw(image: Image, pose: Points, shell: int, floor: int, spots: int) -> None:
    def fixed(point: complex) -> tuple[int, int]:
        return round(point.real * 2**_SHIFT), round(point.imag * 2**_SHIFT)

    def disc(centre: complex, radius: float, level: int) -> None:
        size = round(radius * 2**_SHIFT)
        cv2.circle(image, fixed(centre), size, (level,), cv2.FILLED, cv2.LINE_AA, _SHIFT)

    head, thorax, tail, *antennae = pose
    for tip in antennae:
        cv2.line(image, fixed(head), fixed(tip), (shell,), 2, cv2.LINE_AA, _SHIFT)
    for share in np.linspace(0.15, 0.68, 8):
        disc(thorax + share * (tail - thorax), 8, shell)
    disc(thorax, 6, shell)
    disc(head, 4, shell)
    for spot in range(spots):
        disc(thorax + (0.3 + 0.35 * spot) * (tail - thorax), 3, floor)
