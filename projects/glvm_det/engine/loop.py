"""The MMEngine loop that trains a part detector, one class after another."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

import torch
from mmdet.registry import LOOPS, OPTIM_WRAPPER_CONSTRUCTORS
from mmengine import dist
from mmengine.optim import OptimWrapper
from mmengine.runner import BaseLoop
from tabulate import tabulate
from torch import nn

from glvm_det.engine.resume import (
    ResumeFile,
    RunState,
    features_digest,
    images_digest,
    models_digest,
)
from glvm_det.parts.detector import Detector
from glvm_det.parts.model import PartModel
from glvm_det.parts.storage import load_detector, save_detector
from glvm_det.training.class_images import require_boxes
from glvm_det.training.init_parts import lookalike_names
from glvm_det.training.pyramids import Pyramids
from glvm_det.training.ranks import Ranks
from glvm_det.training.recipe import Recipe
from glvm_det.training.trainer import ClassInputs, ClassTrainer
from mmfauna_data.errors import UserError
from mmfauna_data.files import write_json
from mmfauna_data.paths import refuse_overwrite
from mmfauna_data.progress import notice
from mmfauna_runtime.runner_adapter import RunnerAdapter

DETECTOR_FILE = "detector.safetensors"
PROGRESS_FILE = "progress.safetensors"


@OPTIM_WRAPPER_CONSTRUCTORS.register_module()
class NoOptimiser:
    """Builds the optimiser that the Runner requires. It never steps: part models have a solver."""

    def __init__(self, optim_wrapper_cfg: Mapping[str, Any], **_: Any) -> None:
        if optim_wrapper_cfg.get("type", "OptimWrapper") != "OptimWrapper":
            raise UserError(
                "A detector is trained without gradients, so it cannot use mixed precision. "
                "Leave out --amp."
            )

    def __call__(self, model: nn.Module) -> OptimWrapper:
        return OptimWrapper(torch.optim.SGD([torch.zeros(1)], lr=0))


@LOOPS.register_module()
class DetectorTrainLoop(BaseLoop):
    """Trains each of the dataset's classes, writes the detector file, and validates.

    The classes of a detector in ``load_from`` are kept as they are, unless they are trained again.
    ``resume`` goes on from the last finished round, and ends exactly as an unbroken run does.

    Args:
        runner: Its model is a ``PartDetector``.
        dataloader: Its dataset is a ``BoxDataset``. Images are read from their files, unaugmented.
        recipe: The fields of a :class:`Recipe`.
        features: Fields of the backbone's features to change while training.
        pyramid_megabytes: The most memory that each process keeps feature pyramids in.
    """

    def __init__(
        self,
        runner: RunnerAdapter,
        dataloader: Any,
        recipe: Mapping[str, Any] | None = None,
        features: Mapping[str, Any] | None = None,
        pyramid_megabytes: float = 1500,
    ) -> None:
        runner = RunnerAdapter.adopt(runner)
        super().__init__(runner, dataloader)
        self._recipe = Recipe.of(recipe or {})
        self._changes, self._pyramid_bytes = dict(features or {}), pyramid_megabytes * 1e6
        self._model = runner.unwrap_model()
        self._images = self.dataloader.dataset.images
        self._classes = list(dict.fromkeys(self.dataloader.dataset.metainfo["classes"]))
        self._folder = Path(runner.work_dir)
        self._ranks = Ranks(dist.get_rank(), dist.get_world_size(), dist.all_gather_object)
        self._earlier = self._load_earlier()

        # The Runner and its hooks read these. An epoch is a class, and an iteration a round.
        self.epoch, self.max_epochs = 0, len(self._classes)
        self.iter, self.max_iters = 0, len(self._classes) * len(self._recipe.rounds)

    def run(self) -> nn.Module:
        """Train, and give the Runner's model with the new detector in it."""
        self.runner.call_hook("before_train")
        self._check_classes()
        features = self._model.backbone.features
        training_features = replace(features, **self._changes) if self._changes else features
        pyramids = Pyramids(training_features, self._pyramid_bytes)
        file = ResumeFile(self._folder / PROGRESS_FILE, self._run_identity(pyramids))
        state = file.read() if self.runner.cfg.get("resume") else RunState()
        for name in self._classes[len(state.finished) :]:
            state = RunState((*state.finished, self._train(name, pyramids, state, file)))
            dist.master_only(file.write)(state)
        del pyramids

        self.epoch, self.iter = self.max_epochs, self.max_iters
        self._model.load(Detector(features, self._with_earlier(state.finished)))
        dist.master_only(save_detector)(self._model.detector, self._folder / DETECTOR_FILE)
        if self.runner.val_loop is not None:
            self._report(self.runner.val_loop.run())
        self.runner.call_hook("after_train")
        return self.runner.model

    def _train(self, name: str, pyramids: Pyramids, state: RunState, file: ResumeFile) -> PartModel:
        recipe, ranks = self._recipe, self._ranks
        known = [model for model in self._with_earlier(state.finished) if model.name != name]
        inputs = ClassInputs(self._images, pyramids, known)
        inputs = self._model.backbone.adapt(name, inputs, recipe, ranks)
        trainer = ClassTrainer(
            name, inputs.images, inputs.pyramids, recipe, inputs.known, ranks, state.snapshot
        )
        self.epoch = len(state.finished)
        while not trainer.finished:
            figures = trainer.run_round()
            dist.master_only(file.write)(RunState(state.finished, trainer.snapshot()))
            self._log(name, trainer.rounds, figures)
        return inputs.finish(trainer.result())

    def _load_earlier(self) -> tuple[PartModel, ...]:
        """Take the classes and features of ``load_from``, in place of the Runner's own loading."""
        self.runner.skip_loading()
        path = self.runner.cfg.get("load_from")
        if path is None:
            return ()
        refuse_overwrite([self._folder / DETECTOR_FILE], [path])
        detector = load_detector(path, str(self._model.data_preprocessor.device))
        if detector.features.kind != self._model.backbone.kind:
            raise UserError(
                f"{path} is built on other features than the config's backbone. Use the config "
                "that it was trained with, or start a new detector."
            )
        self._model.load(detector)
        return detector.models

    def _with_earlier(self, models: Sequence[PartModel]) -> tuple[PartModel, ...]:
        return tuple({model.name: model for model in (*self._earlier, *models)}.values())

    def _check_classes(self) -> None:
        """Check all classes now, so that no error waits until the earlier ones are trained."""
        if not self._classes:
            raise UserError("The training images have no boxes. Label some objects.")
        known = [model.name for model in self._earlier]
        for name in self._classes:
            require_boxes(name, self._images)
            lookalike_names(name, known, self._recipe)
            known.append(name)

    def _run_identity(self, pyramids: Pyramids) -> dict[str, Any]:
        """Give all that decides the result. A run resumes only if none of it has changed."""
        # transformers gives out a network's weights on the first rank only.
        features, *_ = self._ranks.all_gather(dist.master_only(features_digest)(pyramids.features))
        return {
            "its classes": self._classes,
            "its images or labels": images_digest(self._images),
            "its backbone": [self.runner.cfg.model.backbone, features],
            "load_from": models_digest(self._earlier),
            **{f"recipe.{key}": value for key, value in asdict(self._recipe).items()},
        }

    def _log(self, name: str, rounds: int, figures: Mapping[str, float]) -> None:
        total = len(self._recipe.rounds)
        self.iter = self.epoch * total + rounds
        self.runner.logger.info(f"{name}, round {rounds}: {dict(figures)}")
        self.runner.visualizer.add_scalars(dict(figures), step=self.iter)
        notice(
            f"{name}: round {rounds} of {total}, {figures['positives']} objects, "
            f"{figures['mined']} new hard negatives"
        )

    def _report(self, metrics: Mapping[str, float]) -> None:
        if dist.is_main_process():
            write_json(self._folder / "metrics.json", metrics)
            print(tabulate(metrics.items(), floatfmt=".1f", tablefmt="plain"))
