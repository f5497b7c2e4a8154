"""The hook that refills the exemplar memory after each step."""

from collections import Counter
from collections.abc import Mapping
from math import ceil
from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

from mmengine.dist import broadcast_object_list, is_main_process
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmpose.registry import HOOKS

from inc_animal_pose.datasets.crop import Crop
from inc_animal_pose.memory.selectors import Selector
from inc_animal_pose.memory.store import Memory, divide_budget
from inc_animal_pose.methods.step import Step
from inc_animal_pose.registry import SELECTORS
from mmfauna_data.errors import UserError


@HOOKS.register_module()
class ExemplarMemoryHook(Hook):
    """Keeps exemplars of every species seen. Without this hook, none are kept.

    Args:
        size: A fixed budget, shared between the species. None sets no bound. A budget above 0
            grows as far as it must to give each species one exemplar.
        fraction: A growing memory, which keeps this share of each species in place of a budget.
        selector: A config of the `SELECTORS` registry. The default is RBF k-DPP.
    """

    def __init__(
        self,
        size: int | None = None,
        fraction: float | None = None,
        selector: Mapping[str, Any] | None = None,
    ) -> None:
        if (size or 0) < 0 or not 0 <= (fraction or 0) <= 1:
            raise UserError("The memory's size must be 0 or more, and its fraction from 0 to 1.")
        self.size = size
        self.fraction = fraction
        self.selector: Selector = SELECTORS.build(dict(selector or {"type": "RBFKDPP"}))

    def after_incremental_step(self, runner: Runner, step: Step) -> None:
        """Select on the first rank, so that all ranks hold the same animals."""
        arriving = list({_identity(crop): crop for crop in step.new}.values())
        stored = Memory(tuple(step.exemplars), step.memory.seen)
        pool = {_identity(crop): crop for crop in (*stored.crops, *arriving)}
        seen = Counter(stored.seen) + Counter(crop.species for crop in arriving)
        counts = Counter(crop.species for crop in pool.values())
        quotas = self._quotas({name: counts[name] for name in seen}, seen)

        keys: list[Any] = [None]
        if is_main_process():
            self.selector.flips = step.flips
            selected = self.selector.select(stored, arriving, quotas, step.seed)
            keys = [[_identity(crop) for crop in selected]]
        broadcast_object_list(keys)
        step.memory = Memory(tuple(pool[key] for key in keys[0]), dict(seen))

    def _quotas(self, available: dict[str, int], seen: Mapping[str, int]) -> dict[str, int]:
        if self.fraction is not None:
            wanted = {name: ceil(round(self.fraction * seen[name], 6)) for name in available}
            return {name: min(count, wanted[name]) for name, count in available.items()}
        if self.size is None:
            return available
        one_each = sum(count > 0 for count in available.values())
        budget = max(self.size, one_each) if self.size else 0
        quotas = divide_budget(budget, available)
        return {name: quotas[name] for name in available}


def _identity(crop: Crop) -> tuple[str, str]:
    """One animal may be labelled as two species, and is then an exemplar of each."""
    return crop.species, crop.key
