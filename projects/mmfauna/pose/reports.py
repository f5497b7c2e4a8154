"""What `learn` returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from inc_animal_pose.evaluation.scores import Scores
from inc_animal_pose.evaluation.tables import table


@dataclass(frozen=True)
class StepReport:
    """What `learn` did to each species. As text, it is a table. PCK is in percent.

    Attributes:
        species: All that the model knows now.
        before: PCK@0.05 before the step, of the species that it knew and that could be scored.
        after: PCK@0.05 after it, on the same animals, and on those of new species.
        scored: How many animals of each species those were.
        intervals: A 95% interval for each change in PCK.
        scores: All the scores after the step, of the networks that it trained.
        new_labels: The scores before the step on its new or corrected labels of known species.
        notes: How each species was scored, or why it was not.
    """

    species: tuple[str, ...]
    before: Mapping[str, float]
    after: Mapping[str, float]
    scored: Mapping[str, int]
    intervals: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    scores: Scores | None = None
    new_labels: Scores | None = None
    notes: Sequence[str] = ()

    @property
    def changes(self) -> dict[str, float]:
        """`after` less `before`, to one decimal. Adding zero turns -0.0 into 0.0."""
        return {name: round(self.after[name] - was, 1) + 0.0 for name, was in self.before.items()}

    @property
    def worse(self) -> list[str]:
        """The species whose PCK fell by more than chance explains."""
        return [name for name, (_, high) in self.intervals.items() if high < 0]

    def __str__(self) -> str:
        headers = ["PCK@0.05", "animals", "before", "after", "change", "95% interval"]
        rows = table(
            list(map(self._row, self.species)), [*headers, "error (px)", "missed", "extra"]
        )
        verdicts = [
            f"{name} got worse, by {-self.changes[name]:.1f} points on {self.scored[name]} animals."
            for name in self.worse
        ]
        if self.intervals and not verdicts:
            verdicts = ["No species that was scored got measurably worse."]
        return "\n".join([rows, *self.notes, *self._new_label_lines(), *verdicts])

    def _row(self, name: str) -> list[object]:
        change, interval, scores = self.changes.get(name), self.intervals.get(name), self.scores
        details = (
            (scores.error_px_per_species, scores.missed, scores.extra) if scores else ({},) * 3
        )
        return [
            name,
            self.scored.get(name, 0),
            self.before.get(name),
            self.after.get(name),
            None if change is None else f"{change:+.1f}",
            None if interval is None else "{:+.1f} to {:+.1f}".format(*interval),
            *(detail.get(name) for detail in details),
        ]

    def _new_label_lines(self) -> list[str]:
        if not (scores := self.new_labels):
            return []
        lines = []
        for name, pck in scores.per_species.items():
            error = scores.error_px_per_species.get(name)
            facts = [f"PCK {pck:.1f}", *([] if error is None else [f"error {error:.1f} px"])]
            lines.append(
                f"{name}, on {scores.scored[name]} newly labelled animals before it learned them: "
                f"{', '.join(facts)}, {scores.missed[name]} missed."
            )
        return lines
