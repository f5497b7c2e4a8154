"""What every loop over steps does: learn one step, score it and store it."""

import time
from abc import abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

import torch
from mmengine.dist import barrier, is_main_process
from mmengine.runner import Runner, set_random_seed
from mmpose.registry import MODELS

from inc_animal_pose.datasets.crop import Crop, cut_crops
from inc_animal_pose.datasets.crop_dataset import Entry
from inc_animal_pose.engine.phases import PhaseLoop
from inc_animal_pose.engine.recipe import recipe_of
from inc_animal_pose.evaluation.metric import SpeciesPCK, grouped
from inc_animal_pose.methods.base import Method
from inc_animal_pose.methods.step import Step
from inc_animal_pose.models.resize_head import fit_to_skeleton
from inc_animal_pose.registry import METHODS
from inc_animal_pose.seeding import derive_seed
from inc_animal_pose.storage.description import Description, Species
from inc_animal_pose.storage.folder import ModelFolder
from inc_animal_pose.storage.learned import Learned
from inc_animal_pose.storage.weights import read_weights, stored_model, write_weights
from mmfauna_data.errors import UserError
from mmfauna_data.labels import Labels
from mmfauna_data.progress import notice


class StepLoop(PhaseLoop):
    """Takes a model through steps, and keeps it in a model folder.

    Args:
        base: The `Phase` of the first step.
        incremental: The `Phase` of every later one.
        method: A config of the `METHODS` registry. The default is plain replay.
        feature_cache: The arguments of `FeatureCache`, for a frozen backbone.
        model_dir: The model folder. The default is `model/` in the work folder.
    """

    def __init__(
        self,
        runner: Runner,
        dataloader: Mapping[str, Any],
        base: Mapping[str, Any],
        incremental: Mapping[str, Any],
        method: Mapping[str, Any] | None = None,
        feature_cache: Mapping[str, Any] | None = None,
        model_dir: str | None = None,
    ) -> None:
        super().__init__(runner, dataloader, base, incremental, feature_cache or {})
        self.method: Method = METHODS.build(dict(method or {"type": "Replay"}))
        self.method.check(self.model)
        self.folder = ModelFolder(model_dir or Path(runner.work_dir) / "model")
        self.seed: int = (runner.cfg.get("randomness") or {}).get("seed") or 0
        self.recipe = recipe_of(runner.cfg)
        self.learned = Learned(Description(self.recipe, self.training.skeleton))
        runner._resume = False  # The model folder holds the state, not a checkpoint.
        fit_to_skeleton(self.model, runner.cfg.model, self.training.skeleton)
        set_random_seed(self.seed)  # The Runner initialises the weights next.

    @abstractmethod
    def run_steps(self) -> None:
        """Do this loop's steps."""

    def run(self) -> torch.nn.Module:
        self.runner.call_hook("before_train")
        self.run_steps()
        self.runner.call_hook("after_train")
        return self.model

    @property
    def metric(self) -> SpeciesPCK:
        for metric in self.runner.val_evaluator.metrics:
            if isinstance(metric, SpeciesPCK):
                return metric
        raise UserError("The config's val_evaluator must include dict(type='SpeciesPCK').")

    def continue_stored(self) -> None:
        """Take up the model folder's model, with this run's recipe for the steps to come."""
        with self.folder.reading() as stored:
            self.learned = Learned.read(stored)
            description = self.learned.description
            model = stored_model(description, stored)
            if model["backbone"] != self.runner.cfg.model.backbone:
                self.model.backbone = MODELS.build(model["backbone"]).to(self.device)
            fit_to_skeleton(self.model, model, description.skeleton)
            read_weights(self.model, stored)
            self.epoch, self.iter = description.steps[-1]["epoch"], description.steps[-1]["iter"]
        recipe = {**self.recipe, "model": description.recipe["model"]}
        self.learned = replace(self.learned, description=replace(description, recipe=recipe))

    def take_in(self, labels: Labels) -> list[Crop]:
        """Note the species of a step's training labels, and cut out their animals."""
        description = self.learned.description.having_seen(labels)
        self.learned = replace(self.learned, description=description)
        whole = [n for n in labels.species if Species.of(labels.of_species([n])).framing == "frame"]
        return cut_crops(labels, self.training.resolution, scenes=whole)

    def learn(self, crops: Sequence[Crop], known: int | None = None) -> dict[str, Any]:
        """Train on `crops` and refill the memory. Return the start of the step's record.

        `known` is how many of the keypoints the model had before, if not all.
        """
        started, learned = time.perf_counter(), self.learned
        index, skeleton = len(learned.description.steps), learned.description.skeleton
        step = Step(
            index=index,
            skeleton=skeleton,
            new=crops,
            memory=learned.memory,
            state={name: tensor.to(self.device) for name, tensor in learned.state.items()},
            known=torch.arange(len(skeleton), device=self.device) < (known or len(skeleton)),
            model=self.model,
            seed=derive_seed(self.seed, index),
            trainer=self,
        )
        counts = Counter(crop.species for crop in crops)
        notice(f"Step {index}: {', '.join(f'{name} ({n})' for name, n in counts.items())}")
        set_random_seed(step.seed)
        if index:
            self.method.train(step)
        else:
            self.train_base(step)
        set_random_seed(step.seed)
        self.runner.call_hook("after_incremental_step", step=step)
        self.method.remember(step)
        self.learned = replace(learned, memory=step.memory, state=step.state)
        return {
            "species": list(learned.description.species),
            "added": list(counts),
            "trained": dict(counts),
            "exemplars": dict(Counter(crop.species for crop in step.memory.crops)),
            "memory_bytes": sum(self.learned.nbytes.values()),
            "parameters": sum(weight.numel() for weight in self.model.parameters()),
            "seconds": time.perf_counter() - started,
            "epoch": self.epoch,
            "iter": self.iter,
        }

    def train_base(self, step: Step) -> None:
        """There is nothing to forget yet, so every method's first step is the same."""
        Method().train(step)

    def score(self, crops: Sequence[Crop], upcoming: Sequence[str] = ()) -> dict[str, Any]:
        """The scores on `crops`, and how many of each learned species were `scored`."""
        self.metric.upcoming, self.metric.answers = upcoming, []
        skeleton = self.learned.description.skeleton
        dataset = self.validation.plain([Entry(crop) for crop in crops], skeleton)
        scored = Counter(crop.species for crop in crops if crop.species not in upcoming)
        return grouped(self.validate(dataset) if crops else {}) | {"scored": dict(scored)}

    def store(self, record: Mapping[str, Any]) -> None:
        """End the step, by making it the model folder's current one."""
        description = self.learned.description
        description = replace(description, steps=[*description.steps, record])
        self.learned = replace(self.learned, description=description)
        if not all(weight.isfinite().all() for weight in self.model.parameters()):
            raise UserError(
                "Training diverged, so this step was not saved. Lower the learning rate."
            )
        if is_main_process():
            with self.folder.adding_step(len(description.steps) - 1) as stored:
                self.learned.write(stored)
                write_weights(self.model, stored)
        barrier()
