"""The selectors that the paper compares RBF k-DPP with. The mathematics is in `selection`."""

from collections.abc import Mapping, Sequence

from inc_animal_pose import selection
from inc_animal_pose.datasets.crop import Crop
from inc_animal_pose.memory.selectors import Selector, poses_of
from inc_animal_pose.memory.store import Memory
from inc_animal_pose.registry import SELECTORS
from inc_animal_pose.selection.rows import Indices


@SELECTORS.register_module()
class Random(Selector):
    """A uniform draw from each species."""

    def pick(self, crops: Sequence[Crop], k: int, seed: int) -> Indices:
        return selection.random_subset(poses_of(crops), k, seed)


@SELECTORS.register_module()
class NearestToMean(Selector):
    """The poses nearest their species' mean, which the pose paper calls herding."""

    def pick(self, crops: Sequence[Crop], k: int, seed: int) -> Indices:
        return selection.nearest_to_mean(poses_of(crops), k)


@SELECTORS.register_module()
class Herding(Selector):
    """iCaRL's herding: the mean of the picks follows the mean of the species."""

    def pick(self, crops: Sequence[Crop], k: int, seed: int) -> Indices:
        return selection.herding(poses_of(crops), k)


@SELECTORS.register_module()
class ClusteredKDPP(Selector):
    """A k-DPP with a linear kernel, inside k-means clusters of the poses."""

    def pick(self, crops: Sequence[Crop], k: int, seed: int) -> Indices:
        return selection.clustered_kdpp(poses_of(crops), k, seed)


@SELECTORS.register_module()
class Reservoir(Selector):
    """DER++'s memory: all animals so far are equally likely to be held, whatever their species."""

    def select(
        self, memory: Memory, arriving: Sequence[Crop], quotas: Mapping[str, int], seed: int
    ) -> list[Crop]:
        pool, seen, size = [*memory.crops, *arriving], sum(memory.seen.values()), _budget(quotas)
        held = selection.reservoir(len(memory.crops), len(arriving), seen, size, seed)
        return [pool[index] for index in held]


@SELECTORS.register_module()
class GreedyBalance(Selector):
    """GDumb's memory: an animal of a species that is short displaces one of the largest species."""

    def select(
        self, memory: Memory, arriving: Sequence[Crop], quotas: Mapping[str, int], seed: int
    ) -> list[Crop]:
        pool = [*memory.crops, *arriving]
        old, new = ([crop.species for crop in crops] for crops in (memory.crops, arriving))
        return [pool[index] for index in selection.greedy_balance(old, new, _budget(quotas), seed)]


def _budget(quotas: Mapping[str, int]) -> int:
    return sum(quotas.values())
