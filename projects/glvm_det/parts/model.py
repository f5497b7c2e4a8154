"""The generalised deformable part model (GDPM) of one class.

At one root position, with ``place(p) = max over displacements (response - cost)``::

    component(c) = root + bias + scale prior
                   + sum of place(p) over positive parts - sum of place(p) over negative parts
    score(c)     = component(c) - max of component(n) over negative components n

The first line is the paper's equation 18, and the second its section 6. Shapes and positions
are (y, x), in cells.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from glvm_det.features.pyramid import Pyramid

if TYPE_CHECKING:
    from glvm_det.parts.refiner import BoxRefiner

MAX_PART_SIZE = 6
"""The most cells on a side of a part. Roots may have any size."""


@dataclass(frozen=True, eq=False)
class Part:
    """A filter that may move away from its anchor, at a cost.

    Attributes:
        filter: ``(rows, columns, channels)`` weights.
        anchor: Where its top left cell rests, in cells of its level, from the root's corner.
        deformation: ``(a, b, c, d)`` of the cost ``a dx² + b dx + c dy² + d dy``, where the
            displacement is anchor minus placement.
        negative: Whether its best placement is subtracted, as counter-evidence.
    """

    filter: np.ndarray
    anchor: tuple[int, int]
    deformation: np.ndarray
    negative: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        """The filter's (rows, columns)."""
        return self.filter.shape[0], self.filter.shape[1]

    @property
    def sign(self) -> int:
        """The factor of its best placement in the score."""
        return -1 if self.negative else 1

    def costs(self, radius: int) -> np.ndarray:
        """Give ``(2, 2 * radius + 1)`` costs of placing it at ``anchor - radius + i``, y then x."""
        a, b, c, d = self.deformation
        displacement = np.arange(radius, -radius - 1, -1)
        return np.outer([c, a], displacement**2) + np.outer([d, b], displacement)


@dataclass(frozen=True, eq=False)
class Component:
    """One member of a mixture: a root filter and its parts.

    Attributes:
        root: ``(rows, columns, channels)`` weights. Its extent is the detection window.
        parts: Positive and negative parts, in any order.
        bias: Added to the score as it is.
        scale_prior: Added by octave, counted from the finest that holds roots. The last entry
            also serves all coarser octaves.
    """

    root: np.ndarray
    parts: tuple[Part, ...] = ()
    bias: float = 0.0
    scale_prior: np.ndarray = field(default_factory=lambda: np.zeros(1, np.float32))

    @property
    def shape(self) -> tuple[int, int]:
        """The root's (rows, columns)."""
        return self.root.shape[0], self.root.shape[1]

    def mirrored(self, permutation: np.ndarray, part_octave: int) -> "Component":
        """Give the component that scores a flipped image as this one scores the image."""
        width = self.shape[1] << part_octave
        parts = tuple(
            replace(
                part,
                filter=mirror_cells(part.filter, permutation),
                anchor=(part.anchor[0], width - part.anchor[1] - part.shape[1]),
                deformation=part.deformation * np.array([1, -1, 1, 1], np.float32),
            )
            for part in self.parts
        )
        return replace(self, root=mirror_cells(self.root, permutation), parts=parts)

    def centred(self, other: "Component") -> tuple[int, int]:
        """Give the offset from this root's corner at which ``other`` has the same centre."""
        return (self.shape[0] - other.shape[0]) // 2, (self.shape[1] - other.shape[1]) // 2


