"""Animals' centres and headings as the locator's seven maps, and back.

| Map | In each cell |
| --- | --- |
| 0 | The heat: 1 at an animal's centre, falling away from it |
| 1, 2 | The way to that centre, in cells |
| 3, 4 | The cosine and sine of the animal's heading |
| 5, 6 | Those of twice the heading, which give its axis even where head and tail look alike |
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from inc_animal_pose.footage.geometry import Points, Similarity
from inc_animal_pose.footage.layout import STRIDE

#: The spread of the heat, in animal lengths.
_SPREAD = 0.11
_NEIGHBOURHOOD = np.ones((3, 3), np.uint8)
_FIRST_CENTRE = (STRIDE - 1) / 2 * (1 + 1j)


@dataclass(frozen=True)
class Proposal:
    """Where an animal may be.

    Attributes:
        heading: Of length 1.
        heat: From 0 to 1, how sure the locator is of the animal.
    """

    centre: complex
    heading: complex
    heat: float = 1.0

    def turned(self, turn: complex) -> "Proposal":
        return Proposal(self.centre, turn * self.heading, self.heat)


def encode_maps(centres: Points, headings: Points, side: int, length: float) -> NDArray[np.float32]:
    """The (7, side / 4, side / 4) targets of a square input. Each cell takes its nearest animal."""
    rows, columns = np.mgrid[: side // STRIDE, : side // STRIDE]
    cells = STRIDE * (columns + 1j * rows) + _FIRST_CENTRE
    nearest = abs(centres[:, None, None] - cells).argmin(axis=0)
    way, heading = centres[nearest] - cells, headings[nearest]
    heat = np.exp(-0.5 * np.minimum(abs(way) / (_SPREAD * length), 6) ** 2)
    parts = [part for z in (way / STRIDE, heading, heading**2) for part in (z.real, z.imag)]
    return np.array([heat, *parts], np.float32)


def decode_maps(
    maps: NDArray[np.float32], least_heat: float, shrinking: Similarity
) -> list[Proposal]:
    """A proposal at each peak of the heat in (7, H, W) maps, hottest first.

    They are in the frame that `shrinking` mapped to the locator's input.
    """
    heat = maps[0]
    is_peak = heat >= np.maximum(cv2.dilate(heat, _NEIGHBOURHOOD), least_heat)
    proposals = []
    for cell in np.flatnonzero(is_peak).tolist():
        row, column = divmod(cell, heat.shape[1])
        peak, *parts = maps[:, row, column].tolist()
        way, heading, doubled = (complex(*parts[i : i + 2]) for i in (0, 2, 4))
        axis = (doubled / abs(doubled)) ** 0.5 if doubled else 1
        forwards = (heading / axis).real
        centre = shrinking.undo(STRIDE * (complex(column, row) + way) + _FIRST_CENTRE)
        proposals.append(Proposal(centre, axis if forwards >= 0 else -axis, peak))
    return sorted(proposals, key=lambda proposal: -proposal.heat)
