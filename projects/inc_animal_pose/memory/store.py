"""The exemplar store, and how its budget is shared."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from inc_animal_pose.datasets.crop import Crop


@dataclass(frozen=True)
class Memory:
    """What is kept of the species seen.

    Attributes:
        crops: The exemplars. Those of one species are in the order in which they were picked.
        seen: How many training animals of each species there have been, in order of arrival.
    """

    crops: tuple[Crop, ...] = ()
    seen: Mapping[str, int] = field(default_factory=dict)

    def by_species(self) -> dict[str, list[Crop]]:
        """The exemplars of each species seen, which may be none."""
        grouped: dict[str, list[Crop]] = {name: [] for name in self.seen}
        for crop in self.crops:
            grouped[crop.species].append(crop)
        return grouped


def divide_budget(budget: int, available: Mapping[str, int]) -> dict[str, int]:
    """Divide `budget` evenly, handing what a small species can't use to the others.

    Odd places go to the species with the most animals available.
    """
    quotas = {}
    for position, name in enumerate(sorted(available, key=available.__getitem__)):
        quotas[name] = min(available[name], budget // (len(available) - position))
        budget -= quotas[name]
    return quotas
