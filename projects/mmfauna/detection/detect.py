"""Finding animals in image files with a trained detector."""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from glvm_det.features.hog import HogFeatures
from glvm_det.parts.detector import Detection, Detector
from glvm_det.parts.evidence import Evidence
from glvm_det.parts.storage import load_detector
from mmfauna_data.errors import UserError
from mmfauna_data.images import image_size, read_image

_PIXELS_IN_FLIGHT = 32_000_000
"""Threads stop taking on images beyond this many pixels, which bounds memory."""


@dataclass(frozen=True, eq=False)
class DetectedImage:
    """An image file, its upright size, and what was found in it, best first."""

    path: Path
    width: int
    height: int
    detections: list[Detection]


def open_detector(*paths: str | Path, device: str = "cpu") -> Detector:
    """Open detector files or voc-release5 models as one detector, with one pyramid for all."""
    if device != "cpu":
        from mmfauna_runtime.devices import choose_device  # HOG on a CPU needs no torch.

        choose_device(device)
    first, *others = (load_detector(path, device) for path in paths)
    models = first.models
    for path, other in zip(paths[1:], others, strict=True):
        if not isinstance(other.features, HogFeatures) or other.features != first.features:
            raise UserError(f"{path} has other features than {paths[0]}. Run them one by one.")
        if twice := {model.name for model in models} & set(other.names):
            raise UserError(f"{path} finds {min(twice)!r}, as an earlier model does. Drop one.")
        models += other.models
    return Detector(first.features, models, device=device)


def detect(
    images: Iterable[str | Path],
    detector: Detector,
    *,
    threshold: float | None = None,
    box_regression: bool = True,
    threads: int | None = None,
) -> Iterator[DetectedImage]:
    """Yield the detections of each image file, in order.

    Args:
        images: The files.
        detector: From ``open_detector``.
        threshold: The lowest score to report, in place of each class's own.
        box_regression: False reports the root window.
        threads: Images worked on at once. By default one per core with HOG, and one with a
            backbone, which has threads of its own.
    """

    def work(path: Path) -> DetectedImage:
        image = read_image(path)
        try:
            found = detector.detect(image, threshold, box_regression, limit=None)
        except UserError as error:
            raise UserError(f"{path}: {error}") from None
        return DetectedImage(path, image.shape[1], image.shape[0], found)

    threads = threads or (_cores() if isinstance(detector.features, HogFeatures) else 1)
    waiting: deque[tuple[Future[DetectedImage], int]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for path in map(Path, images):
            pixels = int(np.prod(image_size(path)))
            while waiting and (
                len(waiting) >= 2 * threads
                or pixels + sum(size for _, size in waiting) > _PIXELS_IN_FLIGHT
            ):
                yield waiting.popleft()[0].result()
            waiting.append((pool.submit(work, path), pixels))
        yield from (future.result() for future, _ in waiting)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def detections_as_coco(images: Iterable[DetectedImage], names: Sequence[str]) -> dict[str, Any]:
    """Give a COCO file's content. An annotation also holds its ``evidence`` and any ``rival``."""
    entries: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for number, image in enumerate(images, 1):
        size = {"width": image.width, "height": image.height}
        entries.append({"id": number, "file_name": image.path.as_posix(), **size})
        for detection in image.detections:
            box = _coco_box(detection.box)
            annotation = {
                "id": len(annotations) + 1,
                "image_id": number,
                "category_id": detection.label + 1,
                "bbox": box,
                "area": round(box[2] * box[3], 2),
                "iscrowd": 0,
                "score": round(detection.score, 5),
                "evidence": _coco_evidence(detection.evidence),
            }
            if detection.rival:
                annotation["rival"] = _coco_evidence(detection.rival)
            annotations.append(annotation)
    categories = [{"id": number, "name": name} for number, name in enumerate(names, 1)]
    return {"info": {}, "images": entries, "annotations": annotations, "categories": categories}


def _coco_box(box: np.ndarray) -> list[float]:
    left, top, right, bottom = box.tolist()
    return [round(value, 2) for value in (left, top, right - left, bottom - top)]


def _coco_evidence(evidence: Evidence) -> dict[str, Any]:
    parts = [
        {"bbox": _coco_box(box), "score": round(contribution, 5), "negative": bool(negative)}
        for box, contribution, negative in evidence.parts
    ]
    root = {"bbox": _coco_box(evidence.window), "score": round(evidence.root, 5)}
    return {"component": evidence.view, "root": root, "parts": parts}
