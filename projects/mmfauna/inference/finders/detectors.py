"""Detectors of three kinds behind one interface: ours, MMDetection's and the Hub's."""

import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mmfauna_data.errors import UserError

HUB_DETECTOR = "facebook/detr-resnet-50"
_HUB_THRESHOLD = 0.5
_MMDET_THRESHOLD = 0.3
#: DETR was trained from 480 to 800 pixels, and the low end has a third of the pixels.
_HUB_SIZE = {"shortest_edge": 480, "longest_edge": 800}

#: Boxes (N, 4) as xmin, ymin, xmax, ymax, their scores (N,) and their classes (N,).
Detections = tuple[NDArray[np.float32], NDArray[np.float32], NDArray[np.int64]]


@dataclass(frozen=True)
class BoxDetector:
    """A detector's class names, and a function from an RGB image to what it finds there."""

    name: str
    classes: Sequence[str]
    detect: Callable[[NDArray[np.uint8]], Detections]


def load_box_detector(
    name: str | Path, checkpoint: str | Path | None, threshold: float | None, device: str
) -> BoxDetector:
    """Open a detector file, an MMDetection config with its `checkpoint`, or a Hub model."""
    path = Path(name)
    if path.suffix == ".py":
        if checkpoint is None:
            raise UserError(f"{path} is a config. Give its weights as --detector-checkpoint FILE.")
        return _mmdetection(path, str(checkpoint), threshold, device)
    if checkpoint is not None:
        raise UserError("--detector-checkpoint goes with an MMDetection config as --detector.")
    if path.is_dir() or (len(path.parts) == 2 and not path.parent.exists()):
        return _hub(path.as_posix(), threshold, device)
    return _part_based(path, threshold, device)


def _part_based(path: Path, threshold: float | None, device: str) -> BoxDetector:
    from mmfauna.detection import open_detector

    detector = open_detector(path, device=device)

    def detect(image: NDArray[np.uint8]) -> Detections:
        found = detector.detect(image, threshold)
        return (
            np.array([detection.box for detection in found], np.float32).reshape(-1, 4),
            np.array([detection.score for detection in found], np.float32),
            np.array([detection.label for detection in found], np.int64),
        )

    return BoxDetector(str(path), detector.names, detect)


def _hub(name: str, threshold: float | None, device: str) -> BoxDetector:
    import torch

    from mmfauna_runtime.hub import downloading, quiet_transformers

    transformers = quiet_transformers()
    with downloading(name):
        model = transformers.AutoModelForObjectDetection.from_pretrained(
            name, use_safetensors=True, trust_remote_code=False
        )
        size = {"size": _HUB_SIZE} if name == HUB_DETECTOR else {}
        processor = transformers.AutoImageProcessor.from_pretrained(
            name, trust_remote_code=False, **size
        )
    model.to(device).eval()
    lowest = _HUB_THRESHOLD if threshold is None else threshold

    @torch.inference_mode()
    def detect(image: NDArray[np.uint8]) -> Detections:
        inputs = processor(image, return_tensors="pt", input_data_format="channels_last")
        outputs = model(**inputs.to(device))
        (found,) = processor.post_process_object_detection(outputs, lowest, [image.shape[:2]])
        boxes, scores, labels = (found[key].cpu().numpy() for key in ("boxes", "scores", "labels"))
        return boxes, scores, labels

    names = model.config.id2label
    return BoxDetector(name, [names.get(label, "") for label in range(max(names) + 1)], detect)


def _mmdetection(path: Path, checkpoint: str, threshold: float | None, device: str) -> BoxDetector:
    import mmfauna_runtime.openmmlab  # noqa: F401

    from mmcv.transforms import Compose
    from mmdet.apis import inference_detector, init_detector
    from mmdet.utils import get_test_pipeline_cfg
    from mmengine.logging import MMLogger
    from mmengine.registry import DefaultScope
    from mmengine.runner import CheckpointLoader

    from mmfauna_runtime.running import load_config

    MMLogger.get_current_instance().setLevel("ERROR")
    config = load_config(path)
    with DefaultScope.overwrite_default_scope("mmdet"):
        model = init_detector(config, device=device)
        steps = get_test_pipeline_cfg(config)
        pipeline = Compose([{**steps[0], "type": "mmdet.LoadImageFromNDArray"}, *steps[1:]])
    try:
        stored = CheckpointLoader.load_checkpoint(checkpoint, "cpu")
        # MMDetection itself would run on with random weights where they are missing.
        if missing := model.load_state_dict(stored.get("state_dict", stored), False).missing_keys:
            raise RuntimeError(f"it has no {missing[0]}")
    except (RuntimeError, EOFError, pickle.UnpicklingError) as error:
        reason = " ".join(str(error).split())[:160]
        raise UserError(f"{checkpoint} is not a checkpoint for {path}: {reason}") from None
    meta = stored.get("meta", {})
    classes = meta.get("dataset_meta", {}).get("classes") or meta.get("CLASSES")
    lowest = _MMDET_THRESHOLD if threshold is None else threshold

    def detect(image: NDArray[np.uint8]) -> Detections:
        found = inference_detector(model, image[..., ::-1].copy(), pipeline).pred_instances
        found = found[found.scores >= lowest].cpu().numpy()
        return found.bboxes, found.scores, found.labels

    return BoxDetector(str(path), classes or model.dataset_meta["classes"], detect)
