"""The figures of a study's finished runs, gathered over seeds."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from inc_animal_pose.evaluation.comparison import mean_change_interval
from inc_animal_pose.evaluation.scores import ScoredAnimal, pooled_pck
from inc_animal_pose.studies.predictions import final_predictions
from inc_animal_pose.studies.study import Run, Study
from inc_animal_pose.studies.workspace import Workspace


@dataclass(frozen=True)
class MeanAndStd:
    """A mean over seeds. One seed has no standard deviation."""

    mean: float
    deviation: float | None

    @classmethod
    def of(cls, values: Iterable[float | None]) -> "MeanAndStd | None":
        known = [value for value in values if value is not None]
        return cls(fmean(known), stdev(known) if len(known) > 1 else None) if known else None

    def __str__(self) -> str:
        return f"{self.mean:.1f}" + ("" if self.deviation is None else f" ± {self.deviation:.1f}")


@dataclass(frozen=True)
class FinishedRun:
    """A run, its work folder and its `metrics.json`."""

    run: Run
    folder: Path
    metrics: Mapping[str, Any]

    @cached_property
    def animals(self) -> list[ScoredAnimal]:
        """The validation animals, as the last step predicted them."""
        return list(final_predictions(self.run.config, self.folder).values())

    @property
    def curve(self) -> dict[str, float | None]:
        """PCK on the species seen so far, after each step."""
        return {f"Step {n}": step["pck"] for n, step in enumerate(self.metrics["steps"])}

    @property
    def summary(self) -> dict[str, float | None]:
        """The figures of the whole run. The base step is shared, so its time does not count."""
        steps = self.metrics["steps"]
        return {
            "Average PCK": self.metrics["average_incremental_accuracy"],
            "Forgetting": self.metrics["forgetting"],
            "Backward transfer": self.metrics["backward_transfer"],
            "Forward transfer": self.metrics["forward_transfer"],
            "Final AP": steps[-1].get("ap"),
            "Seconds a step": fmean(step["seconds"] for step in steps[1:]) if steps[1:] else None,
            "Memory in MB": steps[-1]["memory_bytes"] / 1e6,
        }


@dataclass(frozen=True)
class Gain:
    """How much higher the final PCK of `reference` is, seed for seed, with a 95% interval."""

    reference: str
    mean: float
    interval: tuple[float, float] | None

    @classmethod
    def of(cls, reference: Sequence[FinishedRun], other: Sequence[FinishedRun]) -> "Gain | None":
        """None unless the two variants have a seed in common, on the same animals."""
        pairs = [
            (theirs.animals, ours.animals)
            for ours in reference
            for theirs in other
            if ours.run.seed == theirs.run.seed and _identities(ours) == _identities(theirs)
        ]
        if not pairs:
            return None
        mean = fmean(pooled_pck(ours) - pooled_pck(theirs) for theirs, ours in pairs)
        return cls(reference[0].run.variant, mean, mean_change_interval(pairs))


@dataclass(frozen=True)
class VariantRuns:
    """One variant in one setting, with a finished run for each seed."""

    variant: str
    seeds: Sequence[FinishedRun]
    gain: Gain | None

    @property
    def steps(self) -> list[str]:
        """The species that each step adds."""
        return [", ".join(step["added"]) for step in self.seeds[0].metrics["steps"]]

    @property
    def curve(self) -> dict[str, MeanAndStd | None]:
        return _over_seeds([seed.curve for seed in self.seeds])

    @property
    def summary(self) -> dict[str, MeanAndStd | None]:
        return _over_seeds([seed.summary for seed in self.seeds])

    def by_step(self, group: str) -> list[dict[str, MeanAndStd | None]]:
        """Each step's "per_species", "upcoming" or "per_keypoint" PCK."""
        steps = zip(*(seed.metrics["steps"] for seed in self.seeds), strict=True)
        return [_over_seeds([record.get(group, {}) for record in step]) for step in steps]


#: The rows of each setting.
StudyResults = Mapping[str, Sequence[VariantRuns]]


def gather(study: Study, workspace: Workspace) -> StudyResults:
    """The study's results so far, in its own order."""
    found: dict[str, dict[str, list[FinishedRun]]] = defaultdict(lambda: defaultdict(list))
    for run in study.runs:
        if metrics := workspace.metrics(run):
            found[run.setting][run.variant].append(FinishedRun(run, workspace.folder(run), metrics))

    def row(variant: str, variants: Mapping[str, list[FinishedRun]]) -> VariantRuns:
        reference = [] if variant == study.reference else variants.get(study.reference, [])
        return VariantRuns(variant, variants[variant], Gain.of(reference, variants[variant]))

    return {
        setting: [row(variant, variants) for variant in variants]
        for setting, variants in found.items()
    }


def _identities(finished: FinishedRun) -> list[tuple[str, str, bytes]]:
    """What two runs' validation animals share, if they are the same at any size of input."""
    return [(a.key, a.species, a.labelled.tobytes()) for a in finished.animals]


def _over_seeds(seeds: Sequence[Mapping[str, float | None]]) -> dict[str, MeanAndStd | None]:
    return {name: MeanAndStd.of(seed.get(name) for seed in seeds) for name in seeds[0]}
