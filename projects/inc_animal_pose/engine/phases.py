"""Training phases: any number of optimisations within one MMEngine run."""

import copy
import gc
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import ceil
from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

import torch
from mmengine.dist import broadcast
from mmengine.model import is_model_wrapper
from mmengine.registry import PARAM_SCHEDULERS
from mmengine.runner import BaseLoop, Runner, set_random_seed
from mmpose.registry import DATASETS
from torch import nn
from torch.utils.data import DataLoader, Dataset

from inc_animal_pose.datasets.crop import Crop
from inc_animal_pose.datasets.crop_dataset import AnimalCrops, CropDataset, Entry
from inc_animal_pose.datasets.views import FrozenViews
from inc_animal_pose.methods.batch import Batch
from inc_animal_pose.methods.step import Loss, Step
from inc_animal_pose.models.frozen import FeatureCache, is_frozen
from inc_animal_pose.seeding import derive_seed
from mmfauna_data.errors import UserError
from mmfauna_data.progress import progress

# Ranks get equal shares, and MMEngine drops the repeats that pad them before it scores.
_IN_ORDER = {"type": "DefaultSampler", "shuffle": False, "round_up": True}


@dataclass(frozen=True)
class Phase:
    """How long and how fast to train. What is None comes from the top of the config.

    Attributes:
        min_iters: More epochs are run where `epochs` would make fewer iterations than this.
        lr: Replaces the optimiser's learning rate.
        lr_factor: Multiplies the learning rate, wherever that came from.
        param_scheduler: A scheduler with no `end` runs to the end of the phase.
    """

    epochs: int
    min_iters: int = 0
    batch_size: int | None = None
    lr: float | None = None
    lr_factor: float = 1.0
    optim_wrapper: Mapping[str, Any] | None = None
    param_scheduler: Sequence[Mapping[str, Any]] | None = None


@dataclass(frozen=True)
class _Shared:
    """MMEngine deep-copies a loader's config. A dataset in this comes out as itself."""

    dataset: Dataset

    def __deepcopy__(self, memo: object) -> Dataset:
        return self.dataset


class _Student(nn.Module):
    """An estimator and a loss as one module, which is what distributed training wraps."""

    def __init__(self, estimator: nn.Module, loss: Loss) -> None:
        super().__init__()
        self.estimator = estimator
        self.loss = loss

    def forward(self, data: Mapping[str, Any]) -> dict[str, torch.Tensor]:
        return self.loss(Batch(self.estimator, data))


