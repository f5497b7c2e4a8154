"""One network of a model folder: its description and its files. Reading them loads no torch."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from inc_animal_pose.storage.record import StepRecord
from inc_animal_pose.storage.species import Species
from mmfauna_data.errors import UserError, is_out_of_memory
from mmfauna_data.files import read_json, write_json
from mmfauna_data.labels import KeypointMatch, Labels, Skeleton, match_keypoints
from mmfauna_data.labels.parsing import read_yaml
from mmfauna_runtime.stored_configs import check_types

#: The name of the network that all species share, but for those with a footage network.
PHOTO = "photo"
DESCRIPTION = "description.json"

Kind = Literal["photo", "footage"]
#: The labels' keypoint names to the network's, or a file of that.
KeypointMap = str | Path | Mapping[str, str | None] | None


def network_name(kind: Kind, species: str) -> str:
    """The network that holds `species`, if a recipe of `kind` taught it."""
    return PHOTO if kind == "photo" else f"{kind}/{species}"


def kind_of(config: Mapping[str, Any]) -> Kind:
    """The kind of network that a config or a recipe makes."""
    kind = config.get("kind", "photo")
    if kind not in ("photo", "footage"):
        raise UserError(f"A config's kind must be 'photo' or 'footage', not {kind!r}.")
    return kind


@dataclass(frozen=True)
class Description:
    """What a network is, and how it came to be.

    Attributes:
        recipe: The part of its config that builds it and teaches it a further step.
        skeleton: Its outputs, which are the keypoints of all of its species.
        species: In the order learned.
        steps: The record of each step that trained it.
    """

    recipe: Mapping[str, Any]
    skeleton: Skeleton
    species: Mapping[str, Species] = field(default_factory=dict)
    steps: Sequence[StepRecord] = ()

    @property
    def kind(self) -> Kind:
        return kind_of(self.recipe)

    @property
    def needs_boxes(self) -> bool:
        """Whether it poses animals in given boxes. A footage network finds them by itself."""
        return self.kind == "photo"

    @property
    def common_skeleton(self) -> Skeleton:
        """The outputs, for any species: with flip pairs only if each may be flipped."""
        if any(species.flip_outputs is None for species in self.species.values()):
            return replace(self.skeleton, flip_pairs=None)
        return self.skeleton

    def flip_indices(self, species: str | None) -> list[int] | None:
        """The mirror image of each output, or None if `species` may not be flipped."""
        if species is not None and species in self.species:
            return self.species[species].flip_indices(len(self.skeleton))
        return self.common_skeleton.flip_indices()

    def match(self, labels: Labels, species: str, mapping: KeypointMap = None) -> KeypointMatch:
        """How the keypoints of one species of `labels` fit the outputs."""
        own = labels.skeleton_of(species)
        mapping = Path(mapping) if isinstance(mapping, str) else mapping
        if mapping and labels.own_skeletons:  # Some of the map may be for the other species.
            others = {n for s in labels.species for n in labels.skeleton_of(s).keypoints}
            others -= set(own.keypoints)
            entries = read_yaml(mapping) if isinstance(mapping, Path) else mapping
            mapping = {name: target for name, target in entries.items() if name not in others}
        earlier = self.species[species].output_of if species in self.species else {}
        renames = {name: self.skeleton.keypoints[index] for name, index in earlier.items()}
        return match_keypoints(self.skeleton, own, mapping, species=species, earlier=renames)

    def with_record(self, record: StepRecord) -> "Description":
        """Add the record of a step, or replace the one that has its number."""
        earlier = [step for step in self.steps if step.step != record.step]
        return replace(self, steps=[*earlier, record])

    def with_labels(self, labels: Labels, match: KeypointMatch) -> "Description":
        """Add or update the one species of `labels`, and add the outputs that `match` has."""
        (name,), seen = labels.species, Species.of(labels, match)
        seen = self.species[name].with_more(seen) if name in self.species else seen
        return replace(self, skeleton=match.merged, species={**self.species, name: seen})

    def write(self, path: Path) -> None:
        data = {
            "recipe": self.recipe,
            "skeleton": self.skeleton.to_dict(),
            "species": {name: species.to_dict() for name, species in self.species.items()},
            "steps": [record.to_dict() for record in self.steps],
        }
        write_json(path, data)

    @classmethod
    def read(cls, path: Path) -> "Description":
        data = read_json(path)
        check_types(data["recipe"], path)
        skeleton = Skeleton.from_dict(data["skeleton"])
        species = {name: Species.from_dict(s, skeleton) for name, s in data["species"].items()}
        steps = [StepRecord.from_dict(record, step) for step, record in enumerate(data["steps"])]
        return cls(data["recipe"], skeleton, species, steps)


@dataclass(frozen=True)
class Network:
    """A network on disk.

    Attributes:
        name: `PHOTO`, or "footage/" and its species.
        files: Where each of its files is, by the name that it was written under.
        folder: The model folder that it belongs to.
    """

    name: str
    files: Mapping[str, Path]
    folder: Path

    @cached_property
    def description(self) -> Description:
        with self.reading():
            return Description.read(self.files[DESCRIPTION])

    @cached_property
    def checksum(self) -> str:
        """Changes with any of its files, whose paths hold a digest or, in format 1, a random id."""
        places = sorted(f"{path.parent.name}/{path.name}" for path in self.files.values())
        return hashlib.sha256(" ".join(places).encode()).hexdigest()[:16]

    def with_files(self, written: Path) -> "Network":
        """The same network, with the files in the folder `written` added or in place of its own."""
        return replace(self, files={**self.files, **files_in(written)})

    @contextmanager
    def reading(self) -> Iterator["Network"]:
        """Report whatever makes no sense in the network's files as damage."""
        try:
            yield self
        except (UserError, OSError):
            raise
        except Exception as error:  # Its settings reach three libraries, each with its own errors.
            if is_out_of_memory(error):
                raise
            reason = " ".join(f"{type(error).__name__}: {error}".split())[:300]
            raise UserError(
                f"{self.folder} is damaged, or needs a plugin that is not loaded ({reason}). Copy "
                f"it again, or go back a step with `mmfauna restore --model {self.folder}`."
            ) from None


def files_in(folder: Path) -> dict[str, Path]:
    """The files and folders in `folder` by name, without the hidden ones that systems add."""
    return {path.name: path for path in sorted(folder.iterdir()) if not path.name.startswith(".")}
