"""The paper's augmentations that MMPose lacks, as pipeline transforms."""

from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

import numpy as np
from mmcv.transforms import BaseTransform
from mmpose.registry import TRANSFORMS

from .limbs import swing_limbs


@TRANSFORMS.register_module()
class LimbTPS(BaseTransform):
    """With probability `prob`, swing each limb by up to `max_angle` degrees either way.

    It goes before `TopdownAffine`, reads `img`, `keypoints` (1, K, 2), `keypoints_visible` (1, K)
    and `limbs` (index triples of elbow, knee and paw), and replaces the first two.
    """

    def __init__(self, prob: float = 1.0, max_angle: float = 20.0) -> None:
        self.prob = prob
        self.max_angle = max_angle

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        """Warp the picture, and move the labels with it."""
        if np.random.rand() < self.prob:
            keypoints, labelled = results["keypoints"], results["keypoints_visible"]
            # Earlier limbs have more room to swing, so the order is random.
            limbs = np.random.permutation(results["limbs"]).tolist()
            angles = np.random.uniform(-self.max_angle, self.max_angle, len(limbs))
            results["img"], moved = swing_limbs(
                results["img"], keypoints[0], labelled[0], limbs, angles
            )
            results["keypoints"] = moved[None].astype(keypoints.dtype)
        return results


@TRANSFORMS.register_module()
class GaussianNoise(BaseTransform):
    """With probability `prob`, add noise of standard deviation `sigma` (of 255) to `img`."""

    def __init__(self, prob: float = 0.5, sigma: float = 8.0) -> None:
        self.prob = prob
        self.sigma = sigma

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        """Add the noise to a copy of the picture."""
        if np.random.rand() < self.prob:
            image = results["img"]
            rng = np.random.default_rng(np.random.randint(2**31))  # Its normals are faster.
            noisy = image + self.sigma * rng.standard_normal(image.shape, dtype=np.float32)
            results["img"] = noisy.round().clip(0, 255).astype(image.dtype)
        return results
