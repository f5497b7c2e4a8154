"""Feature pyramids of the training images, kept in memory up to a limit."""

from collections.abc import Iterable

import numpy as np

from glvm_det.features.pyramid import Features, Pyramid
from glvm_det.training.class_images import ClassImage
from mmfauna_data.errors import UserError
from mmfauna_data.pictures import Picture


class Pyramids:
    """Computes an image's pyramid, or remembers it. Classes trained in turn share one of these.

    Mining visits the images in a cycle, so a least-recently-used cache would evict each pyramid
    just before it was needed. Instead, the first that fit are kept. Only the pyramid of a
    favoured image evicts another.
    """

    def __init__(self, features: Features, max_bytes: float = 1.5e9) -> None:
        self.features, self.max_bytes = features, max_bytes
        self._room = max_bytes
        self._kept: dict[tuple[Picture, bool], Pyramid] = {}
        self._favoured: set[tuple[Picture, bool]] = set()

    def favour(self, images: Iterable[ClassImage]) -> None:
        """Name the images that will be asked for most often, in place of the earlier ones."""
        self._favoured = {(image.picture, image.flipped) for image in images}

    def __getitem__(self, image: ClassImage) -> Pyramid:
        key = image.picture, image.flipped
        if key in self._kept:
            return self._kept[key]
        pixels = image.picture.read()
        pyramid = self.features.pyramid(np.fliplr(pixels).copy() if image.flipped else pixels)
        if not all(np.isfinite(level.sum()) for level in pyramid.levels):
            path = image.picture.path
            raise UserError(f"The features of {path} are not finite. Check the backbone.")
        if key in self._favoured:
            others = [other for other in self._kept if other not in self._favoured]
            while others and self._room < _bytes(pyramid):
                self._room += _bytes(self._kept.pop(others.pop()))
        if self._room >= _bytes(pyramid):
            self._room -= _bytes(pyramid)
            self._kept[key] = pyramid
        return pyramid


def _bytes(pyramid: Pyramid) -> int:
    return sum(level.nbytes for level in pyramid.levels)
