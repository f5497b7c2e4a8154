"""Finding animals in images with part-based detectors, and training those."""

from mmfauna.detection.detect import detect, open_detector
from mmfauna.detection.results import DetectedImage, DetectedImages, detections_as_coco

__all__ = ["DetectedImage", "DetectedImages", "detect", "detections_as_coco", "open_detector"]
