"""The loop that `tools/train.py` runs: a base step, then any groups of new species."""

import hashlib
import json
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

import torch
from mmengine.dist import barrier, is_main_process
from mmpose.registry import LOOPS

from inc_animal_pose.datasets.pipeline import dataset_meta
from inc_animal_pose.engine.recipe import recipe_of
from inc_animal_pose.engine.step_loop import StepLoop, build_dataset
from inc_animal_pose.engine.validation import Validator
from inc_animal_pose.evaluation.continual import summarise
from inc_animal_pose.evaluation.scores import ScoredAnimal, score
from inc_animal_pose.evaluation.tables import table
from inc_animal_pose.methods.step import Step
from inc_animal_pose.storage.folder import ModelFolder
from inc_animal_pose.storage.learned import Learned
from inc_animal_pose.storage.network import Description, Network, files_in, kind_of, network_name
from inc_animal_pose.storage.record import StepRecord
from mmfauna_data.errors import UserError
from mmfauna_data.files import write_json
from mmfauna_data.labels import species_name
from mmfauna_data.paths import refuse_overwrite
from mmfauna_runtime.runner_adapter import RunnerAdapter
from mmfauna_runtime.tensors import read_tensors, write_checkpoint, write_tensors


@LOOPS.register_module()
class IncrementalLoop(StepLoop):
    """Learns `steps` in order. A step reads the training images of its own species only.

    After each it writes `step_N.pth`, `predictions.json`, the model folder and `metrics.json`.
    A resumed run goes on from the last finished step, and may be given further ones.

    Args:
        steps: The species of each step, such as `[["cat"], ["horse", "cow"]]`.
        base_weights: A file that holds the first step's result, for runs that share that step.
            It is read if it exists, and written otherwise.
        checkpoints: Whether to write `step_N.pth`, and to keep earlier steps in the model folder.
        model_dir: The model folder. The default is `model/` in the work folder.
        network: The name of the network in it. The default follows from the config's `kind`.
        settings: The arguments of `StepLoop`.
    """

    def __init__(
        self,
        runner: RunnerAdapter,
        dataloader: Mapping[str, Any],
        steps: Sequence[str | Sequence[str]],
        base_weights: str | None = None,
        checkpoints: bool = True,
        model_dir: str | None = None,
        network: str | None = None,
        **settings: Any,
    ) -> None:
        training = build_dataset(dataloader["dataset"])
        validation = build_dataset(runner.cfg.val_dataloader.dataset)
        super().__init__(runner, training, validation, **settings)
        groups = [[step] if isinstance(step, str) else step for step in steps]
        self.steps = [[species_name(name) for name in group] for group in groups]
        if not self.steps or not all(self.steps):
            raise UserError("train_cfg.steps must list the species of each step, with none empty.")
        self.base_weights = Path(base_weights) if base_weights else None
        self.checkpoints = checkpoints
        self.work_dir = Path(runner.work_dir)
        self.folder = ModelFolder(model_dir or self.work_dir / "model")
        self.network = network or network_name(kind_of(runner.cfg), self.steps[0][0])
        if start := runner.cfg.get("load_from"):
            written = (self.work_dir / f"step_{index}.pth" for index in range(len(self.steps)))
            refuse_overwrite(written, [start])
        self.recipe = recipe_of(runner.cfg)
        self.validator = Validator(self.trainer, training.skeleton)
        self.start_from(Learned(Description(self.recipe, training.skeleton)))

    def run_steps(self) -> None:
        with self.folder.locked() if is_main_process() else nullcontext():
            barrier()
            if self.folder.exists():
                self._check_or_resume()
            done, first_number = len(self.learned.description.steps), self.folder.next_number()
            barrier()
            self.trainer.cache_features(self.feature_cache)
            if ahead := [name for species in self.steps[done:] for name in species]:
                self.trainer.training.source.labels.of_species(ahead)  # A typo fails at once.
            for number, index in enumerate(range(done, len(self.steps)), first_number):
                self._run_step(index, number)
            if done == len(self.steps):
                self._report()

    def train_base(self, step: Step) -> None:
        is_stored = self.base_weights is not None and self.base_weights.is_file()
        barrier()
        if self.base_weights and is_stored:
            stored, state = read_tensors(self.base_weights), self.model.state_dict()
            self.trainer.epoch, self.trainer.iter = stored.pop("counters").tolist()
            state.update(stored)
            self.model.load_state_dict(state)
            return
        super().train_base(step)
        if self.base_weights and is_main_process():
            counters = torch.tensor([self.epoch, self.iter])
            write_tensors(self.base_weights, {**self.model.state_dict(), "counters": counters})

    def _check_or_resume(self) -> None:
        """Refuse a model folder that this run must not replace, and load one that it resumes."""
        networks = self.folder.networks()
        stored = [step.run for network in networks.values() for step in network.description.steps]
        if None in stored:
            raise UserError(
                f"{self.folder.path} has steps from `mmfauna learn`, which this run would lose. "
                "Choose another --work-dir."
            )
        if self.runner.cfg.get("resume"):
            planned = [self._digest(index) for index in range(len(self.steps))]
            if stored != planned[: len(stored)]:
                raise UserError(
                    f"{self.work_dir} was trained with another config or seed. Resume with the "
                    "same one, or choose another --work-dir."
                )
            network = self.folder.network(self.network)
            self.learned = Learned.read(network)
            self.load_weights(network)

    def _digest(self, index: int) -> str:
        """Identifies all that the steps up to `index` depend on, but for the data."""
        config = self.runner.cfg
        keypoints = config.train_dataloader.dataset.get("keypoints")
        facts = [self.recipe, self.steps[: index + 1], self.seed, keypoints]
        facts += [config.get("load_from"), config.model.get("backbone", {}).get("init_cfg")]
        return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:16]

    def _run_step(self, index: int, number: int) -> None:
        source, description = self.trainer.training.source, self.learned.description
        added, usable = self.steps[index], source.usable(self.steps[index])
        for name in usable.species:
            match = source.match(name, description.skeleton)
            description = description.with_labels(usable.of_species([name]), match)
        self.learned = replace(self.learned, description=description)
        known = list(dict.fromkeys(name for step in self.steps[: index + 1] for name in step))
        following = self.steps[index + 1] if index + 1 < len(self.steps) else []
        upcoming = [name for name in following if name not in known]
        self.validator.prepare([*known, *upcoming])

        record = self.learn(source.animals(added, description.skeleton), number)
        record = replace(record, species=known, added=added, run=self._digest(index))
        if animals := self.validator.predict(known, logged=True):
            record = record.with_scores(score(animals))
        if unlearned := self.validator.predict(upcoming, logged=False):
            record = replace(record, upcoming=score(unlearned).per_species)
        self.add_record(record)
        if is_main_process():
            self._write_results(index, animals)
            self._store(f"learned {', '.join(added)}")
        barrier()
        self._report()

    def _write_results(self, index: int, animals: Sequence[ScoredAnimal]) -> None:
        predictions = {animal.key: animal.predicted.tolist() for animal in animals}
        write_json(self.work_dir / "predictions.json", predictions, indent=None)
        if self.checkpoints:
            meta = {"dataset_meta": dataset_meta(self.learned.description.common_skeleton)}
            checkpoint = {"meta": meta, "state_dict": self.model.state_dict()}
            write_checkpoint(self.work_dir / f"step_{index}.pth", checkpoint)

    def _store(self, change: str) -> None:
        with tempfile.TemporaryDirectory(prefix="mmfauna-") as scratch:
            self.write(Path(scratch))
            network = Network(self.network, files_in(Path(scratch)), self.folder.path)
            self.folder.add_step(change, [network])
        if not self.checkpoints:
            manifest = self.folder.manifest()
            self.folder.prune(manifest.steps.keys() - {manifest.current})

    def _report(self) -> None:
        if not is_main_process():
            return
        steps = self.learned.description.steps
        summary = summarise(
            [step.added for step in steps],
            [{**step.upcoming, **step.per_species} for step in steps],
            [step.pck for step in steps if step.pck is not None],
        )
        records = [step.to_dict() for step in steps]
        write_json(self.work_dir / "metrics.json", {"steps": records, **summary})
        figures = {name: value for name, value in summary.items() if value is not None}
        figures |= {"seconds": steps[-1].seconds, "memory_bytes": steps[-1].memory_bytes}
        self.runner.visualizer.add_scalars(
            {f"step/{name}": value for name, value in figures.items()}, step=len(steps) - 1
        )
        print(_step_table(steps), end="\n\n", flush=True)


def _step_table(steps: Sequence[StepRecord]) -> str:
    """PCK@0.05 of each species after each step."""
    species = steps[-1].species
    rows = [
        [f"{index}: {', '.join(step.added)}", *map(step.per_species.get, species), step.pck]
        for index, step in enumerate(steps)
    ]
    return table(rows, ["PCK@0.05 after step", *species, "all"])
