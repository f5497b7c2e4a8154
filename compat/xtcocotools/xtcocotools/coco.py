"""The annotation index."""

from pycocotools.coco import COCO

__all__ = ["COCO"]
