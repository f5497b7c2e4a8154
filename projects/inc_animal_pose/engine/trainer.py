"""Training phases: any number of optimisations within one MMEngine run."""

import copy
import gc
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from math import ceil
from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

import torch
from mmengine.dist import broadcast
from mmengine.runner import set_random_seed
from torch import nn
from torch.utils.data import DataLoader, Dataset

from inc_animal_pose.datasets.crop import Crop
from inc_animal_pose.datasets.crop_dataset import AnimalCrops, CropDataset, Entry
from inc_animal_pose.datasets.views import FrozenViews
from inc_animal_pose.methods.batch import Batch
from inc_animal_pose.methods.step import Loss, Step
from inc_animal_pose.models.frozen import CachedBackbone, is_frozen
from inc_animal_pose.seeding import derive_seed
from mmfauna_data.errors import UserError
from mmfauna_data.progress import progress
from mmfauna_runtime.runner_adapter import RunnerAdapter


@dataclass(frozen=True)
class Phase:
    """How long and how fast to train. What is None comes from the top of the config.

    Attributes:
        min_iters: More epochs are run where `epochs` would make fewer iterations than this.
        max_iters: Fewer are run where it would make more than this, but always one.
        lr: Replaces the optimiser's learning rate.
        lr_factor: Multiplies the learning rate, wherever that came from.
        param_scheduler: A scheduler with no `end` runs to the end of the phase.
    """

    epochs: int
    min_iters: int = 0
    max_iters: int | None = None
    batch_size: int | None = None
    lr: float | None = None
    lr_factor: float = 1.0
    optim_wrapper: Mapping[str, Any] | None = None
    param_scheduler: Sequence[Mapping[str, Any]] | None = None


class _WithLoss(nn.Module):
    """An estimator and a loss as one module, which is what distributed training wraps."""

    def __init__(self, estimator: nn.Module, loss: Loss) -> None:
        super().__init__()
        self.estimator = estimator
        self.loss = loss

    def forward(self, data: Mapping[str, Any]) -> dict[str, torch.Tensor]:
        return self.loss(Batch(self.estimator, data))


