"""Finding animals in images with part-based detectors, and training those."""

from mmfauna.detection.detect import DetectedImage, detect, detections_as_coco, open_detector

__all__ = ["DetectedImage", "detect", "detections_as_coco", "open_detector"]
