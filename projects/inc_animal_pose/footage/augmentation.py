"""Random views of labelled frames: turned, mirrored, crowded, partly covered and relit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import cv2
import numpy as np
from numpy import random
from numpy.typing import NDArray

from inc_animal_pose.footage.geometry import (
    Image,
    ImagePyramid,
    Points,
    Similarity,
    Size,
    are_inside,
    centre_of,
)
from inc_animal_pose.footage.layout import SIDE_STEP, Layout
from inc_animal_pose.footage.scenes import Scene

#: Decoded frames are kept up to about this many bytes.
_DECODED_BYTES = 1 << 30
#: Two animals' centres are never nearer than this, in animal lengths.
_CLOSEST = 0.28
#: A keypoint was erased if a pixel beside it changed by this many levels.
_ERASED_LEVELS = 12


@dataclass(frozen=True)
class Augmentation:
    """How much the views vary. Distances are in animal lengths.

    Attributes:
        turn: The spread of a crop's error in heading, in degrees.
        shift: The spread of a crop's error in position.
        zoom: The greatest change of scale, as a logarithm.
        light: The spread of a change in lighting, as a logarithm.
        tile_factor: How many times the `zoom` and `light` of crops the locator's tiles get. It
            has less need of precision, and an animal that it misses is lost altogether.
        held_share: The share of `turn`, `shift` and `zoom` that an animal held in place gets.
        neighbour: The chance that another animal is pasted in, if frames have several.
        cover: The chance that a disc covers a keypoint.
        erase: The chance that a thin limb is erased, if the labels ever have it hidden.
        empty: The chance that a crop has no animal at its centre.
        backwards: The chance that a crop faces the wrong way, which counts as empty.
    """

    turn: float = 10.0
    shift: float = 0.05
    zoom: float = 0.12
    light: float = 0.2
    tile_factor: float = 2.0
    held_share: float = 0.3
    neighbour: float = 0.4
    cover: float = 0.2
    erase: float = 0.35
    empty: float = 0.06
    backwards: float = 0.07


@dataclass(frozen=True)
class View:
    """An image with its (N, K) `poses`, in which an animal is `length` pixels long."""

    image: Image
    poses: Points
    length: float


class RandomViews:
    """Draws the inputs of both networks from `scenes`, with NumPy's global generator."""

    def __init__(
        self,
        scenes: Sequence[Scene],
        layout: Layout,
        flips: Sequence[int] | None,
        settings: Augmentation,
    ) -> None:
        self.scenes, self.layout, self.flips, self.settings = scenes, layout, flips, settings
        self._is_crowded = any(len(scene.poses) > 1 for scene in scenes)
        labelled = np.array([scene.crop.labelled for scene in scenes])
        self._can_hide = labelled.any(axis=0) & ~labelled.all(axis=0)
        self._scene_of = {scene.crop.image: scene for scene in scenes}
        self._bright: dict[Scene, bool] = {}

    def crop(self, scene: Scene) -> tuple[View, bool]:
        """A crop for the pose network, and whether it is of the scene's own animal, its first."""
        layout, settings, luck = self.layout, self.settings, random.random()
        size, origin, length = layout.crop_size, layout.crop_origin, layout.crop_length
        if layout.locator_length is None:
            return self._whole_frame(scene, is_empty=luck < settings.empty / 2)
        if luck < settings.empty:
            view = self._anywhere(scene, size, origin, length)
            if self._is_clear(view, origin):
                return view, False
        backwards = luck > 1 - settings.backwards
        angle = random.triangular(70, 180, 290) if backwards else random.normal(0, settings.turn)
        spot = origin + length * settings.shift * _normal_point()
        view = self._around(scene, size, spot, length, _turn(angle))
        return self._with_neighbour(view, scene, spot), not backwards

    def tile(self, scene: Scene) -> View:
        """A square of the shrunken frame at any rotation, for the locator."""
        length = self.layout.locator_length
        assert length is not None
        side = SIDE_STEP * max(round(2.5 * length / SIDE_STEP), 4)
        length *= self._zoom() ** self.settings.tile_factor
        size, middle = (side, side), centre_of((side, side))
        if random.random() < 0.25:
            return self._anywhere(scene, size, middle, length)
        spot = middle + side * complex(*random.uniform(-0.4, 0.4, 2))
        view = self._around(scene, size, spot, length, _turn(random.uniform(0, 360)))
        return self._with_neighbour(self._with_neighbour(view, scene, spot), scene, spot)

    def covered(self, view: View) -> tuple[View, NDArray[np.bool_]]:
        """Perhaps cover a keypoint of the first animal. Also return which of them are hidden."""
        pose = view.poses[0]
        radius = random.uniform(0.06, 0.16) * min(view.length, min(view.image.shape[:2]))
        centre = random.choice(pose) + 0.3 * radius * _normal_point()
        if random.random() > self.settings.cover or np.isnan(centre):
            return view, np.zeros(len(pose), bool)
        level = random.choice([self.layout.background, random.randint(256)]).item()
        spot = round(centre.real), round(centre.imag)
        image: Any = cv2.circle(view.image.copy(), spot, round(radius), (level,) * 3, cv2.FILLED)
        return replace(view, image=image), abs(pose - centre) < 0.8 * radius

    def erased(self, view: View) -> tuple[View, NDArray[np.bool_]]:
        """Perhaps erase a limb of the first animal. Also return which keypoints went with it.

        A median filter takes away a leg or a tail and leaves no outline, as a disc would.
        """
        pose, (height, width) = view.poses[0], view.image.shape[:2]
        hidden = np.zeros(len(pose), bool)
        off_the_edge = are_inside(pose - (4 + 4j), (width - 8, height - 8))
        candidates = np.flatnonzero(self._can_hide & off_the_edge)
        if not len(candidates) or random.random() > self.settings.erase:
            return view, hidden
        centre, radius = pose[random.choice(candidates)], random.uniform(0.15, 0.3) * view.length
        smooth = cv2.medianBlur(view.image, 2 * round(min(0.05 * view.length, 5)) + 1)
        change = np.atleast_3d(cv2.absdiff(smooth, view.image)).max(axis=2)
        # A point on the body looks much as it did, and so stays in sight.
        for index in candidates[abs(pose[candidates] - centre) < 0.7 * radius]:
            x, y = round(pose[index].real), round(pose[index].imag)
            hidden[index] = change[y - 3 : y + 4, x - 3 : x + 4].max() > _ERASED_LEVELS
        if not hidden.any():
            return view, hidden
        return replace(view, image=_blended(smooth, view.image, centre, radius)), hidden

    def _whole_frame(self, scene: Scene, is_empty: bool) -> tuple[View, bool]:
        layout, settings = self.layout, self.settings
        size = self._pyramid(scene.crop.image).size
        angle = random.normal(0, settings.held_share * settings.turn)
        shift = settings.held_share * settings.shift * layout.crop_length * _normal_point()
        if is_empty:  # No frame is without the animal, so this one is moved out of view.
            shift = 0.9 * max(layout.crop_size) * _turn(random.uniform(0, 360))
        factor = (
            layout.frame_to_crop(size).factor * _turn(angle) * self._zoom() ** settings.held_share
        )
        transform = Similarity.taking(centre_of(size), layout.crop_origin + shift, factor)
        return self._view(scene, transform, layout.crop_size, layout.crop_length), not is_empty

    def _around(
        self, scene: Scene, size: Size, spot: complex, length: float, turn: complex
    ) -> View:
        """The scene's own animal at `spot`, facing as the template does but for `turn`."""
        own_length = scene.length_under(self.layout.cameras)
        mirrored = self.flips is not None and random.random() < 0.5
        pose = np.conj(scene.poses[0])[self.flips] if mirrored else scene.poses[0]
        centre, heading = self.layout.place(pose, own_length)
        factor = complex(turn * self._zoom() * length / (own_length * heading))
        transform = Similarity(factor, spot - factor * complex(centre), mirrored)
        return self._view(scene, transform, size, length)

    def _anywhere(self, scene: Scene, size: Size, spot: complex, length: float) -> View:
        """A point of the frame at `spot`: half of the time, one that might pass for an animal.

        Those are at the frame's edges and corners, or have a tone far from the background's.
        """
        pyramid = self._pyramid(scene.crop.image)
        point = complex(*random.uniform(0, pyramid.size))
        if random.random() < 0.5:
            places = random.uniform(-0.2, 1.2, (4, 2)).clip(0, 1) * np.subtract(pyramid.size, 1)
            columns, rows = places.astype(int).T
            tones = np.atleast_3d(pyramid.level(0))[rows, columns].mean(axis=1)
            point = complex(*places[abs(tones - self.layout.background).argmax()])
        scale = self._zoom() * length / scene.length_under(self.layout.cameras)
        transform = Similarity.taking(point, spot, scale * _turn(random.uniform(0, 360)))
        return self._view(scene, transform, size, length)

    def _view(self, scene: Scene, transform: Similarity, size: Size, length: float) -> View:
        image = self._pyramid(scene.crop.image).warp(transform, size, self.layout.background)
        poses = transform(scene.poses)
        return View(image, poses[:, self.flips] if transform.mirrored else poses, length)

    def _with_neighbour(self, view: View, own: Scene, beside: complex) -> View:
        """Perhaps paste another animal into a view of `own`, in contact with the one at `beside`.

        No outline of it is known. Animals that are brighter than the floor are blended by the
        maximum of the two images, and darker ones by the minimum, which keeps even thin legs.
        """
        if not self._is_crowded or random.random() > self.settings.neighbour:
            return view
        spot = beside + random.uniform(0.3, 0.9) * view.length * _turn(random.uniform(0, 360))
        if not self._is_clear(view, spot):
            return view
        height, width = view.image.shape[:2]
        scene, turn = self.scenes[random.randint(len(self.scenes))], _turn(random.uniform(0, 360))
        if self._is_bright(scene) != self._is_bright(own):
            return view
        other = self._around(scene, (width, height), spot, view.length, turn)
        both = (np.maximum if self._is_bright(own) else np.minimum)(view.image, other.image)
        image = _blended(both, view.image, spot, 0.75 * view.length)
        centres, _ = self.layout.place(other.poses, view.length)
        pasted = other.poses[abs(centres - spot) < 0.65 * view.length]
        return View(image, np.concatenate([view.poses, pasted]), view.length)

    def _is_clear(self, view: View, spot: complex) -> bool:
        centres, _ = self.layout.place(view.poses, view.length)
        return bool(abs(centres - spot).min() > _CLOSEST * view.length)

    def _zoom(self) -> float:
        return float(np.exp(random.uniform(-self.settings.zoom, self.settings.zoom)))

    def _is_bright(self, scene: Scene) -> bool:
        """Whether the animal's middle is brighter than most of its frame."""
        if scene not in self._bright:
            middle = self._around(scene, (1, 1), 0, 8, 1).image
            floor = np.median(self._pyramid(scene.crop.image).level(0)[::8, ::8])
            self._bright[scene] = bool(middle.mean() > floor)
        return self._bright[scene]

    @cached_property
    def _pyramid(self) -> Any:
        """Decodes a scene's image, and remembers as many as fit."""
        colour = self.layout.colour
        count = _DECODED_BYTES // self.scenes[0].pixels(colour).nbytes
        return lru_cache(count + 1)(
            lambda image: ImagePyramid(self._scene_of[image].pixels(colour))
        )


