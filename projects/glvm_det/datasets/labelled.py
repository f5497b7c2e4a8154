"""An image with its labelled boxes: what every reader of detection labels returns."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from mmfauna_data.errors import UserError

MAX_COORDINATE = 1e6


class LabelledBox(NamedTuple):
    """One object: its class and its zero-based edges (left, top, right, bottom)."""

    name: str
    edges: tuple[float, float, float, float]
    difficult: bool = False


@dataclass(frozen=True, eq=False)
class LabelledImage:
    """The objects of every class in one image.

    Attributes:
        path: The image file.
        boxes: (N, 4) zero-based edges, so that a box's width is right minus left.
        names: The class of each box.
        difficult: (N,) true for objects that count neither as found nor as missed.
        complete: Whether every object is labelled. Pose label files often skip some animals.
    """

    path: Path
    boxes: NDArray[np.float32]
    names: tuple[str, ...]
    difficult: NDArray[np.bool_]
    complete: bool = True

    @classmethod
    def of(cls, path: Path, objects: Sequence[LabelledBox], complete: bool = True) -> Self:
        """Gather an image's objects into arrays."""
        return cls(
            path,
            np.array([box.edges for box in objects], np.float32).reshape(-1, 4),
            tuple(box.name for box in objects),
            np.array([box.difficult for box in objects], bool),
            complete,
        )

    def is_of(self, *names: str) -> NDArray[np.bool_]:
        """(N,) which boxes belong to one of the classes."""
        return np.array([name in names for name in self.names], bool)

    def boxes_of(self, name: str, difficult: bool | None = None) -> NDArray[np.float32]:
        """The boxes of one class: all of them, or only the difficult or the ordinary ones."""
        chosen = self.is_of(name)
        if difficult is not None:
            chosen &= self.difficult == difficult
        return self.boxes[chosen]


def class_names(images: Iterable[LabelledImage]) -> tuple[str, ...]:
    """The classes that have a box, in alphabetical order."""
    return tuple(sorted({name for image in images for name in image.names}))


def checked_edges(edges: Sequence[float], place: str) -> tuple[float, float, float, float]:
    """Return a box's four edges, or refuse a box that cannot be one. `place` starts the message."""
    left, top, right, bottom = edges
    if not all(math.isfinite(edge) and abs(edge) < MAX_COORDINATE for edge in edges):
        raise UserError(f"{place}: the box is not in any image. Give its position in pixels.")
    if right < left or bottom < top:
        raise UserError(f"{place}: the box has a negative width or height. Correct or remove it.")
    return left, top, right, bottom
