"""What `learn` and `evaluate` return. All figures are in percent."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from inc_animal_pose.evaluation.tables import table


@dataclass(frozen=True)
class Scores:
    """A model's accuracy on some animals. As text, it is a table.

    Attributes:
        pck: PCK@0.05, pooled over the labelled keypoints of all species.
        ap: COCO's keypoint AP, with the labelled boxes given.
        per_species: PCK@0.05 of each species.
        per_keypoint: PCK@0.05 of each keypoint that has labels.
        scored: How many animals of each species there were.
    """

    pck: float
    ap: float
    per_species: Mapping[str, float]
    per_keypoint: Mapping[str, float]
    scored: Mapping[str, int]

    def __str__(self) -> str:
        species = [[name, self.scored[name], value] for name, value in self.per_species.items()]
        species.append(["all", sum(self.scored.values()), self.pck])
        by_keypoint = table(list(self.per_keypoint.items()), ["keypoint", "PCK@0.05"])
        by_species = table(species, ["species", "animals", "PCK@0.05"])
        return f"{by_keypoint}\n\n{by_species}\n\nOKS AP: {self.ap:.1f}"


@dataclass(frozen=True)
class StepReport:
    """What one step of `learn` did to each species. As text, it is a table.

    Attributes:
        species: All that the model knows now.
        before: PCK@0.05 before the step, of the species that it knew and that could be scored.
        after: PCK@0.05 after it, on the same animals, and on those of new species.
        scored: How many animals of each species those were.
    """

    species: tuple[str, ...]
    before: Mapping[str, float]
    after: Mapping[str, float]
    scored: Mapping[str, int]

    @classmethod
    def from_record(cls, step: Mapping[str, Any]) -> "StepReport":
        return cls(tuple(step["species"]), step["before"], step["per_species"], step["scored"])

    @property
    def changes(self) -> dict[str, float]:
        """`after` less `before`, to one decimal."""
        return {name: round(self.after[name] - was, 1) + 0.0 for name, was in self.before.items()}

    def __str__(self) -> str:
        changes = self.changes
        signed = {name: f"{change:+.1f}" for name, change in changes.items()}
        rows = [
            [
                name,
                self.scored.get(name, 0),
                *(c.get(name) for c in (self.before, self.after, signed)),
            ]
            for name in self.species
        ]
        lines = [
            f"{name} got worse, by {-change:.1f} points on {self.scored[name]} animals."
            for name, change in changes.items()
            if change < 0
        ]
        if changes and not lines:
            lines = ["No species got worse."]
        if unscored := [name for name in self.species if name not in self.after]:
            lines.append(f"Too few pictures to score {', '.join(unscored)}. Give more, or --val.")
        return "\n".join(
            [table(rows, ["PCK@0.05", "animals", "before", "after", "change"]), *lines]
        )
