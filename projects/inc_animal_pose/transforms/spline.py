"""Thin-plate splines (Bookstein, 1989), and warping a picture with one."""

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import RBFInterpolator

Points = NDArray[np.float64]  # (N, 2) as x, y, with pixel centres at whole numbers.
Image = NDArray[np.uint8]

GRID_CELLS = 48
GRID_TOLERANCE = 0.2  # Pixels, at the knots, where the spline bends most.
INPAINT_RADIUS = 3


def fit_spline(source: Points, target: Points) -> RBFInterpolator:
    """The smoothest map that takes `target` back to `source`. They must not lie on one line."""
    # A little smoothing lets two keypoints share a pixel.
    return RBFInterpolator(target, source, kernel="thin_plate_spline", smoothing=1e-6)


def stretch_range(spline: RBFInterpolator, points: Points) -> tuple[float, float]:
    """The least and greatest local stretch over `points`. The least is negative at a fold."""
    step = 0.01  # Pixels.
    here, right, below = (spline(points + offset) for offset in ((0, 0), (step, 0), (0, step)))
    jacobians = np.stack([right - here, below - here], axis=2) / step
    greatest, least = np.linalg.svd(jacobians, compute_uv=False).T
    return float((least * np.sign(np.linalg.det(jacobians))).min()), float(greatest.max())


def warp_image(image: Image, source: Points, target: Points) -> Image:
    """Carry the pixels at `source` to `target`, and fill uncovered ones by Telea's inpainting."""
    height, width = image.shape[:2]
    origins = source_map(source, target, width, height)
    warped = cv2.remap(image, origins, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    holes = cv2.bitwise_not(cv2.inRange(origins, (-0.5, -0.5), (width - 0.5, height - 0.5)))
    # Inpainting takes time by the area of its input, so it gets each hole's surroundings alone.
    for outline in cv2.findContours(holes, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        x, y, w, h = cv2.boundingRect(outline)
        reach = INPAINT_RADIUS + 1
        around = np.s_[max(y - reach, 0) : y + h + reach, max(x - reach, 0) : x + w + reach]
        warped[around] = cv2.inpaint(
            warped[around], holes[around], INPAINT_RADIUS, cv2.INPAINT_TELEA
        )
    return np.asarray(warped, np.uint8)


def source_map(source: Points, target: Points, width: int, height: int) -> NDArray[np.float32]:
    """Return where each pixel of the warped picture comes from, as (height, width, 2).

    The spline runs from `target` back to `source`, so it is exact at the moved labels. It is
    evaluated on a coarse grid and interpolated; the grid is refined until it fits at the knots.
    """
    spline = fit_spline(source, target)
    inside = ((target >= 0) & (target <= (width - 1, height - 1))).all(axis=1)
    probes = target[inside].astype(np.float32)[None]
    step = max(max(width, height) // GRID_CELLS, 1)
    while True:
        # cv2.resize puts samples at the centres of cells. One more cell all round covers the edge.
        xs, ys = ((np.arange(-1, n // step + 2) + 0.5) * step - 0.5 for n in (width, height))
        grid = np.dstack(np.meshgrid(xs, ys))
        coarse = spline(grid.reshape(-1, 2)).reshape(grid.shape).astype(np.float32)
        fine = np.asarray(cv2.resize(coarse, None, fx=step, fy=step), np.float32)
        origins = fine[step:, step:][:height, :width]
        if step == 1 or not inside.any():
            return origins
        found = cv2.remap(origins, probes, None, cv2.INTER_LINEAR)[0]
        if np.linalg.norm(found - source[inside], axis=1).max() < GRID_TOLERANCE:
            return origins
        step //= 2
