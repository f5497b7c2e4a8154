"""Feature pyramids of the training images, kept in memory up to a limit."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from glvm_det.features.pyramid import Features, Pyramid
from glvm_det.training.scenes import Scene
from mmfauna_data.errors import UserError
from mmfauna_data.images import read_image


class Pyramids:
    """Computes a scene's pyramid, or remembers it. Classes trained in turn share one of these.

    Mining goes round and round the images, which would empty a least-recently-used cache just
    before each was needed. So what fits first stays, and gives way only to favoured images.
    """

    def __init__(self, features: Features, max_bytes: float = 1.5e9) -> None:
        self.features = features
        self._room = max_bytes
        self._kept: dict[tuple[Path, bool], Pyramid] = {}
        self._favoured: set[tuple[Path, bool]] = set()

    def favour(self, scenes: Iterable[Scene]) -> None:
        """Name the scenes that will be asked for most often, in place of the earlier ones."""
        self._favoured = {(scene.path, scene.flipped) for scene in scenes}

    def __getitem__(self, scene: Scene) -> Pyramid:
        key = scene.path, scene.flipped
        if key in self._kept:
            return self._kept[key]
        image = read_image(scene.path)
        pyramid = self.features.pyramid(np.fliplr(image).copy() if scene.flipped else image)
        if not all(np.isfinite(level.sum()) for level in pyramid.levels):
            raise UserError(f"The features of {scene.path} are not finite. Check the backbone.")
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
