"""Predicting the validation animals of some species, in their labelled boxes."""

from collections.abc import Sequence
from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

from mmengine.dist import all_gather_object
from mmengine.evaluator import Evaluator
from mmengine.hooks import Hook
from mmengine.runner import Runner

from inc_animal_pose.datasets.crop import Crop
from inc_animal_pose.datasets.crop_dataset import Entry
from inc_animal_pose.engine.trainer import PhaseTrainer
from inc_animal_pose.evaluation.metric import scored_animal
from inc_animal_pose.evaluation.scores import ScoredAnimal
from mmfauna_data.labels import Skeleton


class Validator(Hook):
    """Runs the Runner's validation loop, and as one of its hooks collects the predictions."""

    def __init__(self, trainer: PhaseTrainer, skeleton: Skeleton) -> None:
        self._trainer, self._skeleton = trainer, skeleton
        self._crops: dict[str, list[Crop]] = {}
        self._predicted: dict[int, ScoredAnimal] = {}
        trainer.runner.register_hook(self)

    def prepare(self, species: Sequence[str]) -> None:
        """Cut out the animals of `species`. A bad picture then fails before the training does."""
        for name in species:
            if name not in self._crops:
                self._crops[name] = self._trainer.validation.exact_crops([name], self._skeleton)

    def predict(self, species: Sequence[str], logged: bool) -> list[ScoredAnimal]:
        """The prepared animals of `species`, on every rank.

        If `logged`, the config's `val_evaluator` scores them for the loggers as well.
        """
        entries = [Entry(crop) for name in species for crop in self._crops[name]]
        if not entries:
            return []
        loop, self._predicted = self._trainer.runner.val_loop, {}
        evaluator = loop.evaluator
        loop.evaluator = evaluator if logged else Evaluator([])
        self._trainer.validate(self._trainer.validation.dataset_of(entries, self._skeleton))
        loop.evaluator = evaluator
        shares = all_gather_object(self._predicted)
        by_index = {index: animal for share in shares for index, animal in share.items()}
        return [by_index[index] for index in range(len(entries))]

    def after_val_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        for sample in outputs:
            self._predicted[sample.id] = scored_animal(sample.to_dict(), self._skeleton)
