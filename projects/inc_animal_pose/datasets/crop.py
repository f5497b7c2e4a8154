"""One animal cut from its picture, which is all that training and the memory ever see of it."""

import hashlib
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from inc_animal_pose.run_cache import shared
from mmfauna_data.images import decode_image, frame_box
from mmfauna_data.labels import Animal, Labels, Picture
from mmfauna_data.progress import progress

#: A crop's side over its box's longer side. The surroundings leave room for augmentation.
CONTEXT = 1.5
_JPEG = (".jpg", (cv2.IMWRITE_JPEG_QUALITY, 95))
_PNG = (".png", (cv2.IMWRITE_PNG_COMPRESSION, 1))


@dataclass(frozen=True)
class Window:
    """The square about a box, shrunk so that the box is at most `resolution` pixels long."""

    origin: NDArray[np.int64]
    side: int
    size: int

    @classmethod
    def around(cls, box: NDArray[np.floating], resolution: int) -> "Window":
        side = max(int(np.ceil(CONTEXT * (box[2:] - box[:2]).max())), 2)
        origin = np.rint((box[:2] + box[2:] - side + 1) / 2).astype(np.int64)
        return cls(origin, side, min(side, round(CONTEXT * resolution)))

    def cut(self, image: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """The window's pixels, (size, size, 3), with zeros beyond the image."""
        # Copying every `stride`th pixel bounds the canvas, however large the box.
        stride = max(self.side // (4 * self.size), 1)
        side = round(self.side / stride)
        shift = np.column_stack([stride * np.eye(2), self.origin + (stride - 1) // 2])
        flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
        canvas = cv2.warpAffine(image, shift, (side, side), flags=flags)
        return np.asarray(cv2.resize(canvas, (self.size,) * 2, interpolation=cv2.INTER_AREA))

    def inward(self, points: NDArray[np.floating]) -> NDArray[np.float32]:
        """Image coordinates, as (..., 2) points or a box, in the window's pixels."""
        moved = (points.reshape(-1, 2) - self.origin + 0.5) * (self.size / self.side) - 0.5
        return moved.reshape(points.shape).astype(np.float32)

    def outward(self, points: NDArray[np.floating]) -> NDArray[np.float32]:
        """The inverse of `inward`, for (..., 2) points."""
        return ((points + 0.5) * (self.side / self.size) - 0.5 + self.origin).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Crop:
    """An animal's own square image and labels. It needs no other file.

    Attributes:
        image: The bytes of a JPEG or PNG file.
        box: (4,) xmin, ymin, xmax, ymax, in the crop's pixels.
        keypoints: (K, 2), zero where not labelled.
        labelled: (K,).
        picture: A digest of the picture that it came from.
        scene: The whole frame, for an animal that the model must also find by itself.
    """

    species: str
    image: bytes
    box: NDArray[np.float32]
    keypoints: NDArray[np.float32]
    labelled: NDArray[np.bool_]
    picture: str
    scene: "Crop | None" = None

    @cached_property
    def key(self) -> str:
        """Identifies the animal, whatever its labels."""
        return hashlib.sha256(self.image + self.box.tobytes()).hexdigest()[:16]

    @property
    def nbytes(self) -> int:
        """What storing it takes."""
        labels = self.box.nbytes + self.keypoints.nbytes + self.labelled.nbytes
        return len(self.image) + labels + (self.scene.nbytes if self.scene else 0)

    def pixels(self) -> NDArray[np.uint8]:
        """Decode the image as RGB."""
        return decode_image(self.image)

    def extended(self, count: int) -> "Crop":
        """The same animal on a skeleton that has grown to `count` keypoints."""
        added = count - len(self.labelled)
        return replace(
            self,
            keypoints=np.pad(self.keypoints, ((0, added), (0, 0))),
            labelled=np.pad(self.labelled, (0, added)),
            scene=self.scene and self.scene.extended(count),
        )


def with_scenes(crops: Sequence[Crop]) -> list[Crop]:
    """The crops, then the whole frames of those that have one."""
    return [*crops, *(crop.scene for crop in crops if crop.scene)]


def picture_digest(picture: Picture) -> str:
    """Identifies a picture by its content, whatever its name."""
    return hashlib.sha256(picture.overview[1].tobytes()).hexdigest()[:16]


def cut_crops(
    labels: Labels, resolution: int, *, lossless: bool = False, scenes: Iterable[str] = ()
) -> list[Crop]:
    """Cut out every animal, in the file's order. The species in `scenes` keep their frames too."""
    arguments = labels, resolution, lossless, frozenset(scenes)
    return list(shared(arguments, _cut_all, *arguments))


def _cut_all(
    labels: Labels, resolution: int, lossless: bool, with_scene: frozenset[str]
) -> list[Crop]:
    def cut(animal: Animal, pixels: NDArray[np.uint8], box: NDArray[np.float32]) -> Crop:
        window = Window.around(box, resolution)
        suffix, options = _PNG if lossless else _JPEG
        _, image = cv2.imencode(suffix, window.cut(pixels)[..., ::-1], options)
        keypoints = window.inward(animal.keypoints) * animal.labelled[:, None]
        digest = picture_digest(animal.picture)
        return Crop(
            animal.species, image.tobytes(), window.inward(box), keypoints, animal.labelled, digest
        )

    def cut_picture(animals: list[Animal]) -> dict[Animal, Crop]:
        pixels = animals[0].picture.read()
        crops = {animal: cut(animal, pixels, animal.box) for animal in animals}
        for animal in animals:
            if animal.species in with_scene:
                crops[animal] = replace(crops[animal], scene=cut(animal, pixels, frame_box(pixels)))
        return crops

    groups = [animals for animals in labels.by_picture().values() if animals]
    crops: dict[Animal, Crop] = {}
    with ThreadPoolExecutor(4) as pool:
        for found in progress(pool.map(cut_picture, groups), "Cropping", len(groups)):
            crops |= found
    return [crops[animal] for animal in labels.animals]
