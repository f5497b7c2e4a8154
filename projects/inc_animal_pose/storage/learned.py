"""What a network has learned besides its weights, and the files that hold it."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from inc_animal_pose.datasets.crop import Crop, with_scenes
from inc_animal_pose.memory.store import Memory
from inc_animal_pose.storage.network import DESCRIPTION, Description, Network
from mmfauna_data.files import read_json, write_json
from mmfauna_data.labels import Skeleton
from mmfauna_runtime.tensors import read_tensors, write_tensors

_LABELS, _STATE = "crops.json", "method.safetensors"
_GROUPS = ("exemplars", "held_out")
#: The fields of `Learned` that are plain JSON data. Older folders lack some of them.
_TABLES = ("trained_on", "label_digests", "trained_frames", "held_out_frames")
_FORMAT_1_CROPS = "crops.safetensors"


@dataclass(frozen=True)
class Learned:
    """A network between two steps.

    Attributes:
        held_out: Animals that are never trained on, to see whether a species gets worse.
        state: The tensors that the method keeps.
        trained_on: For each species that has no held-out animals yet, the fingerprints of the
            pictures that it was trained on. Those can never be held out.
        label_digests: For each species, a digest of each animal's labels, to tell which are new.
        trained_frames: For each video's name, the numbers of the frames that were trained on.
        held_out_frames: For each video's name, the number of each held-out frame, by a digest of
            its `Crop.picture`.
    """

    description: Description
    memory: Memory = field(default_factory=Memory)
    held_out: tuple[Crop, ...] = ()
    state: Mapping[str, torch.Tensor] = field(default_factory=dict)
    trained_on: Mapping[str, Sequence[str]] = field(default_factory=dict)
    label_digests: Mapping[str, Sequence[str]] = field(default_factory=dict)
    trained_frames: Mapping[str, Sequence[int]] = field(default_factory=dict)
    held_out_frames: Mapping[str, Mapping[str, int]] = field(default_factory=dict)

    @property
    def nbytes(self) -> dict[str, int]:
        """The size of all that is kept about old species, by kind."""
        return {
            "exemplars": _size(self.memory.crops),
            "method": sum(tensor.nbytes for tensor in self.state.values()),
            "held_out": _size(self.held_out),
        }

    def on(self, skeleton: Skeleton) -> "Learned":
        """The same, on a skeleton that begins with the present one."""

        def extended(crops: Sequence[Crop]) -> tuple[Crop, ...]:
            return tuple(crop.extended(len(skeleton)) for crop in crops)

        return replace(
            self,
            description=replace(self.description, skeleton=skeleton),
            memory=replace(self.memory, crops=extended(self.memory.crops)),
            held_out=extended(self.held_out),
        )

    def write(self, folder: Path) -> None:
        """Write the description, the crops and the method's state into `folder`."""
        self.description.write(folder / DESCRIPTION)
        every_crop = with_scenes([*self.memory.crops, *self.held_out])
        labels = {
            "exemplars": [_to_dict(crop) for crop in self.memory.crops],
            "held_out": [_to_dict(crop) for crop in self.held_out],
            "pictures": {_digest(crop.picture.encode()): crop.picture for crop in every_crop},
            "seen": dict(self.memory.seen),
            **{name: dict(getattr(self, name)) for name in _TABLES},
        }
        write_json(folder / _LABELS, labels, indent=None)
        write_tensors(folder / _STATE, self.state)
        _write_images(folder / "exemplars.safetensors", self.memory.crops)
        # A species' held-out pictures seldom change. In their own file they are stored once.
        for number, name in enumerate(dict.fromkeys(crop.species for crop in self.held_out)):
            own = [crop for crop in self.held_out if crop.species == name]
            _write_images(folder / f"held_out.{number}.safetensors", own)

    @staticmethod
    def owns(name: str) -> bool:
        """Whether a network's file of this name is one that `write` replaces."""
        return name in (DESCRIPTION, _LABELS, _STATE, _FORMAT_1_CROPS) or _holds_images(name)

    @classmethod
    def read(cls, network: Network) -> "Learned":
        with network.reading():
            labels = read_json(network.files[_LABELS])
            read = _read_format_1 if _FORMAT_1_CROPS in network.files else _read_crops
            exemplars, held_out = (read(network, labels, group) for group in _GROUPS)
            return cls(
                network.description,
                Memory(exemplars, labels["seen"]),
                held_out,
                read_tensors(network.files[_STATE]),
                **{name: labels.get(name, {}) for name in _TABLES},
            )


