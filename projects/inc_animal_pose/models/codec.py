"""Keypoints as probability maps."""

import mmfauna_runtime.openmmlab  # noqa: F401

import numpy as np
import torch
from mmpose.codecs.base import BaseKeypointCodec
from mmpose.registry import KEYPOINT_CODECS

_MEAN_SHIFTS = 3


@KEYPOINT_CODECS.register_module()
class SoftmaxHeatmap(BaseKeypointCodec):
    """Encodes a point as a Gaussian that sums to 1, and decodes logits to the densest spot.

    A score is the probability that the keypoint lies within about `radius` of that spot.
    Heatmap cells tile the input exactly, so a flipped heatmap needs no shift.

    Args:
        input_size: Width and height of the network's input.
        heatmap_size: Width and height of its output.
        sigma: The target's spread, in input pixels.
        bandwidth: The spread of the kernel that decoding smooths with, in input pixels.
        radius: In input pixels. By default, 2.5 times the bandwidth.
    """

    def __init__(
        self,
        input_size: tuple[int, int],
        heatmap_size: tuple[int, int],
        sigma: float,
        bandwidth: float,
        radius: float | None = None,
    ) -> None:
        self.input_size = input_size
        self.sigma = sigma
        self.bandwidth = bandwidth
        self.radius = radius or 2.5 * bandwidth
        self.centres = [
            ((np.arange(cells) + 0.5) * pixels / cells - 0.5).astype(np.float32)
            for pixels, cells in zip(input_size, heatmap_size, strict=True)
        ]

    def encode(
        self, keypoints: np.ndarray, keypoints_visible: np.ndarray | None = None
    ) -> dict[str, np.ndarray]:
        """(1, K, 2) points to (K, H, W) heatmaps. A point outside the input gets no weight."""
        points = keypoints[0].astype(np.float32)
        inside = ((points >= -0.5) & (points <= np.subtract(self.input_size, 0.5))).all(axis=1)
        across, down = (
            self._gaussian(centres - points[:, [axis]]) for axis, centres in enumerate(self.centres)
        )
        weights = inside[None] * (1 if keypoints_visible is None else keypoints_visible)
        return {
            "heatmaps": down[:, :, None] * across[:, None, :],
            "keypoint_weights": weights.astype(np.float32),
        }

    def decode(self, encoded: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(K, H, W) logits to (1, K, 2) points and (1, K) scores."""
        points, scores = self.locate(torch.from_numpy(encoded)[None])
        return points.numpy(), scores.numpy()

    def batch_decode(self, batch_encoded: torch.Tensor) -> tuple[list, list]:
        points, scores = self.locate(batch_encoded.detach())
        return list(points.cpu().numpy()[:, None]), list(scores.cpu().numpy()[:, None])

    def locate(self, logits: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """(B, K, H, W) logits to (B, K, 2) points and (B, K) scores, in torch throughout."""
        xs, ys = (torch.as_tensor(centres, device=logits.device) for centres in self.centres)
        mass = logits.float().flatten(2).softmax(2).view(logits.shape)

        def kernel(offsets: torch.Tensor) -> torch.Tensor:
            return (offsets.square() * (-0.5 / self.bandwidth**2)).clamp(min=-30).exp()

        # Start at the peak of the smoothed map, and refine it by mean shift.
        smoothed = kernel(ys[:, None] - ys) @ mass @ kernel(xs[:, None] - xs)
        peak = smoothed.flatten(2).argmax(2)
        x, y = xs[peak % len(xs)][..., None], ys[peak // len(xs)][..., None]
        for _ in range(_MEAN_SHIFTS):
            down, across = kernel(ys - y), kernel(xs - x)
            columns = (down[:, :, None] @ mass)[:, :, 0] * across
            rows = (mass @ across[..., None])[..., 0] * down
            total = columns.sum(2, keepdim=True)
            x, y = columns @ xs[:, None] / total, rows @ ys[:, None] / total
        # The score is the probability within a disc that has a soft edge.
        squared = ((ys - y) ** 2)[..., None] + ((xs - x) ** 2)[..., None, :]
        within = torch.sigmoid(10 * (1 - squared.sqrt() / self.radius))
        return torch.cat([x, y], 2), (mass * within).sum((2, 3))

    def _gaussian(self, offsets: np.ndarray) -> np.ndarray:
        # The floor keeps the product of two of these clear of denormal numbers, which are slow.
        values = np.exp(np.maximum(-0.5 * (offsets / self.sigma) ** 2, -20))
        return values / values.sum(axis=1, keepdims=True)
