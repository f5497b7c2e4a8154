"""The scores as an MMEngine metric."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

from mmengine.evaluator import BaseMetric
from mmpose.registry import METRICS

from inc_animal_pose.evaluation.scores import Answer, pck_per_species, score


@METRICS.register_module()
class SpeciesPCK(BaseMetric):
    """PCK@0.05 overall, per species and per keypoint, and OKS AP, in percent.

    Groups of figures are flattened to names such as `per_species/cat`, for the loggers.

    Attributes:
        upcoming: Species that are not learned yet. They are scored apart from the rest.
        answers: On the first rank, the predictions that were last scored.
    """

    default_prefix = ""

    def __init__(self, collect_device: str = "cpu") -> None:
        super().__init__(collect_device)
        self.upcoming: Collection[str] = ()
        self.answers: list[Answer] = []

    def process(self, data_batch: Any, data_samples: Sequence[Mapping[str, Any]]) -> None:
        for sample in data_samples:
            guess, truth = sample["pred_instances"], sample["gt_instances"]
            answer = Answer(
                sample["key"],
                sample["species"],
                guess["keypoints"][0],
                guess["keypoint_scores"][0],
                truth["keypoints"][0],
                truth["keypoints_visible"][0] > 0,
                truth["bboxes"][0],
            )
            self.results.append(answer)

    def compute_metrics(self, results: list[Answer]) -> dict[str, float]:
        self.answers = [answer for answer in results if answer.species not in self.upcoming]
        scores = score(self.answers, self.dataset_meta) if self.answers else {}
        scores["upcoming"] = pck_per_species([a for a in results if a.species in self.upcoming])
        flat: dict[str, float] = {}
        for name, value in scores.items():
            group = isinstance(value, dict)
            flat |= {f"{name}/{k}": v for k, v in value.items()} if group else {name: value}
        return flat


def grouped(metrics: Mapping[str, float]) -> dict[str, Any]:
    """Undo the flattening of `SpeciesPCK`."""
    scores: dict[str, Any] = {"pck": None, "per_species": {}}
    for name, value in metrics.items():
        group, _, member = name.partition("/")
        if member:
            scores.setdefault(group, {})[member] = value
        else:
            scores[name] = value
    return scores