class PhaseTrainer:
    """Runs phases with the Runner's hooks. `epoch` and `iter` count on from phase to phase.

    Args:
        training: Turns crops into augmented samples. `validation` turns them into plain ones.
        base: The phase of a network's first step.
        incremental: The phase of every later step.
    """

    def __init__(
        self,
        runner: RunnerAdapter,
        training: AnimalCrops,
        validation: AnimalCrops,
        base: Phase,
        incremental: Phase,
    ) -> None:
        self.runner, self.training, self.validation = runner, training, validation
        self.base, self.incremental = base, incremental
        self.model: Any = runner.unwrap_model()
        self.dataloader: DataLoader = DataLoader(training)
        self.epoch = self.iter = 0
        self.max_epochs = self.max_iters = 1
        self._cache: CachedBackbone | None = None
        runner.defer_setup(validation)

    def cache_features(self, settings: Mapping[str, Any]) -> None:
        """Cache the backbone's features if it is frozen. Call this once its weights are loaded."""
        if hasattr(self.model, "backbone") and is_frozen(self.model.backbone):
            self._cache = CachedBackbone(self.model.backbone, **settings)

    def release_features(self) -> None:
        if self._cache:
            self._cache.release()

    def fit(
        self, step: Step, loss: Loss, new: Sequence[Crop], old: Sequence[Crop], **settings: Any
    ) -> None:
        """Run one phase of `step`."""
        runner = self.runner
        phase = replace(self.incremental if step.index else self.base, **settings)
        entries = self.training.epoch(new, old)
        if not entries:
            raise UserError("There is nothing to train on. Give this method a memory.")
        dataset = self._augmented(step, entries, self.training.views_for(entries))
        # Samplers shuffle by the running epoch, which a resumed run restores.
        self.dataloader = self._loader(dataset, step.seed, phase.batch_size)
        epochs = max(phase.epochs, ceil(phase.min_iters / len(self.dataloader)))
        if phase.max_iters:
            epochs = min(epochs, max(phase.max_iters // len(self.dataloader), 1))
        self._schedule(phase, epochs)
        set_random_seed(derive_seed(step.seed, self.epoch, runner.rank))

        gc.collect()  # An earlier distributed wrapper holds its gradient hooks until it is freed.
        wrapped = runner.wrap_model(None, _WithLoss(self.model, loss)).train()
        for _ in progress(range(epochs), "Training"):
            runner.call_hook("before_train_epoch")
            for index, data in enumerate(self.dataloader):
                self._run_iter(wrapped, index, data)
            runner.call_hook("after_train_epoch")
            self.epoch += 1
        self.model.zero_grad()
        for buffer in self.model.buffers():
            broadcast(buffer)
        set_random_seed(derive_seed(step.seed, self.epoch))

    def batches(
        self, step: Step, crops: Sequence[Crop], augment: bool, size: int | None
    ) -> Iterator[Batch]:
        """See `Step.batches`."""
        entries = [Entry(crop) for crop in crops]
        dataset = self._augmented(step, entries) if augment else self._plain(step, entries)
        self.model.eval()
        for data in self._loader(dataset, step.seed, size, sampler=range(len(crops))):
            yield Batch(self.model, data)

    def draws(self, step: Step, augment: bool) -> Iterator[Batch]:
        """See `Step.draws`."""
        if augment:
            dataset = self._augmented(step, self.training.epoch([], step.exemplars))
        else:
            dataset = self._plain(step, [Entry(crop, exemplar=True) for crop in step.exemplars])
        seed, size = derive_seed(step.seed, augment), self.incremental.batch_size
        loader = self._loader(dataset, seed, size, sampler={"type": "InfiniteSampler"})
        return (Batch(self.model, data) for data in loader)

    def validate(self, dataset: CropDataset) -> None:
        """Run the Runner's validation loop on `dataset`."""
        runner, loop = self.runner, self.runner.val_loop
        # Ranks get equal shares, and MMEngine drops the repeats that pad them before it scores.
        in_order = {"type": "DefaultSampler", "shuffle": False, "round_up": True}
        loop.dataloader = runner.loader({**runner.cfg.val_dataloader, "sampler": in_order}, dataset)
        loop.evaluator.dataset_meta = runner.visualizer.dataset_meta = dataset.metainfo
        with self._cache.swapped_into(self.model) if self._cache else nullcontext():
            loop.run()

    def _augmented(self, step: Step, entries: Sequence[Entry], views: int = 0) -> Dataset:
        dataset = self.training.dataset_of(entries, step.skeleton, step.flips)
        return self._cached(dataset, views or self.training.views)

    def _plain(self, step: Step, entries: Sequence[Entry]) -> Dataset:
        return self._cached(self.validation.dataset_of(entries, step.skeleton, step.flips), views=1)

    def _cached(self, dataset: CropDataset, views: int) -> Dataset:
        def normalise(image: torch.Tensor) -> torch.Tensor:
            batch = self.model.data_preprocessor({"inputs": [image], "data_samples": []})
            return batch["inputs"][0]

        return FrozenViews(dataset, views, self._cache, normalise) if self._cache else dataset

    def _loader(
        self, dataset: Dataset, seed: int, batch_size: int | None = None, **changes: Any
    ) -> DataLoader:
        settings = {**self.runner.cfg.train_dataloader, **changes}
        settings["batch_size"] = batch_size or settings["batch_size"]
        if self._cache:  # Workers could not share the cache, whose features are on the device.
            settings |= {"num_workers": 0, "persistent_workers": False, "pin_memory": False}
        return self.runner.loader(settings, dataset, seed)

    def _schedule(self, phase: Phase, epochs: int) -> None:
        runner, length = self.runner, len(self.dataloader)
        self.max_epochs, self.max_iters = self.epoch + epochs, self.iter + epochs * length
        runner.message_hub.update_info_dict(
            {"max_epochs": self.max_epochs, "max_iters": self.max_iters}
        )
        wrapper = copy.deepcopy({**runner.cfg.optim_wrapper, **(phase.optim_wrapper or {})})
        if phase.lr is not None:
            wrapper["optimizer"]["lr"] = phase.lr
        if phase.lr_factor != 1:
            wrapper["optimizer"]["lr"] *= phase.lr_factor
        schedulers = phase.param_scheduler
        if schedulers is None:
            schedulers = runner.cfg.get("param_scheduler") or []
        runner.start_optimisation(wrapper, schedulers, epochs, length)

    def _run_iter(self, wrapped: nn.Module, index: int, data: Mapping[str, Any]) -> None:
        runner = self.runner
        runner.call_hook("before_train_iter", batch_idx=index, data_batch=data)
        with runner.optim_wrapper.optim_context(wrapped):
            loss, terms = self.model.parse_losses(wrapped(data))
        runner.update_weights(loss)
        runner.call_hook("after_train_iter", batch_idx=index, data_batch=data, outputs=terms)
        self.iter += 1
