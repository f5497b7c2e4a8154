"""The scores as an MMEngine metric."""

from collections.abc import Mapping, Sequence
from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

from mmengine.evaluator import BaseMetric
from mmpose.registry import METRICS

from inc_animal_pose.evaluation.scores import ScoredAnimal, score
from mmfauna_data.labels import Skeleton


@METRICS.register_module()
class SpeciesPCK(BaseMetric):
    """PCK@0.05 overall, per species and per keypoint, and OKS AP, in percent.

    The loggers take single numbers, so these have names such as `per_species/cat`.
    """

    default_prefix = ""

    def process(self, data_batch: Any, data_samples: Sequence[Mapping[str, Any]]) -> None:
        skeleton = Skeleton(tuple(self.dataset_meta["keypoint_name2id"]))
        self.results += [scored_animal(sample, skeleton) for sample in data_samples]

    def compute_metrics(self, results: list[ScoredAnimal]) -> dict[str, float]:
        scores = score(results)
        return {
            "pck": scores.pck,
            "ap": scores.ap,
            **{f"per_species/{name}": pck for name, pck in scores.per_species.items()},
            **{f"per_keypoint/{name}": pck for name, pck in scores.per_keypoint.items()},
        }


def scored_animal(sample: Mapping[str, Any], skeleton: Skeleton) -> ScoredAnimal:
    """The labels and the prediction in one of MMPose's data samples, as its `to_dict` gives it."""
    guess, truth = sample["pred_instances"], sample["gt_instances"]
    return ScoredAnimal(
        sample["key"],
        sample["species"],
        guess["keypoints"][0],
        guess["keypoint_scores"][0],
        truth["keypoints"][0],
        truth["keypoints_visible"][0] > 0,
        truth["bboxes"][0],
        skeleton,
    )