class PhaseLoop(BaseLoop):
    """Runs phases with the Runner's hooks. `epoch` and `iter` count on from phase to phase."""

    def __init__(
        self,
        runner: Runner,
        dataloader: Mapping[str, Any],
        base: Mapping[str, Any],
        incremental: Mapping[str, Any],
        feature_cache: Mapping[str, Any],
    ) -> None:
        self.training: AnimalCrops = DATASETS.build(dataloader["dataset"])
        self.validation: AnimalCrops = DATASETS.build(runner.cfg.val_dataloader.dataset)
        # The Runner would open every image, and schedule one optimisation, before the first step.
        super().__init__(runner, DataLoader(self.training))
        runner._val_dataloader = DataLoader(self.validation)
        runner.param_schedulers = None
        if is_model_wrapper(runner.model):
            runner.model = runner.model.module
        self.model: Any = runner.model
        self.device = next(self.model.parameters()).device
        self.phases = Phase(**base), Phase(**incremental)
        self.epoch = self.iter = 0
        self.max_epochs = self.max_iters = 1
        self.cache: FeatureCache | None = None
        self._cache_settings = feature_cache

    def prepare_cache(self) -> None:
        """Cache the backbone's features if it is frozen. Call this once its weights are loaded."""
        if is_frozen(self.model.backbone):
            self.cache = FeatureCache(self.model.backbone, **self._cache_settings)

    def fit(
        self, step: Step, loss: Loss, new: Sequence[Crop], old: Sequence[Crop], **settings: Any
    ) -> None:
        """Run one phase of `step`."""
        runner, phase = self.runner, replace(self.phases[step.index > 0], **settings)
        entries = self.training.epoch(new, old)
        if not entries:
            raise UserError("There is nothing to train on. Give this method a memory.")
        dataset = self._training_data(step, entries, self.training.views_for(entries))
        # Samplers shuffle by the running epoch, which a resumed run restores.
        self.dataloader = self._loader(dataset, step.seed, phase.batch_size)
        epochs = max(phase.epochs, ceil(phase.min_iters / len(self.dataloader)))
        self._schedule(phase, epochs)
        set_random_seed(derive_seed(step.seed, self.epoch, runner.rank))

        gc.collect()  # An earlier distributed wrapper holds its gradient hooks until it is freed.
        student = runner.wrap_model(None, _Student(self.model, loss)).train()
        for _ in progress(range(epochs), "Training"):
            runner.call_hook("before_train_epoch")
            for index, data in enumerate(self.dataloader):
                self._run_iter(student, index, data)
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
        dataset = (self._training_data if augment else self._still_data)(step, [*map(Entry, crops)])
        self.model.eval()
        for data in self._loader(dataset, step.seed, size, sampler=range(len(crops))):
            yield Batch(self.model, data)

    def draws(self, step: Step, augment: bool) -> Iterator[Batch]:
        """See `Step.draws`."""
        if augment:
            dataset = self._training_data(step, self.training.epoch([], step.exemplars))
        else:
            dataset = self._still_data(step, [Entry(crop, True) for crop in step.exemplars])
        seed, size = derive_seed(step.seed, augment), self.phases[1].batch_size
        loader = self._loader(dataset, seed, size, sampler={"type": "InfiniteSampler"})
        return (Batch(self.model, data) for data in loader)

    def validate(self, dataset: CropDataset) -> dict[str, float]:
        """Score `dataset` with the Runner's validation loop."""
        loop = self.runner.val_loop
        settings = {
            **self.runner.cfg.val_dataloader,
            "dataset": _Shared(dataset),
            "sampler": _IN_ORDER,
        }
        loop.dataloader = self.runner.build_dataloader(settings)
        loop.evaluator.dataset_meta = self.runner.visualizer.dataset_meta = dataset.metainfo
        if self.cache is None:
            return loop.run()
        with self.cache.serving(self.model):
            return loop.run()

    def _training_data(self, step: Step, entries: Sequence[Entry], views: int = 0) -> Dataset:
        dataset = self.training.plain(entries, step.skeleton)
        return self._cached(dataset, views or self.training.views)

    def _still_data(self, step: Step, entries: Sequence[Entry]) -> Dataset:
        return self._cached(self.validation.plain(entries, step.skeleton), views=1)

    def _cached(self, dataset: CropDataset, views: int) -> Dataset:
        def normalise(image: torch.Tensor) -> torch.Tensor:
            batch = self.model.data_preprocessor({"inputs": [image], "data_samples": []})
            return batch["inputs"][0]

        return FrozenViews(dataset, views, self.cache, normalise) if self.cache else dataset

    def _loader(
        self, dataset: Dataset, seed: int, batch_size: int | None = None, **changes: Any
    ) -> DataLoader:
        settings = {**self.runner.cfg.train_dataloader, "dataset": _Shared(dataset), **changes}
        settings["batch_size"] = batch_size or settings["batch_size"]
        if self.cache:  # Workers could not share the cache.
            settings |= {"num_workers": 0, "persistent_workers": False}
        return self.runner.build_dataloader(settings, seed=seed)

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
        runner.optim_wrapper = runner.build_optim_wrapper(wrapper)
        runner.optim_wrapper.initialize_count_status(self.model, 0, epochs * length)
        schedulers = phase.param_scheduler
        if schedulers is None:
            schedulers = runner.cfg.get("param_scheduler") or []
        runner.param_schedulers = []
        for scheduler in [schedulers] if isinstance(schedulers, Mapping) else schedulers:
            end = epochs if scheduler.get("by_epoch", True) else epochs * length
            defaults = {"optimizer": runner.optim_wrapper, "epoch_length": length, "end": end}
            runner.param_schedulers.append(PARAM_SCHEDULERS.build(scheduler, default_args=defaults))

    def _run_iter(self, student: nn.Module, index: int, data: Mapping[str, Any]) -> None:
        runner = self.runner
        runner.call_hook("before_train_iter", batch_idx=index, data_batch=data)
        with runner.optim_wrapper.optim_context(student):
            loss, terms = self.model.parse_losses(student(data))
        if not loss.isfinite():
            raise UserError(
                f"The loss became {loss.item()}, so this step was not saved. "
                "Lower the learning rate, and look at the labels with `mmfauna check`."
            )
        runner.optim_wrapper.update_params(loss)
        runner.call_hook("after_train_iter", batch_idx=index, data_batch=data, outputs=terms)
        self.iter += 1
