"""Poses with their unlabelled points filled in, so that distances measure pose and not labels."""

from collections.abc import Sequence

import numpy as np

from .rows import Floats

#: How many of a species' main ways of varying fill the gaps, and how often they are refitted.
_MODES, _ROUNDS = 6, 10


def imputed_poses(poses: Floats, flips: Sequence[int] | None = None) -> Floats:
    """From (N, 3K) rows of `pose_features` to (N, 2K) coordinates about the middle of the box.

    An unlabelled point goes where the principal components of all the poses put it.

    Args:
        flips: The mirror image of each keypoint. With these, all poses are turned to face one way,
            as training makes no difference between a pose and its mirror image.
    """
    count, triples = len(poses), poses.reshape(len(poses), -1, 3)
    points, labelled = triples[..., :2] - 0.5, triples[..., 2] > 0
    if flips is not None:
        points = np.concatenate([points, points[:, flips] * (-1, 1)])
        labelled = np.concatenate([labelled, labelled[:, flips]])
    rows, known = points.reshape(len(points), -1), labelled.repeat(2, axis=1)
    rows = np.where(known, rows, (rows * known).sum(axis=0) / known.sum(axis=0).clip(min=1))
    for _ in range(_ROUNDS):
        mean = rows.mean(axis=0)
        modes = np.linalg.svd(rows - mean, full_matrices=False)[2][:_MODES]
        rows = np.where(known, rows, mean + (rows - mean) @ modes.T @ modes)
    if flips is None:
        return rows
    plain, mirrored = rows[:count], rows[count:]
    # The way that animals face is the direction in which they differ most from their mirror images.
    facing = np.linalg.svd(plain - mirrored, full_matrices=False)[2][0]
    return np.where(((plain - mirrored) @ facing >= 0)[:, None], plain, mirrored)
