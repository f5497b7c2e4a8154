"""How a species' frames are shown to its networks."""

import json
from dataclasses import asdict, dataclass
from math import ceil, hypot

import numpy as np
from numpy.typing import NDArray

from inc_animal_pose.footage.geometry import Points, Similarity, Size, centre_of, to_complex, to_xy
from inc_animal_pose.footage.template import Template

#: The sides of a network's input are multiples of `SIDE_STEP`, and its maps have this `STRIDE`.
SIDE_STEP, STRIDE = 16, 4
#: Two lengths of the animals in frames of one size are one camera's if they are within this factor.
_SAME_ZOOM = 1.35
#: A crop's centre is rounded to this many steps in an animal's length, and its heading alike.
PLACE_STEPS = 512


@dataclass(frozen=True)
class Camera:
    """The size of a recording's frames, and the usual length of an animal in them, in pixels."""

    width: int
    height: int
    animal_length: float

    def has_size(self, size: Size) -> bool:
        """Whether its frames have that size, either way up."""
        return sorted(size) == sorted((self.width, self.height))

    def resembles(self, other: "Camera") -> bool:
        zoom = self.animal_length / other.animal_length
        return self.has_size((other.width, other.height)) and 1 / _SAME_ZOOM < zoom < _SAME_ZOOM


@dataclass(frozen=True, eq=False)
class Layout:
    """All that is derived from the labels before training. `measure_layout` makes one.

    Attributes:
        cameras: Those that the labels came from.
        crop_size: The size of the pose network's input.
        crop_origin: Where the template's origin is in that input.
        crop_length: An animal's length in that input, in pixels.
        locator_length: An animal's length in the locator's input. None for an animal that is held
            in place and fills the frame: it needs no finding, and the frame is its crop.
        colour: Whether the networks see RGB, and not grey.
        background: The level that is drawn beyond a frame's edge.
        individuals: The names that the pose network tells apart, in the order of its outputs.
    """

    template: Template
    cameras: tuple[Camera, ...]
    crop_size: Size
    crop_origin: complex
    crop_length: float
    locator_length: float | None
    colour: bool
    background: int
    individuals: tuple[str, ...]

    def animal_lengths(self, size: Size) -> list[float]:
        """How long the animals may be in frames of `size`, in pixels.

        Frames of a new size may be those of a known camera, resized or cut down.
        """
        if self.locator_length is None:  # The frame is the crop, whatever the length.
            return [self.cameras[0].animal_length]
        if known := [camera.animal_length for camera in self.cameras if camera.has_size(size)]:
            return known
        guesses: list[Camera] = []
        for camera in reversed(self.cameras):
            resizing = hypot(*size) / hypot(camera.width, camera.height)
            for zoom in (resizing, 1, resizing / 1.5, resizing * 1.5):
                guess = Camera(*size, zoom * camera.animal_length)
                if not any(map(guess.resembles, guesses)):
                    guesses.append(guess)
        return [guess.animal_length for guess in guesses]

    def place(
        self, poses: Points, length: float, trust: NDArray[np.floating] | float = 1.0
    ) -> tuple[Points, Points]:
        """The centres and unit headings of (..., K) poses, of animals `length` pixels long."""
        centres, headings = self.template.fit(poses / length, trust)
        return centres * length, headings

    def animal_to_crop(self, centre: complex, heading: complex, length: float) -> Similarity:
        """The map from a frame to the crop of one of its animals.

        Its place is rounded, so that a resting animal keeps its crop whatever stirs elsewhere.
        """
        centre, heading = _rounded(centre / length) * length, _rounded(heading)
        return Similarity.taking(centre, self.crop_origin, self.crop_length / (length * heading))

    def frame_to_crop(self, size: Size) -> Similarity:
        """The map that fits a whole frame into the crop."""
        scale = min(self.crop_size[0] / size[0], self.crop_size[1] / size[1])
        return Similarity.taking(centre_of(size), centre_of(self.crop_size), scale)

    def frame_to_locator(self, size: Size, length: float) -> tuple[Similarity, Size]:
        """The map from a frame to the locator's input, and that input's size."""
        assert self.locator_length is not None
        scale = self.locator_length / length
        width, height = (SIDE_STEP * ceil(scale * side / SIDE_STEP) for side in size)
        shrunken = width, height
        return Similarity.taking(centre_of(size), centre_of(shrunken), scale), shrunken

    def to_json(self) -> str:
        template = {
            "points": to_xy(self.template.points).tolist(),
            "weights": self.template.weights.tolist(),
        }
        origin = [self.crop_origin.real, self.crop_origin.imag]
        return json.dumps(asdict(self) | {"template": template, "crop_origin": origin})

    @classmethod
    def from_json(cls, text: str | bytes) -> "Layout":
        data = json.loads(text)
        points, weights = (np.array(data["template"][key], float) for key in ("points", "weights"))
        parsed = {
            "template": Template(to_complex(points), weights),
            "cameras": tuple(Camera(**camera) for camera in data["cameras"]),
            "crop_size": tuple(data["crop_size"]),
            "crop_origin": complex(*data["crop_origin"]),
            "individuals": tuple(data["individuals"]),
        }
        return cls(**data | parsed)


def _rounded(point: complex) -> complex:
    return complex(round(point.real * PLACE_STEPS), round(point.imag * PLACE_STEPS)) / PLACE_STEPS
