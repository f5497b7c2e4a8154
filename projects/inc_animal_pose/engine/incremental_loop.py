"""The loop that `tools/train.py` runs: a base step, then any groups of new species."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

import torch
from mmengine.dist import barrier, is_main_process
from mmengine.runner import Runner
from mmpose.registry import LOOPS

from inc_animal_pose.datasets.crop import Crop
from inc_animal_pose.datasets.pipeline import dataset_meta
from inc_animal_pose.engine.step_loop import StepLoop
from inc_animal_pose.evaluation.continual import summarise
from inc_animal_pose.evaluation.tables import step_table
from inc_animal_pose.methods.step import Step
from mmfauna_data.errors import UserError
from mmfauna_data.files import write_json
from mmfauna_data.labels import species_name
from mmfauna_data.paths import refuse_overwrite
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
        checkpoints: Whether to write `step_N.pth`.
        settings: The arguments of `StepLoop`.
    """

    def __init__(
        self,
        runner: Runner,
        dataloader: Mapping[str, Any],
        steps: Sequence[str | Sequence[str]],
        base_weights: str | None = None,
        checkpoints: bool = True,
        **settings: Any,
    ) -> None:
        super().__init__(runner, dataloader, **settings)
        groups = [[step] if isinstance(step, str) else step for step in steps]
        self.steps = [[species_name(name) for name in group] for group in groups]
        if not self.steps or not all(self.steps):
            raise UserError("train_cfg.steps must list the species of each step, with none empty.")
        self.base_weights = Path(base_weights) if base_weights else None
        self.checkpoints = checkpoints
        self.work_dir = Path(runner.work_dir)
        if start := runner.cfg.get("load_from"):
            written = (self.work_dir / f"step_{index}.pth" for index in range(len(self.steps)))
            refuse_overwrite(written, [start])
        self._val_crops: dict[str, list[Crop]] = {}

    def run_steps(self) -> None:
        with self.folder.locked() if is_main_process() else nullcontext():
            barrier()
            if self.folder.exists():
                self._meet_earlier_run()
            barrier()
            self.prepare_cache()
            done = len(self.learned.description.steps)
            if ahead := [name for species in self.steps[done:] for name in species]:
                self.training.source.labels.of_species(ahead)  # A misspelt name fails at once.
            for index in range(done, len(self.steps)):
                self._run_step(index)
            if done == len(self.steps):
                self._report()

    def train_base(self, step: Step) -> None:
        shared = self.base_weights is not None and self.base_weights.is_file()
        barrier()
        if self.base_weights and shared:
            stored, state = read_tensors(self.base_weights), self.model.state_dict()
            self.epoch, self.iter = stored.pop("counters").tolist()
            state.update(stored)
            self.model.load_state_dict(state)
            return
        super().train_base(step)
        if self.base_weights and is_main_process():
            counters = torch.tensor([self.epoch, self.iter])
            write_tensors(self.base_weights, {**self.model.state_dict(), "counters": counters})

    def _meet_earlier_run(self) -> None:
        stored = [step.get("run") for step in self.folder.describe().steps]
        if None in stored:
            raise UserError(
                f"{self.folder.path} has steps from `mmfauna learn`, which this run would lose. "
                "Choose another --work-dir."
            )
        if self.runner.cfg.get("resume"):
            if stored != [self._digest(index) for index in range(len(self.steps))][: len(stored)]:
                raise UserError(
                    f"{self.work_dir} was trained with another config or seed. Resume with the "
                    "same one, or choose another --work-dir."
                )
            self.continue_stored()

    def _digest(self, index: int) -> str:
        """Identifies all that the steps up to `index` depend on, but for the data."""
        source = self.runner.cfg.train_dataloader.dataset
        facts = [self.recipe, self.steps[: index + 1], self.seed, source.get("keypoints")]
        facts += [self.runner.cfg.get("load_from"), self.runner.cfg.model.backbone.get("init_cfg")]
        return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:16]

    def _run_step(self, index: int) -> None:
        skeleton = self.learned.description.skeleton
        learned = list(dict.fromkeys(name for step in self.steps[: index + 1] for name in step))
        following = self.steps[index + 1] if index + 1 < len(self.steps) else []
        upcoming = [name for name in following if name not in learned]
        for name in (*learned, *upcoming):
            if name not in self._val_crops:
                self._val_crops[name] = self.validation.exact_crops([name], skeleton)

        record = self.learn(self.take_in(self.training.source.animals(self.steps[index], skeleton)))
        crops = [crop for name in (*learned, *upcoming) for crop in self._val_crops[name]]
        record |= self.score(crops, upcoming)
        record |= {"species": learned, "added": self.steps[index], "run": self._digest(index)}
        if is_main_process():
            self._write_results(index)
        self.store(record)
        self._report()

    def _write_results(self, index: int) -> None:
        predictions = {answer.key: answer.predicted.tolist() for answer in self.metric.answers}
        write_json(self.work_dir / "predictions.json", predictions, indent=None)
        if self.checkpoints:
            meta = {"dataset_meta": dataset_meta(self.learned.description.skeleton)}
            checkpoint = {"meta": meta, "state_dict": self.model.state_dict()}
            write_checkpoint(self.work_dir / f"step_{index}.pth", checkpoint)

    def _report(self) -> None:
        if not is_main_process():
            return
        steps = self.learned.description.steps
        summary = summarise(
            [step["added"] for step in steps],
            [step.get("upcoming", {}) | step["per_species"] for step in steps],
            [step["pck"] for step in steps if step["pck"] is not None],
        )
        write_json(self.work_dir / "metrics.json", {"steps": steps, **summary})
        figures = {name: value for name, value in summary.items() if value is not None}
        figures |= {name: steps[-1][name] for name in ("seconds", "memory_bytes")}
        self.runner.visualizer.add_scalars(
            {f"step/{name}": value for name, value in figures.items()}, step=len(steps) - 1
        )
        print(step_table(steps), end="\n\n", flush=True)
