"""What ``detect`` found: as Python objects, as a COCO file, and as a record of its journal."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from glvm_det.parts.detector import Detection
from glvm_det.parts.evidence import Evidence, PartEvidence
from mmfauna.results.coco import coco_box
from mmfauna.results.model import software_version


@dataclass(frozen=True, eq=False)
class DetectedImage:
    """An image file or a video's ``frame``, its upright size, and its detections, best first."""

    path: Path
    width: int
    height: int
    detections: list[Detection]
    frame: int | None = None


class DetectedImages(list[DetectedImage]):
    """Each image that could be read, in order.

    Attributes:
        names: The detector's classes.
        problems: A message for each file that could not be read or searched.
    """

    def __init__(self, names: Sequence[str], problems: list[str]) -> None:
        super().__init__()
        self.names, self.problems = names, problems

    def __str__(self) -> str:
        counts = Counter(detection.name for image in self for detection in image.detections)
        found = ", ".join(f"{counts[name]} {name}" for name in self.names)
        return f"Found {found} in {len(self)} {'image' if len(self) == 1 else 'images'}"


def detections_as_coco(images: Iterable[DetectedImage], names: Sequence[str]) -> dict[str, Any]:
    """Give a COCO file's content. An annotation also holds its ``evidence`` and any ``rival``."""
    entries: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for number, image in enumerate(images, 1):
        entries.append({"id": number, **_coco_image(image)})
        for detection in image.detections:
            box = coco_box(detection.box)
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
    info = {"description": "Detections by MMFauna", "version": software_version()}
    return {"info": info, "images": entries, "annotations": annotations, "categories": categories}


def _coco_image(image: DetectedImage) -> dict[str, Any]:
    name, size = image.path.as_posix(), {"width": image.width, "height": image.height}
    if image.frame is None:
        return {"file_name": name, **size}
    return {
        "file_name": f"{name}/{image.frame:06d}",
        **size,
        "video": name,
        "frame_id": image.frame,
    }


def _coco_evidence(evidence: Evidence) -> dict[str, Any]:
    parts = [
        {"bbox": coco_box(box), "score": round(contribution, 5), "negative": bool(negative)}
        for box, contribution, negative in evidence.parts
    ]
    root = {"bbox": coco_box(evidence.window), "score": round(evidence.root, 5)}
    return {"component": evidence.view, "root": root, "parts": parts}


def encode_detections(detections: Sequence[Detection]) -> bytes:
    """Give detections as JSON, without rounding."""
    return json.dumps(list(map(asdict, detections)), default=lambda array: array.tolist()).encode()


def decode_detections(content: bytes) -> list[Detection]:
    """Undo ``encode_detections``."""
    detections = []
    for fields in json.loads(content):
        fields["box"] = np.array(fields["box"])
        fields["evidence"] = _evidence(**fields["evidence"])
        fields["rival"] = _evidence(**fields["rival"]) if fields["rival"] else None
        detections.append(Detection(**fields))
    return detections


def _evidence(view: int, window: list[float], root: float, parts: list[Any]) -> Evidence:
    placed = (PartEvidence(np.array(box), score, negative) for box, score, negative in parts)
    return Evidence(view, np.array(window), root, tuple(placed))
