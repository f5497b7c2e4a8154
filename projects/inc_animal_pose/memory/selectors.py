"""How the memory takes in new animals, by the paper's k-DPP or by ours."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType

import numpy as np
from numpy.typing import NDArray

from inc_animal_pose.datasets.crop import Crop
from inc_animal_pose.memory.store import Memory
from inc_animal_pose.registry import SELECTORS
from inc_animal_pose.selection import imputed_poses, pose_features, rbf_kdpp, typicality


def poses_of(crops: Sequence[Crop]) -> NDArray[np.float64]:
    """One row of `pose_features` per crop."""
    return pose_features(
        [crop.keypoints for crop in crops],
        [crop.labelled for crop in crops],
        [crop.box for crop in crops],
    )


class Selector:
    """Chooses exemplars species by species. Subclasses define `pick`, or replace `select`.

    Attributes:
        flips: The flip indices of each species that has them. The memory hook sets these.
    """

    flips: Mapping[str, list[int] | None] = MappingProxyType({})

    def pick(self, crops: Sequence[Crop], k: int, seed: int) -> NDArray[np.intp]:
        """The indices of `k` animals of one species, best first."""
        raise NotImplementedError

    def select(
        self, memory: Memory, arriving: Sequence[Crop], quotas: Mapping[str, int], seed: int
    ) -> list[Crop]:
        """The next exemplars. The quotas of the species add up to the budget."""
        kept: list[Crop] = []
        stored = memory.by_species()
        for species, quota in quotas.items():
            pool = stored.get(species, [])
            if quota and (new := [crop for crop in arriving if crop.species == species]):
                pool = pool + new
                kept += [pool[index] for index in self.pick(pool, quota, seed)]
            else:
                kept += pool[:quota]  # Greedy picks are nested, so the best few are a prefix.
        return kept


@SELECTORS.register_module()
class RBFKDPP(Selector):
    """Greedy MAP of a k-DPP with an RBF kernel on the poses.

    Args:
        gamma: The kernel's sharpness. By default it is derived from the poses.
        completeness: Weighs each animal by its count of labelled keypoints to this power, which
            makes a quality-diversity DPP. The paper's is 0.
    """

    def __init__(self, gamma: float | None = None, completeness: float = 0.0) -> None:
        self.gamma = gamma
        self.completeness = completeness

    def pick(self, crops: Sequence[Crop], k: int, seed: int) -> NDArray[np.intp]:
        return rbf_kdpp(poses_of(crops), k, self.gamma, _counts(crops) ** self.completeness)


@SELECTORS.register_module()
class TypicalKDPP(Selector):
    """An RBF k-DPP on imputed poses, which prefers well-labelled animals in common poses.

    By itself a k-DPP picks the oddest animals, which stand for few of the others.

    Args:
        completeness: As for `RBFKDPP`.
        typicality: Weighs each animal by the density of poses about it, to this power.
    """

    def __init__(self, completeness: float = 2.0, typicality: float = 2.0) -> None:
        self.completeness = completeness
        self.typicality = typicality

    def pick(self, crops: Sequence[Crop], k: int, seed: int) -> NDArray[np.intp]:
        poses = imputed_poses(poses_of(crops), self.flips.get(crops[0].species))
        quality = _counts(crops) ** self.completeness * typicality(poses) ** self.typicality
        return rbf_kdpp(poses, k, quality=quality)


def _counts(crops: Sequence[Crop]) -> NDArray[np.float64]:
    """How many keypoints of each are labelled."""
    return np.array([crop.labelled.sum() for crop in crops], dtype=float)
