"""Import this to make MMPose's OpenCV visualiser run on NumPy 2.4 and later.

It passes a one-element array to `int()`. This is apart from `openmmlab` because it loads MMPose.
"""

from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

import numpy as np
from mmpose.visualization.opencv_backend_visualizer import OpencvBackendVisualizer

_draw_circles = OpencvBackendVisualizer.draw_circles


def _with_scalar_radius(self: Any, center: Any, radius: Any, *args: Any, **kwargs: Any) -> Any:
    if self.backend == "opencv":
        radius = np.asarray(radius).item()
    return _draw_circles(self, center, radius, *args, **kwargs)


OpencvBackendVisualizer.draw_circles = _with_scalar_radius
