"""A species' locator and pose network as one MMPose estimator."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

import numpy as np
import torch
from mmengine.model import BaseDataPreprocessor
from mmengine.structures import InstanceData
from mmpose.models.pose_estimators.base import BasePoseEstimator
from mmpose.registry import MODELS
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from inc_animal_pose.footage.geometry import to_xy
from inc_animal_pose.footage.graphs import LocatorGraph, PoseGraph
from inc_animal_pose.footage.inference import Inference, as_inference
from inc_animal_pose.footage.layout import Layout
from inc_animal_pose.footage.onnx_runtime import LAYOUT_FILE, LOCATOR_FILE, POSE_FILE
from inc_animal_pose.footage.predictor import FootagePredictor
from inc_animal_pose.models.losses import SoftmaxHeatmapLoss
from mmfauna_data.images import to_grey
from mmfauna_runtime.onnx_export import to_onnx


class FootagePreprocessor(BaseDataPreprocessor):
    """Stacks a training batch's named arrays. Whole pictures to predict stay as they are."""

    def forward(self, data: dict[str, Any], training: bool = False) -> dict[str, Any]:
        if not training:
            return {**data, "inputs": tuple(data["inputs"])}  # MMPose would stack a list.
        stacked = {name: torch.from_numpy(np.stack(rows)) for name, rows in data["inputs"].items()}
        return {**data, "inputs": self.cast_data(stacked)}


@MODELS.register_module()
class FootageEstimator(BasePoseEstimator):
    """Finds the animals of one species, and places their keypoints.

    Args:
        locator: The config of a `Locator`.
        settings: As for any MMPose estimator. `backbone` and `head` are the pose network.

    Attributes:
        layout: How frames are shown to the networks. It is saved with the weights.
    """

    def __init__(self, locator: Mapping[str, Any], **settings: Any) -> None:
        super().__init__(data_preprocessor=FootagePreprocessor(), **settings)
        self.locator = MODELS.build(locator)
        self.heatmap_loss = SoftmaxHeatmapLoss()
        self.layout: Layout | None = None

    def get_extra_state(self) -> Tensor:
        text = self.layout.to_json() if self.layout else ""
        return torch.tensor(list(text.encode()), dtype=torch.uint8)

    def set_extra_state(self, state: Tensor) -> None:
        self.layout = Layout.from_json(bytes(state.tolist())) if len(state) else None

    def loss(self, inputs: Mapping[str, Tensor], data_samples: Any) -> dict[str, Tensor]:
        """The terms to minimise on the arrays of a batch of `FootageSamples`."""
        assert self.layout is not None
        outputs = self.head(self.backbone(inputs["crop"].float()))
        logits = outputs["individuals"][:, : max(len(self.layout.individuals), 1)]
        # An animal with no name has the target -100, which adds zero to the sum.
        misnamed = cross_entropy(
            logits, inputs["individual"], reduction="sum", label_smoothing=0.05
        )
        mistaken = binary_cross_entropy_with_logits(outputs["presence"], inputs["presence"])
        targets = inputs["heatmaps"], inputs["placed"]
        terms = {
            "loss_kpt": 0.5 * self.heatmap_loss(outputs["heatmaps"], *targets),
            "loss_draft": 0.5 * self.heatmap_loss(outputs["drafts"], *targets),
            "loss_visibility": binary_cross_entropy_with_logits(
                outputs["visibility"], inputs["visibility"], inputs["visibility_weights"]
            ),
            "loss_presence": 0.3 * mistaken,
            "loss_individual": 0.2 * misnamed / len(logits),
        }
        if "tile" in inputs:
            terms |= _locator_losses(self.locator(inputs["tile"].float()), inputs["maps"])
        return terms

    def predict(self, inputs: Sequence[np.ndarray], data_samples: Sequence[Any]) -> Sequence[Any]:
        """Give each sample the pose in its labelled box, in its whole RGB picture."""
        predictor = self.predictor()
        for pixels, sample in zip(inputs, data_samples, strict=True):
            image = pixels if predictor.layout.colour else to_grey(pixels)
            (pose,) = predictor.in_boxes(image, sample.gt_instances.bboxes)
            sample.pred_instances = InstanceData(
                keypoints=to_xy(pose.points)[None], keypoint_scores=pose.scores[None]
            )
        return data_samples

    def predictor(self) -> FootagePredictor:
        """What `predict` runs, with torch on this estimator's device."""
        assert self.layout is not None
        locator = self._as_network(LocatorGraph(self.locator))
        pose_network = self._as_network(PoseGraph(self.backbone, self.head, self.layout))
        is_held = self.layout.locator_length is None
        return FootagePredictor(self.layout, None if is_held else locator, pose_network)

    def write_extra_files(self, folder: Path) -> None:
        """Write what `open_predictor` reads."""
        assert self.layout is not None
        (folder / LAYOUT_FILE).write_text(self.layout.to_json(), encoding="ascii")
        width, height = self.layout.crop_size
        crops = torch.zeros(2, 3 if self.layout.colour else 1, height, width)
        names = ["points", "scores", "fit", "likeness", "appearance"]
        graph = PoseGraph(self.backbone, self.head, self.layout)
        model = to_onnx(graph, {"images": crops}, names, {"images": {0: "crops"}})
        (folder / POSE_FILE).write_bytes(model)
        if self.layout.locator_length is not None:
            sides = {"images": {2: "height", 3: "width"}}
            model = to_onnx(LocatorGraph(self.locator), {"images": crops[:1]}, ["maps"], sides)
            (folder / LOCATOR_FILE).write_bytes(model)

    def _as_network(self, graph: nn.Module) -> Inference:
        device = next(self.parameters()).device

        @torch.inference_mode()
        def run(images: np.ndarray) -> list[np.ndarray]:
            outputs = graph.eval()(torch.tensor(images, device=device).float())
            return [output.float().cpu().numpy() for output in outputs]

        return as_inference(run, 8 if device.type == "cpu" else 128)


def _locator_losses(maps: Tensor, targets: Tensor) -> dict[str, Tensor]:
    """The quality focal loss on the heat, and L1 on the other maps wherever there is heat."""
    maps, heat = maps.float(), targets[:, 0]
    mass = heat.sum() + 1
    surprise = binary_cross_entropy_with_logits(maps[:, 0], heat, reduction="none")
    errors = (maps[:, 1:] - targets[:, 1:]).abs()
    return {
        "loss_heat": 4 * (surprise * (maps[:, 0].sigmoid() - heat) ** 2).sum() / mass,
        "loss_place": 0.5 * (errors.sum(1) * heat).sum() / mass,
        # Head and tail are the hardest to tell apart, and a mistake costs a second crop.
        "loss_head": (errors[:, 2:4].square().sum(1) * heat).sum() / mass,
    }
