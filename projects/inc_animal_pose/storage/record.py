"""The record of one step of learning."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # Scoring loads pycocotools, which listing a folder has no use for.
    from inc_animal_pose.evaluation.scores import Scores

_LISTS_OF_SPECIES = ("species", "added")
_TABLES_OF_SPECIES = (
    "trained",
    "exemplars",
    "scored",
    "per_species",
    "error_px_per_species",
    "before",
    "upcoming",
)


@dataclass(frozen=True, kw_only=True)
class StepRecord:
    """What a step trained on and how the network then scored. PCK and AP are in percent.

    Attributes:
        step: Its number in the model folder.
        species: All that the network knows after it.
        added: The species that it had labels for.
        trained: How many animals of each it trained on.
        exemplars: How many of each species the memory then held.
        memory_bytes: The size of all that was then kept about old species.
        epoch: The epochs of all of the network's steps so far. `iter` counts their batches.
        scored: How many animals of each species were scored.
        per_species: The PCK of each species. `before` is the same before the step.
        upcoming: The PCK of the species that the run's next step adds.
        run: A digest of the config and the seed, for a step of `tools/train.py`.
    """

    step: int
    species: Sequence[str]
    added: Sequence[str]
    trained: Mapping[str, int]
    exemplars: Mapping[str, int]
    memory_bytes: int
    parameters: int
    seconds: float
    epoch: int
    iter: int
    scored: Mapping[str, int] = field(default_factory=dict)
    pck: float | None = None
    ap: float | None = None
    per_species: Mapping[str, float] = field(default_factory=dict)
    per_keypoint: Mapping[str, float] = field(default_factory=dict)
    error_px_per_species: Mapping[str, float] = field(default_factory=dict)
    before: Mapping[str, float] = field(default_factory=dict)
    upcoming: Mapping[str, float] = field(default_factory=dict)
    run: str | None = None

    def to_dict(self) -> dict[str, Any]:
        """Plain data, as in `metrics.json`."""
        return asdict(self)

    @classmethod
    def from_dict(cls, data: Mapping[str, Any], step: int) -> "StepRecord":
        """Undo `to_dict`. `step` numbers a record of format 1, which may hold other keys too."""
        known = {key: value for key, value in data.items() if key in cls.__dataclass_fields__}
        return cls(**{"step": step, **known})

    def with_scores(self, scores: "Scores") -> "StepRecord":
        """The same record, with the network's scores after the step."""
        names = ("scored", "pck", "ap", "per_species", "per_keypoint", "error_px_per_species")
        return replace(self, **{name: getattr(scores, name) for name in names})

    def renamed(self, old: str, new: str) -> "StepRecord":
        """The same record, with the species `old` called `new`."""

        def rename(name: str) -> str:
            return new if name == old else name

        changes: dict[str, Any] = {}
        for key in _LISTS_OF_SPECIES:
            changes[key] = [rename(name) for name in getattr(self, key)]
        for key in _TABLES_OF_SPECIES:
            changes[key] = {rename(name): value for name, value in getattr(self, key).items()}
        return replace(self, **changes)