def relit(image: Image, spread: float) -> Image:
    """`image` in other light, and at times with blur or noise.

    Gain, gamma and contrast change by factors whose logarithms have this `spread`. Its tails are
    long, so that most views are near the labelled sessions and some are like none of them.
    """
    gain, gamma, contrast = np.exp(random.laplace(0, spread / 2**0.5, 3).clip(-0.9, 0.9))
    tint = np.exp(random.normal(0, spread / 6, (1, *image.shape[2:])))
    # A steep gamma or a raised contrast would clip a dark scene to black, so both are softened.
    gamma, contrast = gamma**0.6, min(contrast, contrast**0.2)
    levels = gain * (128 + contrast * (255 * np.linspace(0, 1, 256) ** gamma - 128))
    table = np.multiply.outer(levels, tint).clip(0, 255).round().astype(np.uint8)
    result: Any = cv2.LUT(image, table)
    if random.random() < 0.2:
        result = cv2.GaussianBlur(result, (0, 0), random.uniform(0.4, 1))
    if random.random() < 0.2:
        result = (result + random.randint(-6, 7, result.shape)).clip(0, 255).astype(np.uint8)
    return result


def _blended(inner: np.ndarray, outer: Image, centre: complex, radius: float) -> Image:
    """`inner` within a disc, which fades into `outer` over the last fifth of its radius."""
    rows, columns = np.ogrid[: outer.shape[0], : outer.shape[1]]
    distances = np.hypot(columns - centre.real, rows - centre.imag).astype(np.float32)
    opacity = (5 - 5 * distances / float(radius)).clip(0, 1)
    return np.asarray(cv2.blendLinear(inner, outer, opacity, 1 - opacity), np.uint8)


def _turn(degrees: float) -> complex:
    return complex(np.exp(1j * np.deg2rad(degrees)))


def _normal_point() -> complex:
    return complex(*random.normal(size=2))
