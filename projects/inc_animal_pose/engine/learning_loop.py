"""The loop that `mmfauna learn` runs: one step, on labels that are already read."""

from collections.abc import Mapping
from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

from mmpose.registry import LOOPS

from inc_animal_pose.engine.step_loop import StepLoop, build_dataset
from inc_animal_pose.models.resize_head import fit_to_skeleton
from inc_animal_pose.storage.learned import Learned
from inc_animal_pose.storage.network import Network
from mmfauna_data.labels import Labels
from mmfauna_runtime.runner_adapter import RunnerAdapter


@LOOPS.register_module()
class LearningLoop(StepLoop):
    """Trains one network on `labels`. The caller scores the result and stores it.

    Args:
        labels: The step's animals, on the skeleton of `learned`.
        learned: The network's state, which describes the step's species and outputs already.
        network: The stored network that it goes on from. None starts a new one.
        number: The step's number in the model folder.
        settings: The arguments of `StepLoop`.
    """

    def __init__(
        self,
        runner: RunnerAdapter,
        dataloader: Mapping[str, Any],
        labels: Labels,
        learned: Learned,
        network: Network | None,
        number: int,
        **settings: Any,
    ) -> None:
        training, validation = (
            build_dataset({**loader["dataset"], "labels": labels, "split": None})
            for loader in (dataloader, runner.cfg.val_dataloader)
        )
        super().__init__(runner, training, validation, **settings)
        self.labels, self.network, self.number = labels, network, number
        self.start_from(learned)

    def run_steps(self) -> None:
        known, description = None, self.learned.description
        if self.network:
            self.load_weights(self.network)
            known = len(self.network.description.skeleton)
            fit_to_skeleton(self.model, description.recipe["model"], description.common_skeleton)
        self.trainer.cache_features(self.feature_cache)
        self.add_record(self.learn(self.labels, self.number, known))
