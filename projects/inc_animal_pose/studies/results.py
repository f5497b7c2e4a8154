"""The figures of a study's finished runs, gathered over seeds."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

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
class VariantRuns:
    """One variant in one setting, with a finished run for each seed."""

    variant: str
    seeds: Sequence[FinishedRun]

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
    return {
        setting: [VariantRuns(variant, seeds) for variant, seeds in variants.items()]
        for setting, variants in found.items()
    }


def _over_seeds(seeds: Sequence[Mapping[str, float | None]]) -> dict[str, MeanAndStd | None]:
    return {name: MeanAndStd.of(seed.get(name) for seed in seeds) for name in seeds[0]}
