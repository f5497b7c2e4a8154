"""How the memory takes in new animals, and the paper's way of doing it."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from inc_animal_pose.datasets.crop import Crop
from inc_animal_pose.memory.store import Memory
from inc_animal_pose.registry import SELECTORS
from inc_animal_pose.selection import pose_features, rbf_kdpp


def poses_of(crops: Sequence[Crop]) -> NDArray[np.float64]:
    """One row of `pose_features` per crop."""
    return pose_features(
        [crop.keypoints for crop in crops],
        [crop.labelled for crop in crops],
        [crop.box for crop in crops],
    )


class Selector:
    """Chooses exemplars species by species. Subclasses define `pick`, or replace `select`."""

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
        counts = np.array([crop.labelled.sum() for crop in crops], dtype=float)
        return rbf_kdpp(poses_of(crops), k, self.gamma, counts**self.completeness)
