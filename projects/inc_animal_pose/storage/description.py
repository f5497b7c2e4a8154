"""A model in plain data. Reading it loads no torch."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from mmfauna_data.files import read_json, write_json
from mmfauna_data.labels import Labels, Skeleton
from mmfauna_runtime.stored import check_types

#: "box": labelled boxes. "keypoints": boxes drawn around the keypoints. "frame": those, and whole
#: frames with one animal each, so that the model can find it by itself.
Framing = Literal["box", "keypoints", "frame"]


@dataclass(frozen=True)
class Species:
    """How a species was cropped, and the keypoints that it had labels for."""

    framing: Framing
    keypoints: Sequence[str]

    @classmethod
    def of(cls, labels: Labels) -> "Species":
        """Describe labels that are all of one species."""
        animals = labels.animals
        framing: Framing = "box"
        if 2 * sum(animal.boxed for animal in animals) <= len(animals):
            alone = len(labels.pictures) == len(animals) and not labels.shared & {*labels.pictures}
            framing = "frame" if alone else "keypoints"
        names = enumerate(labels.skeleton.keypoints)
        return cls(framing, [name for i, name in names if any(a.labelled[i] for a in animals)])

    def with_more(self, more: "Species") -> "Species":
        """The description after learning `more` labels of the same species."""
        framing = "frame" if "frame" in (self.framing, more.framing) else more.framing
        return Species(framing, list(dict.fromkeys([*self.keypoints, *more.keypoints])))


@dataclass(frozen=True)
class Description:
    """What a model is, and how it came to be.

    Attributes:
        recipe: The part of its config that builds it and teaches it a further step.
        species: In the order learned.
        steps: The record of each step, as in `metrics.json`.
    """

    recipe: Mapping[str, Any]
    skeleton: Skeleton
    species: Mapping[str, Species] = field(default_factory=dict)
    steps: Sequence[Mapping[str, Any]] = ()

    def having_seen(self, labels: Labels) -> "Description":
        """Add or update the species of `labels`."""
        species = dict(self.species)
        for name in labels.species:
            seen = Species.of(labels.of_species([name]))
            species[name] = species[name].with_more(seen) if name in species else seen
        return replace(self, species=species)

    def write(self, folder: Path) -> None:
        write_json(
            folder / "description.json", asdict(self) | {"skeleton": self.skeleton.to_dict()}
        )

    @classmethod
    def read(cls, folder: Path) -> "Description":
        path = folder / "description.json"
        data = read_json(path)
        check_types(data["recipe"], path)
        species = {name: Species(**facts) for name, facts in data["species"].items()}
        return cls(data["recipe"], Skeleton.from_dict(data["skeleton"]), species, data["steps"])
