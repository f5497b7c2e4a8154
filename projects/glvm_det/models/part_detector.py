"""The registered GDPM head and detector."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

import numpy as np
import torch
from mmdet.models.detectors import BaseDetector
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from torch import nn

from glvm_det.features.pyramid import Pyramid
from glvm_det.parts.detector import Detector
from glvm_det.parts.scoring import ScoreMap
from glvm_det.parts.storage import detector_from_bytes, detector_to_bytes
from mmfauna_data.errors import UserError

STATE_KEY = "detector"
"""The one entry of a ``PartDetector``'s state: the bytes of its detector file."""


@MODELS.register_module()
class GDPMHead(nn.Module):
    """Mixtures of roots with positive and negative parts, one for each class.

    Args:
        threshold: The lowest score to report, in place of each class's own.
        box_regression: False reports the root window.
        max_per_img: The most detections of each class in an image.

    Attributes:
        classes: The names that labels index, by default the detector's. Others are not reported.
    """

    def __init__(
        self, threshold: float | None = None, box_regression: bool = True, max_per_img: int = 100
    ) -> None:
        super().__init__()
        self.threshold, self.box_regression, self.limit = threshold, box_regression, max_per_img
        self.detector: Detector | None = None
        self.classes: Sequence[str] | None = None
        self.register_buffer("_on_device", torch.empty(0), persistent=False)

    def loaded(self) -> Detector:
        """Give the detector, on the device that this module was moved to."""
        if self.detector is None:
            raise UserError("The detector has no classes yet. Train it, or name a detector file.")
        if self.detector.device != (device := str(self._on_device.device)):
            self.detector = replace(self.detector, device=device)
        return self.detector

    def forward(self, pyramid: Pyramid) -> list[list[ScoreMap]]:
        """Score every root position, for each class."""
        return self.loaded().score(pyramid)

    def predict(self, pyramid: Pyramid) -> InstanceData:
        """Give ``bboxes``, ``scores`` and ``labels``, and ``detections`` with their evidence."""
        detector = self.loaded()
        classes = self.classes or detector.names
        found = detector.detect_in(pyramid, self.threshold, self.box_regression, self.limit)
        found = [detection for detection in found if detection.name in classes]
        return InstanceData(
            bboxes=torch.tensor([d.box.tolist() for d in found]).reshape(-1, 4),
            scores=torch.tensor([d.score for d in found]),
            labels=torch.tensor([classes.index(d.name) for d in found], dtype=torch.long),
            detections=found,
        ).to(detector.device)


@MODELS.register_module()
class PartDetector(BaseDetector):
    """A feature pyramid and a ``GDPMHead``, which gets ``test_cfg`` as its arguments.

    The pipeline gives RGB in 0-255. As everywhere in MMDetection, an array passed to
    ``inference_detector`` is BGR.
    """

    def __init__(
        self,
        backbone: dict[str, Any],
        bbox_head: dict[str, Any],
        test_cfg: dict[str, Any] | None = None,
        data_preprocessor: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(data_preprocessor or {"type": "mmdet.DetDataPreprocessor"})
        self.backbone = MODELS.build(backbone)
        self.bbox_head = MODELS.build({**bbox_head, **(test_cfg or {})})

    @property
    def detector(self) -> Detector:
        """The detector that was loaded or trained."""
        return self.bbox_head.loaded()

    def load(self, detector: Detector) -> None:
        """Take over a detector, with the features that it was trained on."""
        self.bbox_head.detector = detector
        self.backbone.features = detector.features

    def extract_feat(
        self, batch_inputs: torch.Tensor, samples: Sequence[DetDataSample] | None = None
    ) -> list[Pyramid]:
        """Compute each image's pyramid, without what the batch padded it with."""
        images = list(batch_inputs.permute(0, 2, 3, 1).to("cpu", torch.uint8).numpy())
        for index, sample in enumerate(samples or ()):
            height, width = sample.img_shape
            images[index] = images[index][:height, :width]
            if sample.get("img_path") is None:  # The caller gave an array, which is BGR.
                images[index] = np.flip(images[index], axis=2)
        return [self.backbone(np.ascontiguousarray(image)) for image in images]

    def predict(
        self, batch_inputs: torch.Tensor, samples: list[DetDataSample]
    ) -> list[DetDataSample]:
        """Add ``pred_instances``, with boxes in the pixels of the image before any resizing."""
        results = [self.bbox_head.predict(p) for p in self.extract_feat(batch_inputs, samples)]
        for result, sample in zip(results, samples, strict=True):
            result.bboxes /= result.bboxes.new_tensor(sample.get("scale_factor", (1, 1))).repeat(2)
        return self.add_pred_to_datasample(samples, results)

    def loss(self, batch_inputs: torch.Tensor, samples: list[DetDataSample]) -> dict[str, Any]:
        """Refuse: part models are fitted by bound minimisation, not on batches."""
        raise UserError("A PartDetector trains with train_cfg=dict(type='DetectorTrainLoop').")

    def _forward(
        self, batch_inputs: torch.Tensor, samples: list[DetDataSample] | None = None
    ) -> list[list[list[ScoreMap]]]:
        return [self.bbox_head(pyramid) for pyramid in self.extract_feat(batch_inputs, samples)]

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        if self.bbox_head.detector is not None:
            destination[prefix + STATE_KEY] = as_state(self.detector)

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *_: Any) -> None:
        if prefix + STATE_KEY not in state_dict:
            raise UserError("The checkpoint holds no part models. Name a detector file.")
        content = state_dict[prefix + STATE_KEY].cpu().numpy().tobytes()
        self.load(
            detector_from_bytes(content, "The checkpoint", str(self.data_preprocessor.device))
        )


def as_state(detector: Detector) -> torch.Tensor:
    """Give a detector as the tensor that a checkpoint holds."""
    return torch.frombuffer(bytearray(detector_to_bytes(detector)), dtype=torch.uint8)
