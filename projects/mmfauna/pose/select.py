"""Picking diverse labelled animals."""

import numpy as np

from inc_animal_pose.selection import pose_features, rbf_kdpp
from mmfauna_data.errors import UserError
from mmfauna_data.labels import Labels


def select(labels: Labels, k: int) -> Labels:
    """Keep exactly `k` animals, in the order that the RBF k-DPP picks their poses.

    Missing keypoints make a pose look unusual, so each animal is weighted by the share of its
    keypoints that are labelled. No image is opened.
    """
    animals = [animal for animal in labels.animals if animal.labelled.any()]
    if not 1 <= k <= len(animals):
        raise UserError(
            f"{labels.source} has {len(animals)} labelled animals, so {k} can't be picked. "
            "Give -k from 1 to that number."
        )
    labelled = np.array([animal.labelled for animal in animals])
    poses = pose_features([a.keypoints for a in animals], labelled, [a.box for a in animals])
    return labels.keeping(animals[i] for i in rbf_kdpp(poses, k, quality=labelled.mean(axis=1)))
