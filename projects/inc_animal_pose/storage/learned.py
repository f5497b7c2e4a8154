"""What a model has learned besides its weights, and the files that hold it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from inc_animal_pose.datasets.crop import Crop
from inc_animal_pose.memory.store import Memory
from inc_animal_pose.storage.description import Description
from mmfauna_data.files import read_json, write_json
from mmfauna_data.labels import Skeleton
from mmfauna_runtime.tensors import read_tensors, write_tensors

_ARRAYS = ("box", "keypoints", "labelled")


@dataclass(frozen=True)
class Learned:
    """A model between two steps.

    Attributes:
        held_out: Animals that are never trained on, to see whether a species gets worse.
        state: The tensors that the method keeps.
    """

    description: Description
    memory: Memory = field(default_factory=Memory)
    held_out: tuple[Crop, ...] = ()
    state: Mapping[str, torch.Tensor] = field(default_factory=dict)

    @property
    def nbytes(self) -> dict[str, int]:
        """The size of all that is kept about old species, by kind."""
        return {
            "exemplars": sum(crop.nbytes for crop in self.memory.crops),
            "method": sum(tensor.nbytes for tensor in self.state.values()),
            "held_out": sum(crop.nbytes for crop in self.held_out),
        }

    def on(self, skeleton: Skeleton) -> "Learned":
        """The same, on a skeleton that begins with the present one."""

        def extended(crops: Sequence[Crop]) -> tuple[Crop, ...]:
            return tuple(crop.extended(len(skeleton)) for crop in crops)

        return Learned(
            replace(self.description, skeleton=skeleton),
            replace(self.memory, crops=extended(self.memory.crops)),
            extended(self.held_out),
            self.state,
        )

    def write(self, folder: Path) -> None:
        tensors: dict[str, torch.Tensor] = {}
        groups = {"exemplars": self.memory.crops, "held_out": self.held_out}
        index = {
            group: [_pack(crop, f"{group}/{n}", tensors) for n, crop in enumerate(crops)]
            for group, crops in groups.items()
        }
        self.description.write(folder)
        write_json(folder / "crops.json", {**index, "seen": dict(self.memory.seen)})
        write_tensors(folder / "crops.safetensors", tensors)
        write_tensors(folder / "method.safetensors", self.state)

    @classmethod
    def read(cls, folder: Path) -> "Learned":
        index, tensors = (
            read_json(folder / "crops.json"),
            read_tensors(folder / "crops.safetensors"),
        )
        exemplars, held_out = (
            tuple(_unpack(facts, f"{group}/{n}", tensors) for n, facts in enumerate(index[group]))
            for group in ("exemplars", "held_out")
        )
        state = read_tensors(folder / "method.safetensors")
        return cls(Description.read(folder), Memory(exemplars, index["seen"]), held_out, state)


def _pack(crop: Crop, name: str, tensors: dict[str, torch.Tensor]) -> dict[str, Any]:
    """Add the crop's arrays to `tensors`, and return the rest of it."""
    tensors[f"{name}/image"] = torch.tensor(np.frombuffer(crop.image, np.uint8))
    tensors |= {f"{name}/{array}": torch.tensor(getattr(crop, array)) for array in _ARRAYS}
    scene = crop.scene and _pack(crop.scene, f"{name}/scene", tensors)
    return {"species": crop.species, "picture": crop.picture, "scene": scene}


def _unpack(facts: Mapping[str, Any], name: str, tensors: Mapping[str, torch.Tensor]) -> Crop:
    box, keypoints, labelled = (tensors[f"{name}/{array}"].numpy() for array in _ARRAYS)
    scene = _unpack(facts["scene"], f"{name}/scene", tensors) if facts["scene"] else None
    image = tensors[f"{name}/image"].numpy().tobytes()
    return Crop(facts["species"], image, box, keypoints, labelled, facts["picture"], scene)
