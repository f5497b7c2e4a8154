"""The best placement of every part, for every root position: a bounded distance transform.

Parts one octave finer than the root are anchored on every second cell only, so the maximum is
taken only there. Each part's offset from that coarse grid is folded into its table of costs, which
lets all parts share one pass, a vector lane each.
"""

from collections.abc import Sequence

import numpy as np

from glvm_det.parts.filtering import SIZE
from glvm_det.parts.model import Part
from glvm_det.simd import LANES, kernel, load, round_up, splat, store


class Deformations:
    """The costs of moving parts whose responses come from one ``FilterBank``.

    Attributes:
        offsets: ``(parts, 2)``. A root at ``(y, x)`` finds part ``p`` at ``(y, x) + offsets[p]``
            of ``best``.
    """

    def __init__(self, parts: Sequence[Part], octave: int, radius: int) -> None:
        self._step, self._radius = 1 << octave, radius
        coarse, phases = np.divmod([np.add(part.anchor, SIZE) for part in parts], self._step)
        self._border = radius // self._step + 1
        self.offsets = coarse + self._border
        self._costs = np.full(
            (2, 2 * radius + self._step, round_up(len(parts))), np.inf, np.float32
        )
        for lane, part in enumerate(parts):
            for axis, costs in enumerate(part.costs(radius)):
                phase = phases[lane, axis]
                self._costs[axis, phase : phase + len(costs), lane] = costs

    def best(self, responses: np.ndarray) -> np.ndarray:
        """Give the ``(rows, columns, lanes)`` maxima of response minus cost.

        As in ``responses``, a position outside the array has the value of the nearest edge.
        """
        return _maximise(responses, self._costs, self._step, self._radius, self._border)


@kernel
def _maximise(
    responses: np.ndarray, costs: np.ndarray, step: int, radius: int, border: int
) -> np.ndarray:
    height, width, lanes = responses.shape
    taps = costs.shape[1]
    rows, columns = -(-height // step) + 2 * border, -(-width // step) + 2 * border
    reach = border * step + radius
    best = np.empty((rows, columns, lanes), np.float32)
    line = np.empty((columns * step + taps, lanes), np.float32)
    sources = np.empty(taps, np.int64)
    for y in range(rows):
        for tap in range(taps):
            sources[tap] = min(max(y * step + tap - reach, 0), height - 1) * width * lanes
        for x in range(len(line)):
            column = min(max(x - reach, 0), width - 1) * lanes
            for lane in range(0, lanes, LANES):
                value = splat(-np.inf, LANES)
                for tap in range(taps):
                    response = load(responses, sources[tap] + column + lane, LANES)
                    value = max(value, response - load(costs, tap * lanes + lane, LANES))
                store(line, x * lanes + lane, value)
        for x in range(columns):
            for lane in range(0, lanes, LANES):
                value = splat(-np.inf, LANES)
                for tap in range(taps):
                    response = load(line, (x * step + tap) * lanes + lane, LANES)
                    value = max(value, response - load(costs, (taps + tap) * lanes + lane, LANES))
                store(best, (y * columns + x) * lanes + lane, value)
    return best
