"""The whole of a prediction, from an image and boxes to keypoints, as one traceable module."""

import mmfauna_runtime.openmmlab  # noqa: F401

import torch
from mmpose.codecs import MSRAHeatmap
from mmpose.models.utils.tta import flip_heatmaps
from torch import Tensor, nn

from inc_animal_pose.datasets.crop import CONTEXT
from inc_animal_pose.datasets.pipeline import WARPS, position
from inc_animal_pose.models.codec import SoftmaxHeatmap
from inc_animal_pose.models.ensemble import PixelShuffleEnsemble
from inc_animal_pose.predictor import PosePredictor
from mmfauna_data.errors import UserError


class PoseGraph(nn.Module):
    """Does what `PosePredictor.predict` does for one image and no named species, in torch alone.

    The predictor shrinks a window about each box by averaging, then warps that bilinearly. Both
    are linear along each axis, so here each is two matrix products.
    """

    def __init__(self, predictor: PosePredictor) -> None:
        super().__init__()
        self.estimator = predictor.estimator
        self.codec = getattr(self.estimator.head, "decoder", None)
        pipeline = predictor.config.test_dataloader.dataset.pipeline
        warp = predictor.transforms[position(pipeline, *WARPS)]
        plain = isinstance(self.codec, MSRAHeatmap) and not self.codec.unbiased
        if not (plain or isinstance(self.codec, SoftmaxHeatmap)) or getattr(warp, "use_udp", False):
            raise UserError("Only SoftmaxHeatmap and MSRAHeatmap models can be written as ONNX.")
        self.width, self.height = warp.input_size
        self.max_stretch = getattr(warp, "max_stretch", 1)
        self.padding = predictor.transforms[position(pipeline, "GetBBoxCenterScale")].padding
        self.window = round(CONTEXT * predictor.resolution)
        self.flip_indices = predictor.skeleton.flip_indices()

    def forward(self, image: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """From uint8 RGB (H, W, 3) and (N, 4) xyxy, to (N, K, 2) pixels and (N, K) scores."""
        # The square window about each box. `shrink` is image pixels per pixel of the window.
        low, high = boxes[:, :2], boxes[:, 2:]
        side = (CONTEXT * (high - low).amax(1, keepdim=True)).ceil().clamp(min=2)
        origin = ((low + high - side + 1) / 2).round()
        shrink = side / side.clamp(max=self.window)
        planes = image.permute(2, 0, 1).float()[None]
        windows = _resample(planes, origin, shrink.expand(-1, 2), (self.window,) * 2, shrink)

        # The network's input. `step` is window pixels per pixel of the input, in x and y.
        size = boxes.new_tensor([self.width, self.height])
        step = self.padding * (high - low) / size / shrink
        step = step.maximum(step.amax(1, keepdim=True) / self.max_stretch)
        corner = ((low + high) / 2 - origin + 0.5) / shrink - 0.5 - step * size / 2
        crops = _resample(windows, corner, step, (self.width, self.height), torch.ones_like(side))

        points, scores = self._decode(self._heatmaps(crops))
        in_window = corner[:, None] + step[:, None] * points
        return (in_window + 0.5) * shrink[:, None] - 0.5 + origin[:, None], scores.clamp(0, 1)

    def _heatmaps(self, crops: Tensor) -> Tensor:
        estimator = self.estimator
        preprocessor, options = estimator.data_preprocessor, estimator.test_cfg
        crops = crops if preprocessor._channel_conversion else crops.flip(1)
        inputs = (crops - preprocessor.mean) / preprocessor.std
        if options.get("flip_test"):
            features = estimator.extract_feat(_with_mirrors(inputs))
        elif options.get("mirror_features") and isinstance(estimator.head, PixelShuffleEnsemble):
            features = [_with_mirrors(maps) for maps in estimator.extract_feat(inputs)]
        else:
            return estimator.head(estimator.extract_feat(inputs))
        heatmaps, mirrored = estimator.head(features).unflatten(0, (2, -1))
        shift = options.get("shift_heatmap", False)
        return (heatmaps + flip_heatmaps(mirrored, self.flip_indices, shift_heatmap=shift)) / 2

    def _decode(self, heatmaps: Tensor) -> tuple[Tensor, Tensor]:
        if isinstance(self.codec, SoftmaxHeatmap):
            return self.codec.locate(heatmaps)
        cells, scores = _quarter_offset_peaks(heatmaps)
        strides = [self.width / heatmaps.shape[3], self.height / heatmaps.shape[2]]
        return cells * cells.new_tensor(strides), scores


def _with_mirrors(maps: Tensor) -> Tensor:
    """One batch for both, since each call of a network is traced and written out anew."""
    return torch.cat([maps, maps.flip(3)])


def _resample(
    planes: Tensor, start: Tensor, step: Tensor, size: tuple[int, int], span: Tensor
) -> Tensor:
    """Output pixel i is the mean of `planes` from ``start + i * step`` over a length of `span`.

    A span of 1 is bilinear interpolation. The result is rounded, as OpenCV's 8-bit images are.
    """

    def weights(axis: int) -> Tensor:
        begin = (start[:, axis, None] + torch.arange(size[axis]) * step[:, axis, None])[..., None]
        pixels = torch.arange(planes.shape[3 - axis], dtype=torch.float32)
        overlap = torch.minimum(begin + span[..., None], pixels + 1) - torch.maximum(begin, pixels)
        return (overlap.clamp(min=0) / span[..., None])[:, None]

    return (weights(1) @ planes @ weights(0).transpose(2, 3)).round()


def _quarter_offset_peaks(heatmaps: Tensor) -> tuple[Tensor, Tensor]:
    """MSRA's decoding: the highest cell, moved a quarter towards its higher neighbours."""
    height, width = heatmaps.shape[2:]
    flat = heatmaps.flatten(2)
    scores, peak = flat.max(2, keepdim=True)
    x, y = peak % width, peak // width

    def slope(stride: int) -> Tensor:
        after, before = ((peak + s).clamp(0, height * width - 1) for s in (stride, -stride))
        return (flat.gather(2, after) - flat.gather(2, before)).sign()

    inside_x = (x > 1) & (x < width - 1) & (y > 0) & (y < height)
    inside_y = (y > 1) & (y < height - 1) & (x > 0) & (x < width)
    cells = torch.cat([x + 0.25 * slope(1) * inside_x, y + 0.25 * slope(width) * inside_y], 2)
    return torch.where(scores > 0, cells, -1), scores[..., 0]
