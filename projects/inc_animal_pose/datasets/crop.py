"""One animal cut from its picture, which is all that training and the memory ever see of it."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from inc_animal_pose.run_cache import make_once
from mmfauna_data.images import decode_image, frame_box
from mmfauna_data.labels import Animal, Labels
from mmfauna_data.pictures import read_pictures
from mmfauna_data.progress import progress

#: A crop's side over its box's longer side. The surroundings leave room for augmentation.
CONTEXT = 1.5
_JPEG = (".jpg", (cv2.IMWRITE_JPEG_QUALITY, 95))
_FULL_COLOUR_JPEG = (
    ".jpg",
    (*_JPEG[1], cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444),
)
_FAST_PNG = (".png", (cv2.IMWRITE_PNG_COMPRESSION, 1))
_SMALL_PNG = (".png", (cv2.IMWRITE_PNG_COMPRESSION, 4))
#: A whole picture is stored without loss if that takes no more bytes than this.
_LARGEST_PNG = 500_000

Pixels = NDArray[np.uint8]


@dataclass(frozen=True)
class CropSquare:
    """The square about a box, shrunk so that the box is at most `resolution` pixels long.

    Attributes:
        origin: (2,) the x and y of its top left pixel in the picture.
        side: Its side in the picture's pixels.
        size: Its side once it is shrunk.
    """

    origin: NDArray[np.int64]
    side: int
    size: int

    @classmethod
    def around(cls, box: NDArray[np.floating], resolution: int) -> "CropSquare":
        side = max(int(np.ceil(CONTEXT * (box[2:] - box[:2]).max())), 2)
        origin = np.rint((box[:2] + box[2:] - side + 1) / 2).astype(np.int64)
        return cls(origin, side, min(side, round(CONTEXT * resolution)))

    def cut(self, image: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """The square's pixels, (size, size, 3), with zeros beyond the image."""
        # Copying every `stride`th pixel bounds the canvas, however large the box.
        stride = max(self.side // (4 * self.size), 1)
        side = round(self.side / stride)
        shift = np.column_stack([stride * np.eye(2), self.origin + (stride - 1) // 2])
        flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
        canvas = cv2.warpAffine(image, shift, (side, side), flags=flags)
        return np.asarray(cv2.resize(canvas, (self.size,) * 2, interpolation=cv2.INTER_AREA))

    def inward(self, points: NDArray[np.floating]) -> NDArray[np.float32]:
        """Image coordinates, as (..., 2) points or a box, in the square's pixels."""
        moved = (points.reshape(-1, 2) - self.origin + 0.5) * (self.size / self.side) - 0.5
        return moved.reshape(points.shape).astype(np.float32)

    def outward(self, points: NDArray[np.floating]) -> NDArray[np.float32]:
        """The inverse of `inward`, for (..., 2) points."""
        return ((points + 0.5) * (self.side / self.size) - 0.5 + self.origin).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Crop:
    """An animal's own image and labels. It needs no other file.

    Attributes:
        image: The bytes of a JPEG or PNG file.
        box: (4,) xmin, ymin, xmax, ymax, in the crop's pixels.
        keypoints: (K, 2), zero where not labelled.
        labelled: (K,).
        picture: The `Fingerprint` of the picture that it came from, as text. Format 1 has a digest.
        scene: The whole frame, for an animal that the model must also find by itself.
        individual: The animal's name, where its labels gave one.
        boxed: False where the labels had no box, and `box` was drawn around the keypoints.
        scale: The crop's pixels per pixel of the picture. Format 1 did not record it.
        neighbours: (M, K, 2) the other animals in the image, with NaN where not labelled.
    """

    species: str
    image: bytes
    box: NDArray[np.float32]
    keypoints: NDArray[np.float32]
    labelled: NDArray[np.bool_]
    picture: str
    scene: "Crop | None" = None
    individual: str | None = None
    boxed: bool = True
    scale: float | None = None
    neighbours: NDArray[np.float32] | None = None

    @cached_property
    def key(self) -> str:
        """Identifies the image and the box, whatever the species and the keypoints."""
        return hashlib.sha256(self.image + self.box.tobytes()).hexdigest()[:16]

    @property
    def label_bytes(self) -> int:
        """The size of its arrays."""
        arrays = (self.box, self.keypoints, self.labelled, self.neighbours)
        return sum(array.nbytes for array in arrays if array is not None)

    def pixels(self) -> NDArray[np.uint8]:
        """Decode the image as RGB."""
        return decode_image(self.image)

    def extended(self, count: int) -> "Crop":
        """The same animal on a skeleton that has grown to `count` keypoints."""
        added, neighbours = count - len(self.labelled), self.neighbours
        if neighbours is not None:
            neighbours = np.pad(neighbours, ((0, 0), (0, added), (0, 0)), constant_values=np.nan)
        return replace(
            self,
            keypoints=np.pad(self.keypoints, ((0, added), (0, 0))),
            labelled=np.pad(self.labelled, (0, added)),
            scene=self.scene and self.scene.extended(count),
            neighbours=neighbours,
        )

    def renamed(self, species: str) -> "Crop":
        """The same animal as another species."""
        return replace(self, species=species, scene=self.scene and self.scene.renamed(species))


def with_scenes(crops: Sequence[Crop]) -> list[Crop]:
    """The crops, then the whole frames of those that have one."""
    return [*crops, *(crop.scene for crop in crops if crop.scene)]


def cut_crops(
    labels: Labels, resolution: int, *, lossless: bool = False, scenes: Iterable[str] = ()
) -> list[Crop]:
    """Cut out every animal, in the file's order. The species in `scenes` keep their frames too."""
    arguments = labels, resolution, lossless, frozenset(scenes)
    return list(make_once(arguments, _cut_all, *arguments))


def crop_each(labels: Labels, cut: Callable[[list[Animal], Pixels], Iterable[Crop]]) -> list[Crop]:
    """Read each picture once, and `cut` one crop for each of its animals. In the file's order."""
    groups = {picture: animals for picture, animals in labels.by_picture().items() if animals}
    crops: dict[Animal, Crop] = {}
    for picture, pixels in progress(read_pictures(groups), "Cropping", len(groups)):
        crops.update(zip(groups[picture], cut(groups[picture], pixels), strict=True))
    return [crops[animal] for animal in labels.animals]


def whole_pictures(labels: Labels) -> list[Crop]:
    """Every animal with its whole picture as the image, which the picture's animals share."""

    def cut(animals: list[Animal], pixels: Pixels) -> Iterator[Crop]:
        image = encode_picture(pixels)
        picture = animals[0].picture.fingerprint.to_text()
        for animal in animals:
            yield Crop(
                animal.species,
                image,
                animal.box,
                animal.keypoints,
                animal.labelled,
                picture,
                individual=animal.individual,
                boxed=animal.boxed,
                scale=1.0,
            )

    return crop_each(labels, cut)


def encode_picture(pixels: Pixels) -> bytes:
    """The image file of a whole RGB picture: without loss if that is small, or else with little."""
    is_grey = bool((pixels == pixels[..., :1]).all())
    channels = pixels[..., :1] if is_grey else pixels
    image = _encoded(channels, _SMALL_PNG)
    return image if len(image) <= _LARGEST_PNG else _encoded(channels, _FULL_COLOUR_JPEG)


def _cut_all(
    labels: Labels, resolution: int, lossless: bool, with_scene: frozenset[str]
) -> list[Crop]:
    def cut(animal: Animal, pixels: Pixels, box: NDArray[np.float32], picture: str) -> Crop:
        square = CropSquare.around(box, resolution)
        return Crop(
            animal.species,
            _encoded(square.cut(pixels), _FAST_PNG if lossless else _JPEG),
            square.inward(box),
            square.inward(animal.keypoints) * animal.labelled[:, None],
            animal.labelled,
            picture,
            individual=animal.individual,
            boxed=animal.boxed,
            scale=square.size / square.side,
        )

    def cut_picture(animals: list[Animal], pixels: Pixels) -> Iterator[Crop]:
        picture = animals[0].picture.fingerprint.to_text()
        for animal in animals:
            crop = cut(animal, pixels, animal.box, picture)
            if animal.species in with_scene:
                crop = replace(crop, scene=cut(animal, pixels, frame_box(pixels), picture))
            yield crop

    return crop_each(labels, cut_picture)


def _encoded(pixels: Pixels, encoding: tuple[str, Sequence[int]]) -> bytes:
    """The image file of RGB or one-channel pixels."""
    suffix, options = encoding
    return cv2.imencode(suffix, pixels[..., ::-1], options)[1].tobytes()
