"""The file from which an interrupted run goes on: tensors and plain data, without features."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from glvm_det.datasets.labelled import LabelledImage
from glvm_det.features.pyramid import Features
from glvm_det.parts.model import PartModel
from glvm_det.parts.storage import models_from_plain, models_to_plain
from glvm_det.parts.validation import check_model
from glvm_det.training.trainer import Snapshot
from mmfauna_data.errors import UserError
from mmfauna_data.files import replacing

VERSION = 2
_KEY = "mmfauna_training"
_START_AGAIN = "start again without --resume"


@dataclass(frozen=True)
class RunState:
    """The classes that a run has finished, and its last round on the next one."""

    finished: tuple[PartModel, ...] = ()
    snapshot: Snapshot | None = None


class ResumeFile:
    """Stores a run's progress, and gives it back only to the same run.

    Args:
        path: The file.
        inputs: Plain values that decide the result, under names that a message can use.
    """

    def __init__(self, path: Path, inputs: Mapping[str, Any]) -> None:
        self.path = path
        self._inputs = json.loads(json.dumps(inputs))

    def write(self, state: RunState) -> None:
        """Replace the file, once the new one is whole."""
        snapshot = state.snapshot
        current = (snapshot.model,) if snapshot else ()
        models, tensors = models_to_plain((*state.finished, *current))
        if snapshot:
            tensors |= _cache_tensors(snapshot)
        header = {
            "version": VERSION,
            "inputs": self._inputs,
            "models": models,
            "rounds": snapshot.rounds if snapshot else 0,
        }
        text = json.dumps(header)
        metadata = {_KEY: text, "digest": _digest(text, tensors)}
        with replacing(self.path) as partial:
            partial.write_bytes(safetensors.numpy.save(tensors, metadata))

    def read(self) -> RunState:
        """Give what was stored, or no progress if there is no file."""
        if not self.path.exists():
            return RunState()
        try:
            with safe_open(self.path, "numpy") as file:
                metadata = file.metadata() or {}
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            if metadata["digest"] != _digest(metadata[_KEY], tensors):
                raise ValueError("its checksum is wrong")
            header = json.loads(metadata[_KEY])
            self._require_same_run(header)
            models = models_from_plain(header["models"], tensors)
            if not header["rounds"]:
                return RunState(models)
            check_model(models[-1], channels=None)
            return RunState(models[:-1], _snapshot(header["rounds"], models[-1], tensors))
        except (SafetensorError, LookupError, ValueError, TypeError) as error:
            raise UserError(f"{self.path} is damaged ({error}): {_START_AGAIN}.") from None

    def _require_same_run(self, header: Mapping[str, Any]) -> None:
        if header["version"] != VERSION:
            raise UserError(f"{self.path} is from another release of MMFauna: {_START_AGAIN}.")
        stored = header["inputs"]
        if changed := [name for name, value in self._inputs.items() if stored.get(name) != value]:
            raise UserError(
                f"{self.path} is from a run that differs in {' and '.join(changed)}. Undo the "
                f"change, or {_START_AGAIN}."
            )


def images_digest(images: Sequence[LabelledImage]) -> str:
    """Hash the images' files and labels. Their paths are left out, so that they may move."""
    digest = hashlib.sha256()
    for image in images:
        labels = image.boxes.tolist(), image.names, image.difficult.tolist(), image.complete
        digest.update(json.dumps([labels, image.crowds]).encode())
    for path in dict.fromkeys(image.path for image in images):  # Frames share their video's file.
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def features_digest(features: Features) -> str:
    """Hash the settings and weights of the features."""
    settings, tensors = features.state()
    return _digest(json.dumps(settings, sort_keys=True), tensors)


def models_digest(models: Sequence[PartModel]) -> str:
    """Hash the shapes and weights of the models."""
    plain, tensors = models_to_plain(tuple(models))
    return _digest(json.dumps(plain), tensors)


def _digest(text: str, tensors: Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256(text.encode())
    for name in sorted(tensors):
        digest.update(tensors[name].tobytes())
    return digest.hexdigest()


def _cache_tensors(snapshot: Snapshot) -> dict[str, np.ndarray]:
    owners = [owner for owner, duals in enumerate(snapshot.duals) for _ in duals]
    strategies = [strategy for duals in snapshot.duals for strategy, _ in duals]
    return {
        "penalty_factors": snapshot.penalty_factors,
        "windows": snapshot.windows,
        "owners": np.array(owners, np.int64),
        "alphas": np.array([alpha for duals in snapshot.duals for _, alpha in duals], np.float64),
        "strategies": np.concatenate([np.empty(0, np.int32), *strategies]),
        "lengths": np.array([len(strategy) for strategy in strategies], np.int64),
    }


def _snapshot(rounds: int, model: PartModel, tensors: Mapping[str, np.ndarray]) -> Snapshot:
    duals: list[list[tuple[np.ndarray, float]]] = [[] for _ in tensors["windows"]]
    strategies = np.split(tensors["strategies"], np.cumsum(tensors["lengths"]))[:-1]
    owners, alphas = tensors["owners"].tolist(), tensors["alphas"].tolist()
    for owner, strategy, alpha in zip(owners, strategies, alphas, strict=True):
        duals[owner].append((strategy, alpha))
    return Snapshot(rounds, model, tensors["penalty_factors"], tensors["windows"], duals)
