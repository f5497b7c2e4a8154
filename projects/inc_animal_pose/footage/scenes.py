"""Labelled frames as they are trained on and remembered: whole, with all of their animals."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from inc_animal_pose.datasets.crop import Crop, crop_each, encode_picture
from inc_animal_pose.footage.geometry import Image, ImagePyramid, Points, spans, to_complex
from inc_animal_pose.footage.layout import Camera
from mmfauna_data.fingerprint import Fingerprint
from mmfauna_data.images import to_grey
from mmfauna_data.labels import Animal, Labels, Picture
from mmfauna_data.labels.split import place_in_video

#: A frame is halved before it is stored for as long as its animals stay this many pixels long.
_ENOUGH_LENGTH = 320
_SHORTEST_ANIMAL = 16.0


def lengths_by_recording(labels: Labels) -> dict[Hashable, np.ndarray]:
    """For each recording that has animals, their (N,) lengths in pixels."""
    recordings: dict[Hashable, list[Animal]] = defaultdict(list)
    for picture, animals in labels.by_picture().items():
        recordings[_recording_of(picture)] += animals
    return {name: _animal_lengths(animals) for name, animals in recordings.items() if animals}


def _recording_of(picture: Picture) -> Hashable:
    """What the pictures of one recording have in common."""
    place = place_in_video(picture)
    return (place[0] if place else picture.path.parent), picture.fingerprint.size


def _animal_lengths(animals: Sequence[Animal]) -> np.ndarray:
    """(N,) each animal's length: the span of its points, or its box's if it has a single point."""
    lengths = spans(to_complex(np.array([_points(animal) for animal in animals])))
    boxes = np.array([(animal.box[2:] - animal.box[:2]).max() for animal in animals])
    return np.where(lengths > 0, lengths, boxes)


def cut_scenes(labels: Labels) -> list[Crop]:
    """A crop for each animal, whose image is its whole frame and is shared with its neighbours.

    Its box is a square about the animal, as long as the animals of its recording usually are.
    """
    usual_length = {
        recording: max(float(np.median(lengths)), _SHORTEST_ANIMAL)
        for recording, lengths in lengths_by_recording(labels).items()
    }

    def cut(animals: list[Animal], pixels: Image) -> Iterator[Crop]:
        picture = animals[0].picture
        length = usual_length[_recording_of(picture)]
        level = max(int(np.log2(length / _ENOUGH_LENGTH)), 0)
        image, scale = encode_picture(ImagePyramid(pixels).level(level)), 0.5**level
        poses = (np.array([_points(animal) for animal in animals]) + 0.5) * scale - 0.5
        for index, animal in enumerate(animals):
            centre, reach = np.rint(np.nanmean(poses[index], axis=0)), round(length * scale / 2)
            yield Crop(
                animal.species,
                image,
                np.concatenate([centre - reach, centre + reach]),
                np.nan_to_num(poses[index]),
                animal.labelled,
                picture.fingerprint.to_text(),
                individual=animal.individual,
                boxed=False,
                scale=scale,
                neighbours=np.delete(poses, index, axis=0),
            )

    return crop_each(labels, cut)


@dataclass(frozen=True, eq=False)
class Scene:
    """One of the crops that `cut_scenes` makes, read for training."""

    crop: Crop

    @cached_property
    def poses(self) -> Points:
        """(N, K) the crop's own animal and then its neighbours, in the stored image's pixels."""
        own = np.where(self.crop.labelled[:, None], self.crop.keypoints, np.nan)
        neighbours = () if self.crop.neighbours is None else self.crop.neighbours
        return to_complex(np.array([own, *neighbours], float))

    @cached_property
    def camera(self) -> Camera:
        """That of its recording, in the pixels of the original frames."""
        length = float(self.crop.box[2] - self.crop.box[0]) / self.scale
        return Camera(*Fingerprint.from_text(self.crop.picture).size, length)

    @property
    def scale(self) -> float:
        """The stored image's pixels per pixel of the original frame."""
        return self.crop.scale or 1.0

    def length_under(self, cameras: Sequence[Camera]) -> float:
        """An animal's length in the stored image, by the first of `cameras` like its own."""
        return next(filter(self.camera.resembles, cameras)).animal_length * self.scale

    def pixels(self, colour: bool) -> Image:
        """Decode the image, as RGB or as grey."""
        rgb = self.crop.pixels()
        return rgb if colour else to_grey(rgb)


def _points(animal: Animal) -> np.ndarray:
    return np.where(animal.labelled[:, None], animal.keypoints, np.nan).astype(np.float32)
