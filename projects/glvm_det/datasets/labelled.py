"""An image with its labelled boxes: what every reader of detection labels returns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from mmfauna_data.pictures import Picture

CROWD_COVER = 0.5
"""A box belongs to a crowd if this share of it lies inside the crowd's box, as in COCO."""


class LabelledBox(NamedTuple):
    """One object: its class and its zero-based edges (left, top, right, bottom)."""

    name: str
    edges: tuple[float, float, float, float]
    difficult: bool = False
    crowd: bool = False


@dataclass(frozen=True, eq=False)
class LabelledImage:
    """The objects of every class in one image.

    Attributes:
        picture: An image file, or a frame of a video.
        boxes: (N, 4) zero-based edges, so that a box's width is right minus left.
        names: The class of each box.
        difficult: (N,) true for objects that count neither as found nor as missed.
        complete: Whether every object is labelled. Pose label files often skip some animals.
        crowds: The indices of the difficult boxes that hold many objects.
    """

    picture: Picture
    boxes: NDArray[np.float32]
    names: tuple[str, ...]
    difficult: NDArray[np.bool_]
    complete: bool = True
    crowds: tuple[int, ...] = ()

    @classmethod
    def of(
        cls, source: Path | Picture, objects: Sequence[LabelledBox], complete: bool = True
    ) -> Self:
        """Gather the objects of an image file, or of any other picture, into arrays."""
        return cls(
            Picture(source, source.name) if isinstance(source, Path) else source,
            np.array([box.edges for box in objects], np.float32).reshape(-1, 4),
            tuple(box.name for box in objects),
            np.array([box.difficult or box.crowd for box in objects], bool),
            complete,
            tuple(index for index, box in enumerate(objects) if box.crowd),
        )

    @property
    def path(self) -> Path:
        """The file that holds the pixels."""
        return self.picture.path

    def is_of(self, *names: str) -> NDArray[np.bool_]:
        """(N,) which boxes belong to one of the classes."""
        return np.array([name in names for name in self.names], bool)

    def boxes_of(self, name: str, difficult: bool | None = None) -> NDArray[np.float32]:
        """The boxes of one class: all of them, or only the difficult or the ordinary ones."""
        chosen = self.is_of(name)
        if difficult is not None:
            chosen &= self.difficult == difficult
        return self.boxes[chosen]

    def crowds_of(self, name: str) -> NDArray[np.float32]:
        """(K, 4) the boxes of one class's crowds."""
        return self.boxes[[index for index in self.crowds if self.names[index] == name]]


def class_names(images: Iterable[LabelledImage]) -> tuple[str, ...]:
    """The classes that have a box, in alphabetical order."""
    return tuple(sorted({name for image in images for name in image.names}))
