"""Thin-plate splines (Bookstein, 1989), and warping a picture with one."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.float64]  # (N, 2) as x, y, with pixel centres at whole numbers.
Image = NDArray[np.uint8]

GRID_CELLS = 48
GRID_TOLERANCE = 0.2  # Pixels, at the knots, where the spline bends most.
INPAINT_RADIUS = 3


@dataclass(frozen=True)
class Spline:
    """The smoothest displacement field with given values at its knots.

    Points are complex numbers x + iy in units of `scale` pixels, and the field is
    a + b·x + c·y + Σ_j w_j r_j² log r_j², where r_j is the distance to knot j.
    """

    knots: NDArray[np.complex128]
    weights: NDArray[np.complex128]
    affine: NDArray[np.complex128]
    scale: float

    @classmethod
    def fit(cls, knots: Points, displacements: Points) -> "Spline":
        """Solve for the spline. `knots` must not all lie on one line."""
        scale = float(np.ptp(knots))
        count, unit = len(knots), _complex(knots) / scale
        system = np.zeros((count + 3, count + 3))
        # The small diagonal lets two keypoints share a pixel.
        system[:count, :count] = _radial(np.abs(unit[:, None] - unit) ** 2) + 1e-10 * np.eye(count)
        system[count:, :count] = np.ones(count), unit.real, unit.imag
        system[:count, count:] = system[count:, :count].T
        values = np.concatenate([displacements, np.zeros((3, 2))])
        solution = _complex(np.linalg.solve(system, values))
        return cls(unit, solution[:count], solution[count:], scale)

    def on_grid(self, xs: NDArray[np.float64], ys: NDArray[np.float64]) -> NDArray[np.float32]:
        """Return the displacement in pixels at every crossing of `xs` and `ys`, as (Y, X, 2)."""
        xs, ys = xs / self.scale, ys / self.scale
        across, down = (xs[:, None] - self.knots.real) ** 2, (ys[:, None] - self.knots.imag) ** 2
        bend = _radial(down[:, None] + across) @ _pairs(self.weights)
        plane = self.affine[0] + self.affine[1] * xs + self.affine[2] * ys[:, None]
        return (bend + _pairs(plane)).astype(np.float32)

    def stretches(self, points: Points) -> tuple[float, float]:
        """Return the least and greatest local stretch over `points`. The least is < 0 at a fold.

        They are the singular values of the Jacobian of f(z) = z + displacement, |∂f/∂z| ∓ |∂f/∂z̄|.
        """
        offsets = _complex(points)[:, None] / self.scale - self.knots
        slopes = offsets * (np.log(offsets.real**2 + offsets.imag**2 + 1e-30) + 1)
        _, by_x, by_y = self.affine
        turn = np.abs(1 + (slopes.conj() @ self.weights + (by_x - 1j * by_y) / 2) / self.scale)
        shear = np.abs(slopes @ self.weights + (by_x + 1j * by_y) / 2) / self.scale
        return float((turn - shear).min()), float((turn + shear).max())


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
    spline = Spline.fit(target, source - target)
    inside = ((target >= 0) & (target <= (width - 1, height - 1))).all(axis=1)
    probes = target[inside].astype(np.float32)[None]
    step = max(max(width, height) // GRID_CELLS, 1)
    while True:
        # cv2.resize puts samples at the centres of cells. One spare cell all round spares the edge.
        xs, ys = ((np.arange(-1, n // step + 2) + 0.5) * step - 0.5 for n in (width, height))
        coarse = spline.on_grid(xs, ys) + np.dstack(np.meshgrid(xs, ys)).astype(np.float32)
        fine = np.asarray(cv2.resize(coarse, None, fx=step, fy=step), np.float32)
        origins = fine[step:, step:][:height, :width]
        if step == 1 or not inside.any():
            return origins
        found = cv2.remap(origins, probes, None, cv2.INTER_LINEAR)[0]
        if np.linalg.norm(found - source[inside], axis=1).max() < GRID_TOLERANCE:
            return origins
        step //= 2


def _radial(squared: NDArray[np.float64]) -> NDArray[np.float64]:
    values = squared + 1e-30
    np.log(values, out=values)
    values *= squared
    return values


def _complex(points: Points) -> NDArray[np.complex128]:
    return points[:, 0] + 1j * points[:, 1]


def _pairs(numbers: NDArray[np.complex128]) -> NDArray[np.float64]:
    return np.stack([numbers.real, numbers.imag], axis=-1)
