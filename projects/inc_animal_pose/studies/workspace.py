"""The work folder of studies. A run's folder is named after all that decides its result."""

import gc
import hashlib
import json
import sys
from collections.abc import Iterator, Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from mmengine.config import Config

from inc_animal_pose.datasets.source import LabelSource
from inc_animal_pose.run_cache import make_once
from inc_animal_pose.studies.study import Run
from mmfauna_data.files import read_json
from mmfauna_runtime.running import build_runner

#: Config keys that say where and how a run is stored, and can't change its result.
_STORAGE_KEYS = ("work_dir", "visualizer", "train_cfg.feature_cache", "train_cfg.checkpoints")
#: Config keys that have no effect on the base step.
_INCREMENTAL_KEYS = (
    "train_cfg.steps",
    "train_cfg.incremental",
    "train_cfg.method",
    "default_hooks.memory",
    "train_dataloader.dataset.exemplar_augmentations",
    "train_dataloader.dataset.replay_share",
)
#: The arguments of a dataset that say which files it reads.
_SOURCE_KEYS = ("labels", "split", "species", "images")


class Workspace:
    """Trains each distinct run once, whichever studies ask for it.

    `runs/` has a work folder for each run, as `tools/train.py` would leave it. `bases/` has the
    base steps that runs share, and `features/` the outputs of frozen backbones.
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    def folder(self, run: Run) -> Path:
        """The run's own work folder."""
        return self.path / "runs" / self._digest(run.config, _STORAGE_KEYS)

    def metrics(self, run: Run) -> dict[str, Any] | None:
        """The run's `metrics.json`, if it has finished."""
        file = self.folder(run) / "metrics.json"
        if not file.is_file():
            return None
        metrics = read_json(file)
        return metrics if len(metrics["steps"]) == len(run.config["train_cfg"]["steps"]) else None

    def train(self, run: Run, device: str | None = None) -> None:
        """Train the run, or what is left of it."""
        # Tidying the config's text for the logs would take a second or two of every run.
        folder, config = self.folder(run), Config(dict(run.config), format_python_code=False)
        base = self._digest(
            {**run.config, "first": config.train_cfg.steps[0]}, _STORAGE_KEYS + _INCREMENTAL_KEYS
        )
        config.update(work_dir=str(folder), experiment_name=folder.name, resume=True)
        config.train_cfg.base_weights = str(self.path / "bases" / f"{base}.safetensors")
        config.train_cfg.setdefault("checkpoints", False)
        cache = config.train_cfg.setdefault("feature_cache", {})
        config.train_cfg.feature_cache = {"folder": str(self.path / "features"), **cache}
        with redirect_stdout(sys.stderr):  # One run's table is only progress here.
            build_runner(config, device).train()
        gc.collect()  # A Runner and its loop hold each other, and with that the model.

    def _digest(self, config: Mapping[str, Any], ignored: tuple[str, ...]) -> str:
        """Identifies a config, and the labels, images and weights that it names."""
        facts = {key: value for key, value in _leaves(config) if not key.startswith(ignored)}
        for key in ("load_from", "model.backbone.init_cfg.checkpoint", "model.backbone.name"):
            if facts.get(key):
                weights = Path(facts[key])
                facts[f"{key}.contents"] = make_once(weights, _weights_digest, weights)
        for loader in ("train_dataloader", "val_dataloader"):
            dataset = config[loader]["dataset"]
            source = {key: dataset[key] for key in _SOURCE_KEYS if key in dataset}
            facts[f"{loader}.contents"] = make_once(repr(source), _data_digest, source)
        text = json.dumps(facts, sort_keys=True, default=str)
        return hashlib.sha256(text.encode()).hexdigest()[:12]


def _leaves(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each dotted key with its value."""
    for key, value in config.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _file_digest(paths: list[Path]) -> str:
    digest = hashlib.sha256()
    for path in filter(Path.is_file, paths):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _weights_digest(path: Path) -> str:
    return _file_digest([path, *sorted(path.glob("*"))])


def _data_digest(source: Mapping[str, Any]) -> str:
    return _file_digest(LabelSource(**source).labels.files)
