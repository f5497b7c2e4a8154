"""Renaming and removing a species. Each is a step of its own, so it can be taken back."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from inc_animal_pose.datasets.crop import Crop
from inc_animal_pose.memory.store import Memory
from inc_animal_pose.storage.folder import ModelFolder
from inc_animal_pose.storage.learned import Learned
from inc_animal_pose.storage.network import Network, network_name
from mmfauna_data.errors import UserError

T = TypeVar("T")


def change_species(folder: ModelFolder, old: str, new: str | None) -> None:
    """Call the species `old` by the name `new`, or remove it if that is None."""
    folder.manifest()  # Locking would create a folder that does not exist.
    with folder.locked(), tempfile.TemporaryDirectory(prefix="mmfauna-") as scratch:
        networks = folder.networks().values()
        homes = {name: network for network in networks for name in network.description.species}
        if old not in homes:
            raise UserError(f"{folder.path} has no {old!r}. Its species are: {', '.join(homes)}.")
        if new in homes:
            raise UserError(
                f"{folder.path} already has {new!r}. To join the two, remove {old!r} and learn "
                f"its labels again as {new!r}."
            )
        if new is None and len(homes) == 1:
            raise UserError(f"{old!r} is all that {folder.path} knows. Delete the folder instead.")
        kept = []
        for network in networks:
            if network is not homes[old]:
                kept.append(network)
            elif new is not None or len(network.description.species) > 1:
                kept.append(_rewritten(network, old, new, Path(scratch)))
        folder.add_step(f"removed {old}" if new is None else f"renamed {old} to {new}", kept)


def _rewritten(network: Network, old: str, new: str | None, scratch: Path) -> Network:
    """The network with the species changed. Its weights stay as they are."""

    def table(by_species: Mapping[str, T]) -> dict[str, T]:
        renamed = {new if name == old else name: value for name, value in by_species.items()}
        return {name: value for name, value in renamed.items() if name is not None}

    def crops(stored: Sequence[Crop]) -> tuple[Crop, ...]:
        if new is None:
            return tuple(crop for crop in stored if crop.species != old)
        return tuple(crop.renamed(new) if crop.species == old else crop for crop in stored)

    learned = Learned.read(network)
    learned = replace(
        learned,
        memory=Memory(crops(learned.memory.crops), table(learned.memory.seen)),
        held_out=crops(learned.held_out),
        trained_on=table(learned.trained_on),
        label_digests=table(learned.label_digests),
    )
    description = learned.description
    *earlier, last = (step.renamed(old, new or old) for step in description.steps)
    # Without its `run`, tools/train.py will not resume from a model that its config did not make.
    last = replace(last, memory_bytes=sum(learned.nbytes.values()), run=None)
    if new is None:
        last = replace(last, exemplars=table(last.exemplars))
    description = replace(description, species=table(description.species), steps=[*earlier, last])
    replace(learned, description=description).write(scratch)
    weights = {name: path for name, path in network.files.items() if not Learned.owns(name)}
    name = network_name(description.kind, new) if new else network.name
    return Network(name, weights, network.folder).with_files(scratch)
