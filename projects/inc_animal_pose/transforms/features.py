"""Augmentation of a frozen backbone's features, which costs no pass through the backbone."""

from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

import cv2
import numpy as np
import torch
from mmcv.transforms import BaseTransform
from mmpose.registry import TRANSFORMS
from torch.nn import functional


@TRANSFORMS.register_module()
class FeatureJitter(BaseTransform):
    """Mirrors, turns and scales cached feature maps as if they were the image.

    This is an approximation, which works because the backbone was trained to ignore flips and
    crops. It goes just before `GenerateTarget`, and does nothing to a backbone that learns.

    Args:
        flip_prob: The chance of a mirror image, where flip pairs are known.
        warp_prob: The chance of a turn, a scaling and a shift.
        angle: The largest turn, in degrees.
        scale: The largest change of size, as a share.
        shift: The largest shift, as a share of the input.
    """

    def __init__(
        self,
        flip_prob: float = 0.5,
        warp_prob: float = 0.5,
        angle: float = 15.0,
        scale: float = 0.15,
        shift: float = 0.025,
    ) -> None:
        self.flip_prob = flip_prob
        self.warp_prob = warp_prob
        self.limits = np.array([angle, scale, shift, shift])

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        """Replace `features`, `transformed_keypoints` and `keypoints_visible`."""
        if "features" in results:
            if results["can_flip"] and np.random.rand() < self.flip_prob:
                _mirror(results)
            if np.random.rand() < self.warp_prob:
                _warp(results, *np.random.uniform(-self.limits, self.limits))
        return results


def _mirror(results: dict[str, Any]) -> None:
    order, width = results["flip_indices"], results["input_size"][0]
    points = results["transformed_keypoints"][:, order]
    results["transformed_keypoints"] = points * (-1, 1) + (width - 1, 0)
    results["keypoints_visible"] = results["keypoints_visible"][:, order]
    results["features"] = tuple(maps.flip(-1) for maps in results["features"])


def _warp(results: dict[str, Any], angle: float, log_scale: float, *shift: float) -> None:
    half = np.array(results["input_size"]) / 2
    forward = cv2.getRotationMatrix2D((0, 0), angle, np.exp(log_scale))
    forward[:, 2] = 2 * half * shift
    centred = results["transformed_keypoints"] + 0.5 - half
    results["transformed_keypoints"] = cv2.transform(centred, forward) + half - 0.5
    # `affine_grid` takes the inverse map, in units of half the input.
    backward = cv2.invertAffineTransform(forward) * np.append(half, 1) / half[:, None]
    theta = torch.tensor(backward[None], dtype=torch.float32).to(results["features"][0].device)

    def warped(maps: torch.Tensor) -> torch.Tensor:
        grid = functional.affine_grid(theta, [1, *maps.shape], align_corners=False)
        return functional.grid_sample(maps[None].float(), grid, "bilinear", "border", False)[0]

    results["features"] = tuple(map(warped, results["features"]))