@dataclass(frozen=True, eq=False)
class PartModel:
    """The detector of one class.

    Attributes:
        name: The class.
        components: The mixture. Without its mirror images, if ``mirror`` is set.
        negative_components: A second mixture, scored on the same level with centres aligned.
        mirror: The channel permutation of a flipped cell, which ties a mirror image to every
            component, or None for features that have none.
        part_octave: 1 for parts one octave finer than the root, 0 for parts on its level. With
            1, the finest octave holds no roots, even while there are no parts.
        radius: The most cells that a part moves along each axis.
        margin: How far a root, or a part at its anchor, may reach outside its level, in cells.
        threshold: The lowest score to report: a probability if calibrated, else a margin.
        calibration: ``(a, b)`` of the probability ``sigmoid(a * margin + b)``, with ``a > 0``.
        box_regression: For each view, the ``(2 * parts + 3, 4)`` matrix that takes
            ``boxes.regression_inputs`` to ``boxes.regression_targets``.
        box_filters: For each view, ``(4, rows, columns, channels)`` filters and ``(4,)`` biases
            that take the root window's features to the ``boxes.regression_targets`` of the
            unclipped window. They move boxes before suppression, not after it.
        refiner: The weights of a ``BoxRefiner``, which moves the best boxes again.
        suppression: How overlap is measured: ``"cover"`` or ``"iou"`` (see ``suppress``).
        overlap: The overlap above which the worse of two detections is dropped.
        projection: A ``(pyramid's channels, filters' channels)`` matrix, for a class that reads a
            shared pyramid through channels of its own.
    """

    name: str
    components: tuple[Component, ...]
    negative_components: tuple[Component, ...] = ()
    mirror: np.ndarray | None = None
    part_octave: int = 1
    radius: int = 4
    margin: tuple[int, int] = (0, 0)
    threshold: float = -1.0
    calibration: tuple[float, float] | None = None
    box_regression: tuple[np.ndarray, ...] | None = None
    box_filters: tuple[tuple[np.ndarray, np.ndarray], ...] | None = None
    refiner: Mapping[str, np.ndarray] | None = None
    suppression: Literal["cover", "iou"] = "cover"
    overlap: float = 0.5
    projection: np.ndarray | None = None

    @cached_property
    def views(self) -> tuple[Component, ...]:
        """The components as scored: with ``mirror``, view ``2i + 1`` mirrors view ``2i``."""
        return self._with_mirrors(self.components)

    @cached_property
    def negative_views(self) -> tuple[Component, ...]:
        """The negative components as scored, in the order of ``views``."""
        return self._with_mirrors(self.negative_components)

    @cached_property
    def box_refiner(self) -> "BoxRefiner | None":
        """The network of ``refiner``. Only a model that has one loads PyTorch."""
        if self.refiner is None:
            return None
        from glvm_det.parts.refiner import BoxRefiner

        return BoxRefiner.of(self.refiner, self.components[0].root.shape[-1])

    def projected(self, pyramid: Pyramid) -> Pyramid:
        """Give a shared pyramid in the channels that the filters read, as a ``Scorer`` takes it."""
        if self.projection is None:
            return pyramid
        matrix = np.asarray(self.projection, np.float32)
        levels = tuple(np.tensordot(level, matrix, 1) for level in pyramid.levels)
        return replace(pyramid, levels=levels, padding=pyramid.padding @ matrix)

    def component_of(self, view: Any) -> Any:
        """Give the index of the component that a view is, or mirrors. Takes an array too."""
        return view if self.mirror is None else view // 2

    def part_level(self, level: int, interval: int) -> int:
        """Give the level of the parts of a root on ``level``: negative if it holds no roots."""
        return level - self.part_octave * interval

    def prior_index(self, view: Component, level: int, interval: int) -> int:
        """Give the entry of ``view.scale_prior`` that a root on ``level`` gets."""
        return min(level // interval - self.part_octave, len(view.scale_prior) - 1)

    def reported(self, margins: np.ndarray) -> np.ndarray:
        """Turn margins into the unit of ``threshold``."""
        if self.calibration is None:
            return margins
        slope, offset = self.calibration
        return np.exp(-np.logaddexp(0, -(slope * margins.astype(np.float64) + offset)))

    def _with_mirrors(self, components: tuple[Component, ...]) -> tuple[Component, ...]:
        if self.mirror is None:
            return components
        return tuple(
            view for c in components for view in (c, c.mirrored(self.mirror, self.part_octave))
        )


def mirror_cells(cells: np.ndarray, permutation: np.ndarray) -> np.ndarray:
    """Flip ``(..., rows, columns, channels)`` features or weights from left to right."""
    return np.ascontiguousarray(cells[..., ::-1, permutation])
