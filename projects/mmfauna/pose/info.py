"""What a model folder holds, changing that without training, and what MMFauna runs on."""

import os
import platform
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from inc_animal_pose.evaluation.tables import table
from inc_animal_pose.storage.folder import ModelFolder
from mmfauna_data.errors import UserError
from mmfauna_data.labels import species_name

_PACKAGES = ("mmfauna", "torch", "mmengine", "mmpose", "mmdet", "transformers", "numpy", "sleap-io")


@dataclass(frozen=True)
class ModelInfo:
    """A model folder's current step. As text, it is a summary.

    Attributes:
        keypoints: The outputs of its networks.
        framing: How each species was cropped: "box", "keypoints" or "frame".
        exemplars: How many of each species the memory holds.
        memory_bytes: The size of all that is kept about old species.
        steps: The record of each step of learning that led to it, as in `metrics.json`.
        networks: The name of each species' network.
        current: The number of the current step.
        restorable: What each step in the folder did, by its number.
    """

    format_version: int
    species: tuple[str, ...]
    keypoints: tuple[str, ...]
    framing: Mapping[str, str]
    exemplars: Mapping[str, int]
    memory_bytes: int
    parameters: int
    steps: tuple[Mapping[str, Any], ...]
    networks: Mapping[str, str]
    current: int
    restorable: Mapping[int, str]

    def __str__(self) -> str:
        latest = {name: step for step in self.steps for name in step["species"]}
        species = [
            [
                name,
                self.networks[name].partition("/")[0],
                self.framing[name],
                self.exemplars.get(name, 0),
                latest[name]["per_species"].get(name),
                latest[name]["error_px_per_species"].get(name),
            ]
            for name in self.species
        ]
        steps = [
            f"{'*' if number == self.current else ' '} {number}: {change}"
            for number, change in self.restorable.items()
        ]
        facts = [
            f"Keypoints ({len(self.keypoints)}): {', '.join(self.keypoints)}",
            f"Memory: {sum(self.exemplars.values())} exemplars, {self.memory_bytes / 1e6:.1f} MB",
            f"Parameters: {self.parameters:,}",
            f"Format version: {self.format_version}",
        ]
        headers = ["species", "network", "cropped by", "exemplars", "PCK@0.05", "error (px)"]
        history = ["Steps (* is the current one):", *steps]
        return "\n\n".join([table(species, headers), "\n".join(history), "\n".join(facts)])


def info(model: str | Path) -> ModelInfo:
    """Describe a model folder, without loading its weights."""
    folder = ModelFolder(model)
    manifest, networks = folder.manifest(), folder.networks()
    descriptions = [network.description for network in networks.values()]
    with next(iter(networks.values())).reading():  # Records that make no sense are damage.
        records = sorted((s for own in descriptions for s in own.steps), key=lambda s: s.step)
        last = [own.steps[-1] for own in descriptions]
        homes = {s: name for name, own in networks.items() for s in own.description.species}
        described = ModelInfo(
            manifest.version,
            tuple(homes),
            tuple(dict.fromkeys(name for own in descriptions for name in own.skeleton.keypoints)),
            {name: s.framing for own in descriptions for name, s in own.species.items()},
            {name: count for record in last for name, count in record.exemplars.items()},
            sum(record.memory_bytes for record in last),
            sum(record.parameters for record in last),
            tuple(record.to_dict() for record in records),
            homes,
            manifest.current,
            {number: step.change for number, step in sorted(manifest.steps.items())},
        )
        str(described)
    return described


def restore(model: str | Path, step: int | None = None) -> ModelInfo:
    """Make `step` the current one. By default, go back to the step that was current before."""
    ModelFolder(model).restore(step)
    return info(model)


def prune(model: str | Path, steps: Sequence[int] = (), *, keep: int | None = None) -> ModelInfo:
    """Delete `steps` for good, or all but `keep` steps: the current one and the newest others."""
    if bool(steps) == (keep is not None):
        raise UserError("Give either --steps or --keep.")
    if keep is not None and keep < 1:
        raise UserError("--keep must be 1 or more, since the current step stays.")
    folder = ModelFolder(model)
    manifest = folder.manifest()
    if keep is not None:
        newest_first = sorted(manifest.steps.keys() - {manifest.current}, reverse=True)
        steps = newest_first[keep - 1 :]
    folder.prune(steps)
    return info(model)


def rename_species(old: str, new: str, model: str | Path) -> ModelInfo:
    """Give a species another name, in a new step."""
    from inc_animal_pose.storage.editing import change_species  # This loads torch.

    if not species_name(new):
        raise UserError(f"The new name of {old!r} is empty. Give one.")
    change_species(ModelFolder(model), species_name(old), species_name(new))
    return info(model)


def remove_species(species: str, model: str | Path) -> ModelInfo:
    """Drop a species with its exemplars and held-out pictures, in a new step."""
    from inc_animal_pose.storage.editing import change_species  # This loads torch.

    change_species(ModelFolder(model), species_name(species), None)
    return info(model)


def environment() -> dict[str, str]:
    """The versions of Python and the main packages, and the devices that torch can use."""
    import torch

    gpus = [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
    cpu = f"CPU ({torch.get_num_threads()} threads of {os.cpu_count()})"
    versions = {name: version(name) for name in _PACKAGES}
    return {"python": platform.python_version(), **versions, "devices": ", ".join([cpu, *gpus])}
