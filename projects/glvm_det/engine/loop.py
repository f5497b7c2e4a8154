"""The MMEngine loop that trains a part detector, one class after another."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

from mmdet.registry import LOOPS
from mmengine import dist
from mmengine.model import is_model_wrapper
from mmengine.runner import BaseLoop, Runner
from tabulate import tabulate
from torch import nn

import glvm_det.engine.optimiser  # noqa: F401
from glvm_det.engine.progress import (
    Progress,
    ProgressFile,
    features_digest,
    images_digest,
    models_digest,
)
from glvm_det.parts.detector import Detector
from glvm_det.parts.model import PartModel
from glvm_det.parts.storage import load_detector, save_detector
from glvm_det.training.growth import lookalike_names
from glvm_det.training.pyramids import Pyramids
from glvm_det.training.ranks import Ranks
from glvm_det.training.recipe import Recipe
from glvm_det.training.scenes import require_boxes
from glvm_det.training.trainer import ClassTrainer
from mmfauna_data.errors import UserError
from mmfauna_data.files import write_json
from mmfauna_data.paths import refuse_overwrite
from mmfauna_data.progress import notice

DETECTOR_FILE = "detector.safetensors"
PROGRESS_FILE = "progress.safetensors"


@LOOPS.register_module()
class DetectorTrainLoop(BaseLoop):
    """Trains each of the dataset's classes, writes the detector file, and validates.

    The classes of a detector in ``load_from`` are kept as they are, unless they are trained again.
    ``resume`` goes on from the last finished round, and ends exactly as an unbroken run does.

    A backbone that adapts its features to each class has a method
    ``lesson(name, images, known, recipe, ranks)``. Its result gives the ``images``, ``features``
    and ``known`` models to train with, and ``finish(model, pyramids)`` gives the model to store.

    Args:
        runner: Its model is a ``PartDetector``.
        dataloader: Its dataset is a ``BoxDataset``. Images are read from their files, unaugmented.
        recipe: The fields of a :class:`Recipe`.
        features: Fields of the backbone's features to change while training.
        pyramid_megabytes: The most memory that each process keeps feature pyramids in.
    """

    def __init__(
        self,
        runner: Runner,
        dataloader: Any,
        recipe: Mapping[str, Any] | None = None,
        features: Mapping[str, Any] | None = None,
        pyramid_megabytes: float = 1500,
    ) -> None:
        super().__init__(runner, dataloader)
        self._recipe = Recipe.of(recipe or {})
        self._changes, self._pyramid_bytes = dict(features or {}), pyramid_megabytes * 1e6
        self._model = runner.model.module if is_model_wrapper(runner.model) else runner.model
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
        mined = replace(features, **self._changes) if self._changes else features
        pyramids = Pyramids(mined, self._pyramid_bytes)
        file = ProgressFile(self._folder / PROGRESS_FILE, self._inputs(pyramids))
        progress = file.read() if self.runner.cfg.get("resume") else Progress()
        for name in self._classes[len(progress.finished) :]:
            progress = Progress((*progress.finished, self._train(name, pyramids, progress, file)))
            dist.master_only(file.write)(progress)
        del pyramids

        self.epoch, self.iter = self.max_epochs, self.max_iters
        self._model.load(Detector(features, self._with_earlier(progress.finished)))
        dist.master_only(save_detector)(self._model.detector, self._folder / DETECTOR_FILE)
        if self.runner.val_loop is not None:
            self._report(self.runner.val_loop.run())
        self.runner.call_hook("after_train")
        return self.runner.model

    def _train(
        self, name: str, pyramids: Pyramids, progress: Progress, file: ProgressFile
    ) -> PartModel:
        images = self._images
        known = [model for model in self._with_earlier(progress.finished) if model.name != name]
        lesson = None
        if hasattr(self._model.backbone, "lesson"):
            lesson = self._model.backbone.lesson(name, images, known, self._recipe, self._ranks)
            images, known = lesson.images, lesson.known
            pyramids = Pyramids(lesson.features, self._pyramid_bytes)

        recipe, snapshot = self._recipe, progress.snapshot
        trainer = ClassTrainer(name, images, pyramids, recipe, known, self._ranks, snapshot)
        self.epoch = len(progress.finished)
        while not trainer.finished:
            figures = trainer.run_round()
            dist.master_only(file.write)(Progress(progress.finished, trainer.snapshot()))
            self._log(name, trainer.rounds, figures)
        return lesson.finish(trainer.result(), pyramids) if lesson else trainer.result()

    def _load_earlier(self) -> tuple[PartModel, ...]:
        """Take the classes and features of ``load_from``, which is no checkpoint to resume."""
        self.runner._has_loaded = True
        path = self.runner.cfg.get("load_from")
        if path is None:
            return ()
        refuse_overwrite([self._folder / DETECTOR_FILE], [path])
        detector = load_detector(path, str(self._model.data_preprocessor.device))
        backbone = self._model.backbone  # one that loads its features late names their type
        kind = getattr(backbone, "features_type", None) or type(backbone.features)
        if not isinstance(detector.features, kind):
            raise UserError(
                f"{path} is built on other features than the config's backbone. Use the config "
                "that it was trained with, or start a new detector."
            )
        self._model.load(detector)
        return detector.models

    def _with_earlier(self, models: Sequence[PartModel]) -> tuple[PartModel, ...]:
        return tuple({model.name: model for model in (*self._earlier, *models)}.values())

    def _check_classes(self) -> None:
        """Refuse at the start what would stop a later class."""
        if not self._classes:
            raise UserError("The training images have no boxes. Label some objects.")
        known = [model.name for model in self._earlier]
        for name in self._classes:
            require_boxes(name, self._images)
            lookalike_names(name, known, self._recipe)
            known.append(name)

    def _inputs(self, pyramids: Pyramids) -> dict[str, Any]:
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
