"""A crop that stretches the animal's box to fill the network's input."""

from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmpose.registry import TRANSFORMS
from mmpose.structures.bbox import get_warp_matrix


@TRANSFORMS.register_module()
class StretchAffine(BaseTransform):
    """Takes the place of `TopdownAffine`, and stretches the box to the input's shape.

    MMPose widens the box instead, which fills a quarter of a typical crop with background.

    Args:
        input_size: Width and height of the network's input.
        max_stretch: A box that needs more than this is widened for the rest.
    """

    def __init__(self, input_size: tuple[int, int], max_stretch: float = 2.0) -> None:
        self.input_size = (int(input_size[0]), int(input_size[1]))
        self.max_stretch = max_stretch

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        """Replace `img`, and add the keys that `TopdownAffine` adds."""
        centre = results["bbox_center"][0]
        steps = results["bbox_scale"][0] / self.input_size  # Image pixels per input pixel, x and y.
        scale = np.maximum(steps, steps.max() / self.max_stretch) * self.input_size
        angle = results.get("bbox_rotation", [0])[0]
        warp = get_warp_matrix(centre, scale, angle, self.input_size, fix_aspect_ratio=False)
        results["img"] = cv2.warpAffine(results["img"], warp, self.input_size)
        if "keypoints" in results:
            results["transformed_keypoints"] = cv2.transform(results["keypoints"], warp)
        results.update(input_size=self.input_size, input_center=centre, input_scale=scale)
        return results
