"""AP, its interval and the false-positive analysis as an MMEngine metric."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

from mmdet.registry import METRICS
from mmengine.evaluator import BaseMetric

from glvm_det.evaluation.bootstrap import ap_interval
from glvm_det.evaluation.false_positives import VOC_ANIMALS, false_positive_shares
from glvm_det.evaluation.voc_ap import (
    ScoredBoxes,
    average_precision,
    match_detections,
    plot_pr_curves,
)
from mmfauna_data.errors import UserError


@METRICS.register_module()
class DetectionReport(BaseMetric):
    """VOC 2007 AP per class, its mean with a 95% interval, and false positives by kind, in percent.

    It reads the `labelled` meta key that this plugin's datasets provide.

    Args:
        similar: The classes that count as look-alikes of one another.
        curves: An image file to draw the precision-recall curves in.
    """

    default_prefix = "voc07"

    def __init__(
        self, *, similar: Sequence[str] = VOC_ANIMALS, curves: str | None = None, **metric: Any
    ) -> None:
        super().__init__(**metric)
        self.similar = similar
        self.curves = curves

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        """Keep each image's labels and detections."""
        for sample in data_samples:
            boxes, scores, labels = (
                sample["pred_instances"][key].cpu().numpy()
                for key in ("bboxes", "scores", "labels")
            )
            self.results.append((sample["labelled"], boxes, scores, labels))

    def compute_metrics(self, results: list[Any]) -> dict[str, float]:
        """Score the classes that the detector knows, and that have an object to find."""
        images = [image for image, *_ in results]
        names = self.dataset_meta["classes"]
        matched = []
        for label, name in enumerate(names):
            found = [
                ScoredBoxes(boxes[labels == label], scores[labels == label])
                for _, boxes, scores, labels in results
            ]
            matched.append(match_detections(images, found, name))
        learned = self.dataset_meta.get("detector_classes", names)
        classes = [one for one in matched if one.objects.any() and one.name in learned]
        if not classes:
            raise UserError(f"The images to score have no {' or '.join(names)}. Check the names.")
        if self.curves:
            plot_pr_curves({one.name: one for one in classes}, Path(self.curves))
        mean = ap_interval(classes)
        shares = false_positive_shares(images, classes, self.similar)
        return {
            **{f"AP/{one.name}": average_precision(one) for one in classes},
            "mAP": mean.value,
            "mAP_low": mean.low,
            "mAP_high": mean.high,
            **{f"false_positives/{kind}": share for kind, share in shares.items()},
        }
