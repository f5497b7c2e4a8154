"""Deriving a species' layout from its labelled frames."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from inc_animal_pose.footage.geometry import Points, Size, are_inside, centre_of, to_xy
from inc_animal_pose.footage.layout import SIDE_STEP, Camera, Layout
from inc_animal_pose.footage.scenes import Scene
from inc_animal_pose.footage.template import Template

#: The pose network has an output for this many individuals. More names than that are not learned.
MOST_INDIVIDUALS = 32
#: The room that a crop leaves on each side of the labelled points, in animal lengths.
_MARGIN = 0.12
#: Frames are in colour if their channels differ from grey by this many levels on average.
_LEAST_CHROMA = 3.0
_SAMPLED_FRAMES = 12


@dataclass(frozen=True)
class Resolution:
    """How many pixels the networks are given, which sets their speed.

    Attributes:
        crop_pixels: The greatest area of a crop, and what is added to it for each keypoint.
        enlarged_pixels: The greatest area of a crop that has more pixels than the frame gives it.
        frame_pixels: The area of a crop that is the whole frame.
        locator_pixels: The area of the locator's input, and what is added to it for each animal
            in a usual frame.
        locator_lengths: The least and the greatest length of an animal in that input. They win
            over its area.
    """

    crop_pixels: Sequence[int] = (17000, 100)
    enlarged_pixels: int = 8000
    frame_pixels: int = 250**2
    locator_pixels: Sequence[int] = (12000, 14000)
    locator_lengths: Sequence[float] = (20, 40)


def measure_layout(
    scenes: Sequence[Scene],
    flips: Sequence[int] | None,
    resolution: Resolution,
    earlier: Layout | None = None,
) -> Layout:
    """The layout for `scenes`. It keeps all that it can of the one that was trained `earlier`."""
    cameras = list(earlier.cameras if earlier else ())
    for scene in scenes:
        if not any(map(scene.camera.resembles, cameras)):
            cameras.append(scene.camera)
    named = [scene.crop.individual for scene in scenes if scene.crop.individual]
    known = earlier.individuals if earlier else ()
    individuals = tuple(dict.fromkeys([*known, *named]))
    if len(individuals) > MOST_INDIVIDUALS:
        individuals = known
    poses = np.array([scene.poses[0] / scene.length_under(cameras) for scene in scenes])
    held = _is_held_in_place(scenes, poses)
    if earlier and _still_fits(earlier, poses, held):
        return replace(earlier, cameras=tuple(cameras), individuals=individuals)

    template = Template.of(poses, flips)
    if earlier:
        template = _facing_as(template, earlier.template)
    if held:
        frame = np.array([cameras[0].width, cameras[0].height]) / cameras[0].animal_length
        size, origin, length = _crop_around(-frame / 2, frame / 2, resolution.frame_pixels)
    else:
        aligned = to_xy(template.align(poses))
        low = np.percentile(np.nanmin(aligned, axis=1), 3, axis=0).clip(max=-0.15) - _MARGIN
        high = np.percentile(np.nanmax(aligned, axis=1), 97, axis=0).clip(min=0.15) + _MARGIN
        area = resolution.crop_pixels[0] + resolution.crop_pixels[1] * poses.shape[1]
        unscaled = (high - low).prod() * max(camera.animal_length for camera in cameras) ** 2
        area = min(area, max(unscaled, resolution.enlarged_pixels))
        size, origin, length = _crop_around(low, high, area)
    colour, background = (earlier.colour, earlier.background) if earlier else _tones(scenes)
    locator_length = None if held else _locator_length(scenes, cameras[0], resolution)
    return Layout(
        template,
        tuple(cameras),
        size,
        origin,
        length,
        (earlier and earlier.locator_length) or locator_length,
        colour,
        background,
        individuals,
    )


def _is_held_in_place(scenes: Sequence[Scene], poses: Points) -> bool:
    """Whether each frame has one animal, which spans most of it and always faces the same way."""
    if any(len(scene.poses) > 1 for scene in scenes):
        return False
    shares = [s.camera.animal_length / max(s.camera.width, s.camera.height) for s in scenes]
    _, headings = Template.of(poses, None).fit(poses)
    return bool(min(shares) > 0.5 and abs(headings.mean()) > 0.95)


def _still_fits(layout: Layout, poses: Points, held: bool) -> bool:
    """Whether `layout` has all of the keypoints, and its crop holds nearly all labelled points."""
    if len(layout.template.points) != poses.shape[1]:
        return False
    if layout.locator_length is None:
        return held
    in_crop = layout.crop_origin + layout.crop_length * layout.template.align(poses)
    return are_inside(in_crop, layout.crop_size).sum() > 0.98 * np.isfinite(poses).sum()


def _facing_as(template: Template, earlier: Template) -> Template:
    """`template`, turned so that a network finds the earlier keypoints where it did."""
    _, heading = earlier.fit(template.points[: len(earlier.points)])
    return replace(template, points=template.points / heading)


def _crop_around(low: np.ndarray, high: np.ndarray, area: float) -> tuple[Size, complex, float]:
    """The size, origin and animal length of a crop that holds the box from `low` to `high`."""
    extent = high - low
    steps = np.rint(extent * np.sqrt(area / extent.prod()) / SIDE_STEP).clip(min=2)
    size = int(steps[0]) * SIDE_STEP, int(steps[1]) * SIDE_STEP
    length = float(min(size / extent))
    return size, centre_of(size) - length * complex(*(low + high) / 2), length


def _locator_length(scenes: Sequence[Scene], camera: Camera, resolution: Resolution) -> float:
    crowd = np.median([len(scene.poses) for scene in scenes])
    area = resolution.locator_pixels[0] + resolution.locator_pixels[1] * crowd
    length = camera.animal_length * np.sqrt(area / (camera.width * camera.height))
    least, most = resolution.locator_lengths
    return float(np.clip(length, least, most))


def _tones(scenes: Sequence[Scene]) -> tuple[bool, int]:
    """Whether the frames are in colour, and their median level."""
    sampled = scenes[:: max(len(scenes) // _SAMPLED_FRAMES, 1)]
    pixels = np.concatenate([s.pixels(colour=True)[::4, ::4].reshape(-1, 3) for s in sampled])
    chroma = abs(pixels - pixels.mean(axis=1, keepdims=True)).mean()
    return bool(chroma > _LEAST_CHROMA), int(np.median(pixels))