def _size(crops: Sequence[Crop]) -> int:
    """In bytes. An image that several animals share counts once."""
    parts = with_scenes(crops)
    return sum(map(len, {crop.image for crop in parts})) + sum(crop.label_bytes for crop in parts)


def _holds_images(name: str) -> bool:
    return name.partition(".")[0] in _GROUPS


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _write_images(path: Path, crops: Iterable[Crop]) -> None:
    images = {_digest(crop.image): crop.image for crop in with_scenes(list(crops))}
    write_tensors(path, {k: torch.tensor(np.frombuffer(v, np.uint8)) for k, v in images.items()})


def _to_dict(crop: Crop) -> dict[str, Any]:
    neighbours: Any = crop.neighbours
    if neighbours is not None:  # JSON has no NaN, so an unlabelled point is null.
        points = neighbours.astype(object)
        points[np.isnan(neighbours)] = None
        neighbours = points.tolist()
    return {
        "species": crop.species,
        "image": _digest(crop.image),
        "box": crop.box.tolist(),
        "keypoints": crop.keypoints.tolist(),
        "labelled": crop.labelled.tolist(),
        "picture": _digest(crop.picture.encode()),
        "scene": crop.scene and _to_dict(crop.scene),
        "individual": crop.individual,
        "boxed": crop.boxed,
        "scale": crop.scale,
        "neighbours": neighbours,
    }


def _read_crops(network: Network, labels: Mapping[str, Any], group: str) -> tuple[Crop, ...]:
    images = {
        name: tensor.numpy().tobytes()
        for file, path in network.files.items()
        if file.startswith(f"{group}.")
        for name, tensor in read_tensors(path).items()
    }
    shape = (len(network.description.skeleton), 2)

    def crop(data: Mapping[str, Any]) -> Crop:
        neighbours = data["neighbours"]
        if neighbours is not None:
            neighbours = np.array(neighbours, np.float32).reshape(-1, *shape)
        parsed = {
            "image": images[data["image"]],
            "picture": labels["pictures"][data["picture"]],
            "box": np.array(data["box"], np.float32).reshape(4),
            "keypoints": np.array(data["keypoints"], np.float32).reshape(shape),
            "labelled": np.array(data["labelled"], bool).reshape(shape[0]),
            "scene": crop(data["scene"]) if data["scene"] else None,
            "neighbours": neighbours,
        }
        return Crop(**{**data, **parsed})

    return tuple(map(crop, labels[group]))


def _read_format_1(network: Network, labels: Mapping[str, Any], group: str) -> tuple[Crop, ...]:
    """Format 1 has a crop's image and arrays in one file, under the crop's place in its group."""
    tensors = read_tensors(network.files[_FORMAT_1_CROPS])

    def crop(data: Mapping[str, Any], place: str) -> Crop:
        names = ("image", "box", "keypoints", "labelled")
        image, box, keypoints, labelled = (tensors[f"{place}/{name}"].numpy() for name in names)
        scene = crop(data["scene"], f"{place}/scene") if data["scene"] else None
        return Crop(
            data["species"], image.tobytes(), box, keypoints, labelled, data["picture"], scene
        )

    return tuple(crop(data, f"{group}/{number}") for number, data in enumerate(labels[group]))
