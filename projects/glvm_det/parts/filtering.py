"""Correlating many filters of up to 6x6 cells with a pyramid level at once."""

import threading
from collections.abc import Sequence

import numpy as np

from glvm_det.features.pyramid import Pyramid
from glvm_det.parts.model import MAX_PART_SIZE
from glvm_det.parts.winograd import Winograd
from glvm_det.simd import round_up

SIZE = MAX_PART_SIZE
_FLAGS = threading.Lock()  # cuDNN's flags belong to the process, so threads take turns with them


class FilterBank:
    """Filters prepared for one device: by Winograd's method on the CPU, else for PyTorch."""

    def __init__(self, filters: Sequence[np.ndarray], device: str = "cpu") -> None:
        self._channels = filters[0].shape[2]
        weights = np.zeros((SIZE, SIZE, self._channels, round_up(len(filters))), np.float32)
        for lane, cells in enumerate(filters):
            weights[: cells.shape[0], : cells.shape[1], :, lane] = cells
        self._correlate = Winograd(weights) if device == "cpu" else Convolution(weights, device)

    def responses(self, pyramid: Pyramid, level: int) -> np.ndarray:
        """Give ``(rows, columns, filters rounded up to LANES)`` responses on a level.

        Entry ``[y, x]`` is for the filters' corner at ``(y - SIZE, x - SIZE)``. Those on the edge
        see only padding, and so equal the responses anywhere further out.
        """
        if {len(pyramid.padding), pyramid.levels[level].shape[2]} != {self._channels}:
            raise ValueError(f"Filters have {self._channels} channels, and the pyramid has not.")
        return self._correlate(pyramid, level)


class Convolution:
    """Correlates ``(6, 6, channels, lanes)`` weights by PyTorch, on any device."""

    def __init__(self, weights: np.ndarray, device: str) -> None:
        import torch

        self._kernels = torch.from_numpy(weights).permute(3, 2, 0, 1).to(device)

    def __call__(self, pyramid: Pyramid, level: int) -> np.ndarray:
        import torch

        rows, columns = pyramid.levels[level].shape[:2]
        cells = pyramid.window(level, -SIZE, -SIZE, (rows + 2 * SIZE, columns + 2 * SIZE))
        planes = torch.from_numpy(cells).to(self._kernels).permute(2, 0, 1)
        with _FLAGS, torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            responses = torch.nn.functional.conv2d(planes, self._kernels)
        return responses.permute(1, 2, 0).contiguous().cpu().numpy()
