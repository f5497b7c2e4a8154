"""New poses from one picture, by swinging the animal's legs (section 3.2 of the pose paper)."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .spline import Image, Points, fit_spline, stretch_range, warp_image

Limb = Sequence[int]  # The indices of an elbow, a knee and a paw.

MAX_STRETCH = 2.0
#: Sixteen points around a unit square, which pin the picture's border.
BORDER = np.array([(x, y) for x, y in np.ndindex(5, 5) if x in (0, 4) or y in (0, 4)]) / 4
#: The multiples of a limb's angle that are tried, in order, until one does not tear the picture.
ANGLE_FACTORS = (1.0, -1.0, 0.5, -0.5)


def swing_limbs(
    image: Image,
    keypoints: ArrayLike,
    labelled: ArrayLike,
    limbs: Sequence[Limb],
    angles: ArrayLike,
) -> tuple[Image, Points]:
    """Turn each limb's knee and paw about its elbow, and return the new picture and keypoints.

    `keypoints` is (K, 2) in pixels, `labelled` (K,), and `angles` has one entry for each limb, in
    degrees clockwise. Bones keep their length, and every other labelled point and the border stay
    where they are. A limb stays still unless all three of its points are labelled.
    """
    points = np.asarray(keypoints, dtype=np.float64)
    known = np.asarray(labelled) > 0
    size = (image.shape[1], image.shape[0])
    moved = swung_pose(points, known, limbs, angles, size)
    if np.array_equal(moved[known], points[known]):
        return image, moved
    source, target = (control_points(pose, known, limbs, size) for pose in (points, moved))
    return warp_image(image, source, target), moved


def swung_pose(
    points: Points,
    known: NDArray[np.bool_],
    limbs: Sequence[Limb],
    angles: ArrayLike,
    size: tuple[int, int],
) -> Points:
    """Swing the limbs one by one, as far as a picture of `size` (width, height) allows.

    A swing is rejected if it leaves the picture, folds it, or stretches or squeezes any part more
    than twofold, as when one leg runs into another. The limb then tries the other way, then half
    the angle, and otherwise stays still.
    """
    source = control_points(points, known, limbs, size)
    pose = points.copy()
    for (elbow, *ends), angle in zip(limbs, np.radians(angles), strict=True):
        if not known[[elbow, *ends]].all() or not _within(pose[ends], size):
            continue
        for factor in ANGLE_FACTORS:
            cos, sin = np.cos(factor * angle), np.sin(factor * angle)
            trial = pose.copy()
            trial[ends] = pose[elbow] + (pose[ends] - pose[elbow]) @ [[cos, sin], [-sin, cos]]
            target = control_points(trial, known, limbs, size)
            if _within(trial[ends], size) and _stretch_is_allowed(source, target):
                pose = trial
                break
    return pose


def control_points(
    pose: Points, known: NDArray[np.bool_], limbs: Sequence[Limb], size: tuple[int, int]
) -> Points:
    """Return the labelled points, the middle of each bone (to keep it straight) and the border."""
    bones = [bone for limb in limbs for bone in pairwise(limb) if known[list(bone)].all()]
    middles = pose[np.array(bones, dtype=int).reshape(-1, 2)].mean(axis=1)
    return np.concatenate([pose[known], middles, BORDER * (size[0] - 1, size[1] - 1)])


def _within(points: Points, size: tuple[int, int]) -> bool:
    return bool(((points >= 0) & (points <= (size[0] - 1, size[1] - 1))).all())


def _stretch_is_allowed(source: Points, target: Points) -> bool:
    """Check the stretch where it peaks: at the knots, and between each and its nearest three."""
    gaps = np.linalg.norm(target[:, None] - target, axis=2)
    nearest = target[np.argsort(gaps, axis=1)[:, :4]]
    probes = ((target[:, None] + nearest) / 2).reshape(-1, 2)
    least, greatest = stretch_range(fit_spline(source, target), probes)
    return least > 1 / MAX_STRETCH and greatest < MAX_STRETCH
