"""What a model folder holds, and what MMFauna runs on."""

import os
import platform
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from inc_animal_pose.evaluation.tables import table
from inc_animal_pose.storage.folder import VERSION, ModelFolder

_PACKAGES = ("mmfauna", "torch", "mmengine", "mmpose", "mmdet", "transformers", "numpy", "sleap-io")


@dataclass(frozen=True)
class ModelInfo:
    """A model folder's current step. As text, it is a summary.

    Attributes:
        framing: How each species was cropped: "box", "keypoints" or "frame".
        exemplars: How many of each species the memory holds.
        memory_bytes: The size of all that is kept about old species.
        steps: The record of each step, as in `metrics.json`.
    """

    format_version: int
    species: tuple[str, ...]
    keypoints: tuple[str, ...]
    framing: Mapping[str, str]
    exemplars: Mapping[str, int]
    memory_bytes: int
    parameters: int
    steps: tuple[Mapping[str, Any], ...]

    def __str__(self) -> str:
        scores = self.steps[-1]["per_species"]
        species = [
            [name, self.framing[name], self.exemplars.get(name, 0), scores.get(name)]
            for name in self.species
        ]
        steps = [
            [f"{index}: {', '.join(step['added'])}", sum(step["trained"].values()), step["seconds"]]
            for index, step in enumerate(self.steps)
        ]
        facts = (
            f"Keypoints ({len(self.keypoints)}): {', '.join(self.keypoints)}\n"
            f"Memory: {sum(self.exemplars.values())} exemplars, {self.memory_bytes / 1e6:.1f} MB\n"
            f"Parameters: {self.parameters:,}\nFormat version: {self.format_version}"
        )
        tables = (
            table(species, ["species", "cropped by", "exemplars", "PCK@0.05"]),
            table(steps, ["step", "animals", "seconds"]),
        )
        return "\n\n".join([*tables, facts])


def info(model: str | Path) -> ModelInfo:
    """Describe a model folder, without loading its weights."""
    folder = ModelFolder(model)
    description = folder.describe()
    with folder.reading():
        last = description.steps[-1]
        described = ModelInfo(
            VERSION,
            tuple(description.species),
            description.skeleton.keypoints,
            {name: facts.framing for name, facts in description.species.items()},
            last["exemplars"],
            last["memory_bytes"],
            last["parameters"],
            tuple(description.steps),
        )
        str(described)  # Records that can't be printed are reported here, as damage.
    return described


def restore(model: str | Path) -> ModelInfo:
    """Go back to the step before a model folder's current one. Doing so again undoes that."""
    ModelFolder(model).restore()
    return info(model)


def environment() -> dict[str, str]:
    """The versions of Python and the main packages, and the devices that torch can use."""
    import torch

    gpus = [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
    cpu = f"CPU ({torch.get_num_threads()} threads of {os.cpu_count()})"
    versions = {name: version(name) for name in _PACKAGES}
    return {"python": platform.python_version(), **versions, "devices": ", ".join([cpu, *gpus])}
