"""What every loop over steps does: train one network of a model folder on one step's labels."""

import time
from abc import abstractmethod
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

import torch
from mmengine.runner import BaseLoop, set_random_seed
from mmpose.registry import DATASETS, MODELS
from torch.utils.data import DataLoader

from inc_animal_pose.datasets.crop_dataset import AnimalCrops
from inc_animal_pose.engine.trainer import Phase, PhaseTrainer
from inc_animal_pose.methods.base import Method
from inc_animal_pose.methods.step import Step
from inc_animal_pose.models.resize_head import fit_to_skeleton
from inc_animal_pose.registry import METHODS
from inc_animal_pose.seeding import derive_seed
from inc_animal_pose.storage.learned import Learned
from inc_animal_pose.storage.network import Network
from inc_animal_pose.storage.record import StepRecord
from inc_animal_pose.storage.weights import read_weights, stored_model, write_weights
from mmfauna_data.errors import UserError
from mmfauna_data.labels import Labels
from mmfauna_data.progress import notice
from mmfauna_runtime.runner_adapter import RunnerAdapter


class StepLoop(BaseLoop):
    """Takes a network through steps. A subclass says which, and sets `learned` by `start_from`.

    Args:
        training: The training dataset. `validation` is the validation dataset.
        base: The `Phase` of the first step.
        incremental: The `Phase` of every later one.
        method: A config of the `METHODS` registry. The default is plain replay.
        feature_cache: The arguments of `CachedBackbone`, for a frozen backbone.
    """

    learned: Learned

    def __init__(
        self,
        runner: RunnerAdapter,
        training: AnimalCrops,
        validation: AnimalCrops,
        base: Mapping[str, Any],
        incremental: Mapping[str, Any],
        method: Mapping[str, Any] | None = None,
        feature_cache: Mapping[str, Any] | None = None,
    ) -> None:
        runner = RunnerAdapter.adopt(runner)
        phases = Phase(**base), Phase(**incremental)
        self.trainer = PhaseTrainer(runner, training, validation, *phases)
        super().__init__(runner, self.trainer.dataloader)
        self.model = self.trainer.model
        self.method: Method = METHODS.build(dict(method or {"type": "Replay"}))
        self.method.check(self.model)
        self.seed: int = (runner.cfg.get("randomness") or {}).get("seed") or 0
        self.feature_cache = feature_cache or {}
        runner.skip_resume()  # The model folder holds the state, not a checkpoint.

    # The Runner and its hooks read these of any training loop.
    epoch = property(lambda self: self.trainer.epoch)
    iter = property(lambda self: self.trainer.iter)
    max_epochs = property(lambda self: self.trainer.max_epochs)
    max_iters = property(lambda self: self.trainer.max_iters)

    @property
    def dataloader(self) -> DataLoader:
        return self.trainer.dataloader

    @dataloader.setter
    def dataloader(self, loader: DataLoader) -> None:
        self.trainer.dataloader = loader

    @abstractmethod
    def run_steps(self) -> None:
        """Do this loop's steps."""

    def run(self) -> torch.nn.Module:
        self.runner.call_hook("before_train")
        try:
            self.run_steps()
        finally:
            self.trainer.release_features()
        self.runner.call_hook("after_train")
        return self.model

    def start_from(self, learned: Learned) -> None:
        """Give the estimator the outputs of `learned`, before the Runner initialises it."""
        self.learned = learned
        fit_to_skeleton(self.model, self.runner.cfg.model, learned.description.skeleton)
        set_random_seed(self.seed)

    def load_weights(self, network: Network) -> None:
        """Take up a stored network's weights, and count on from its epochs."""
        with network.reading():
            model, description = stored_model(network), network.description
            if model.get("backbone") != self.runner.cfg.model.get("backbone"):
                self.model.backbone = MODELS.build(model["backbone"]).to(self.runner.device)
            fit_to_skeleton(self.model, model, description.common_skeleton)
            read_weights(self.model, network)
            last = description.steps[-1]
            self.trainer.epoch, self.trainer.iter = last.epoch, last.iter

    def learn(self, labels: Labels, number: int, known: int | None = None) -> StepRecord:
        """Train on `labels` and refill the memory. Return the step's record, without scores.

        Args:
            labels: Animals on the network's skeleton, of species that `learned` describes.
            number: The step's number in the model folder.
            known: How many of the outputs the network had before, if not all.
        """
        crops = self.trainer.training.crops(labels)
        started, learned, device = time.perf_counter(), self.learned, self.runner.device
        description, count = learned.description, len(learned.description.skeleton)
        step = Step(
            index=len(description.steps),
            skeleton=description.skeleton,
            new=crops,
            memory=learned.memory,
            state={name: tensor.to(device) for name, tensor in learned.state.items()},
            known=torch.arange(count, device=device) < (known or count),
            model=self.model,
            seed=derive_seed(self.seed, len(description.steps)),
            trainer=self.trainer,
            flips={name: description.flip_indices(name) for name in description.species},
        )
        trained = Counter(crop.species for crop in crops)
        notice(f"Step {number}: {', '.join(f'{name} ({n})' for name, n in trained.items())}")
        set_random_seed(step.seed)
        if step.index:
            self.method.train(step)
        else:
            self.train_base(step)
        if not all(weight.isfinite().all() for weight in self.model.parameters()):
            raise UserError(
                "Training diverged, so this step was not saved. Lower the learning rate."
            )
        set_random_seed(step.seed)
        self.runner.call_hook("after_incremental_step", step=step)
        self.method.remember(step)
        self.learned = replace(learned, memory=step.memory, state=step.state)
        return StepRecord(
            step=number,
            species=list(description.species),
            added=list(trained),
            trained=dict(trained),
            exemplars=dict(Counter(crop.species for crop in step.memory.crops)),
            memory_bytes=sum(self.learned.nbytes.values()),
            parameters=sum(weight.numel() for weight in self.model.parameters()),
            seconds=time.perf_counter() - started,
            epoch=self.epoch,
            iter=self.iter,
        )

    def train_base(self, step: Step) -> None:
        """Learn a network's first step."""
        self.method.train_first(step)

    def add_record(self, record: StepRecord) -> None:
        description = self.learned.description.with_record(record)
        self.learned = replace(self.learned, description=description)

    def write(self, scratch: Path, source: Network | None = None) -> None:
        """Write all of the network's files into the empty folder `scratch`. See `write_weights`."""
        self.learned.write(scratch)
        write_weights(self.model, scratch, source)


def build_dataset(config: Mapping[str, Any]) -> AnimalCrops:
    """Build a dataset that steps can be taken from."""
    kind = DATASETS.get(config["type"])
    if kind is not None and not issubclass(kind, AnimalCrops):
        raise UserError(f"The dataset must be AnimalCrops or a subclass, not {config['type']}.")
    return DATASETS.build(dict(config))
