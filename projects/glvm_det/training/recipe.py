"""The settings of detector training."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

from glvm_det.glvm.problem import Loss
from glvm_det.parts.model import MAX_PART_SIZE
from mmfauna_data.errors import UserError

Rounds = Sequence[int | None]
"""How many images each round mines. None is all of them."""


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The shape of one class's model, and how it is learned. The defaults suit HOG.

    Attributes:
        groups: The most aspect-ratio groups, each of which gets a component.
        boxes_per_group: A class with few boxes gets fewer groups, so that each has this many.
        root_cells: The least and the most cells in a root.
        parts: Positive parts in each component.
        negative_parts: Negative parts in each component.
        negative_init: Where negative parts start: from clusters of the ``"false_positives"``, the
            ``"root"`` filter's negative weights, or a ``"lookalike"`` class. Negative components
            start from the look-alikes if there are any, and else from the false positives.
        lookalikes: The known classes to start from. Empty means all of them.
        negative_components: Components in the subtracted mixture.
        negative_component_parts: Positive and negative parts in each of those.
        part_size: Cells on a side of a part.
        part_octave: 1 for parts one octave finer than the root, 0 for parts on its level.
        radius: The most cells that a part moves along each axis.
        overhang: The share of the largest root that may lie outside the image.
        C: The cost of a unit of loss. A box and its mirror image each count once.
        object_weight: How many background windows an object counts as.
        loss: ``"hinge"`` or ``"squared_hinge"``.
        max_over_components: Whether a background position has one loss term, on its best view's
            score, as in the paper's equations 8 and 18. Otherwise each view there has its own.
        deformation: The starting cost of moving a part by one cell.
        deformation_penalty: How much more than a filter's a deformation weight is regularised.
        positive_overlap: The least IoU between a box and the window that stands for it.
        negative_overlap: In an image with the class, windows whose IoU with each of its boxes is
            below this are background. With None such images are not mined.
        root_rounds: The rounds that train roots alone.
        part_rounds: The rounds after positive parts are added.
        final_rounds: The rounds after negative parts and components are added.
        bounds_per_round: The most bounds that a round minimises on its cache.
        tolerance: The relative precision of each bound's minimum.
        windows_per_round: The most background windows that a round adds to the cache, or three
            for each object if that is more.
        cache_megabytes: The most memory that cached background windows take.
        box_regression: Whether to learn to correct boxes from where the parts lie.
        refiner_steps: On a backbone's features, the steps that train a ``BoxRefiner``. 0 has none.
        seed: Seeds every random choice.
    """

    groups: int = 3
    boxes_per_group: int = 12
    root_cells: tuple[int, int] = (47, 78)
    parts: int = 6
    negative_parts: int = 2
    negative_init: str = "false_positives"
    lookalikes: Sequence[str] = ()
    negative_components: int = 0
    negative_component_parts: tuple[int, int] = (2, 1)
    part_size: int = 6
    part_octave: int = 1
    radius: int = 4
    overhang: float = 0.4

    C: float = 0.006
    object_weight: float = 1.0
    loss: Loss = "hinge"
    max_over_components: bool = False
    deformation: float = 0.01
    deformation_penalty: float = 10.0
    positive_overlap: float = 0.7
    negative_overlap: float | None = 0.3

    root_rounds: Rounds = (10, 15, 25, 40, 60, 100, 220)
    part_rounds: Rounds = (30, 50, 100)
    final_rounds: Rounds = (100, 200, None)
    bounds_per_round: int = 1
    tolerance: float = 0.006
    windows_per_round: int = 1000
    cache_megabytes: float = 1000
    box_regression: bool = True
    refiner_steps: int = 0
    seed: int = 0

    def __post_init__(self) -> None:
        counts = (self.parts, self.negative_parts, self.negative_components, self.radius)
        sizes = (self.groups, self.boxes_per_group, self.bounds_per_round, self.windows_per_round)
        rates = (self.C, self.object_weight, self.deformation, self.deformation_penalty)
        rounds = (*self.root_rounds, *self.part_rounds, *self.final_rounds)
        rules = {
            "the counts of parts, components and steps, radius and seed are whole, from 0": all(
                isinstance(count, int) and count >= 0
                for count in (*counts, self.refiner_steps, self.seed)
            ),
            "groups, boxes_per_group and the settings per round are whole, from 1": all(
                isinstance(size, int) and size >= 1 for size in sizes
            ),
            "costs, weights, tolerance and cache_megabytes are positive": all(
                rate > 0 for rate in (*rates, self.tolerance, self.cache_megabytes)
            ),
            "root_cells is a least and a most": 1 <= self.root_cells[0] <= self.root_cells[1],
            f"part_size is 1 to {MAX_PART_SIZE}": self.part_size in range(1, MAX_PART_SIZE + 1),
            "part_octave is 0 or 1": self.part_octave in (0, 1),
            "overhang is 0 to 1": 0 <= self.overhang <= 1,
            "loss is 'hinge' or 'squared_hinge'": self.loss in ("hinge", "squared_hinge"),
            "negative_init is 'root', 'lookalike' or 'false_positives'": (
                self.negative_init in ("root", "lookalike", "false_positives")
            ),
            "0 <= negative_overlap <= positive_overlap < 1": (
                0 <= (self.negative_overlap or 0) <= self.positive_overlap < 1
            ),
            "root_rounds and final_rounds each have a round": (
                self.root_rounds and self.final_rounds
            ),
            "each round mines None (all images) or at least 1": all(
                count is None or count >= 1 for count in rounds
            ),
        }
        for rule, holds in rules.items():
            if not holds:
                raise UserError(f"The recipe breaks this rule: {rule}. Correct it in the config.")

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Self:
        """Build a recipe from a config's dictionary."""
        names = [field.name for field in fields(cls)]
        if unknown := sorted(set(settings) - set(names)):
            raise UserError(f"The recipe has no {unknown[0]!r}. It takes {', '.join(names)}.")
        try:
            return cls(**settings)
        except (TypeError, IndexError) as error:
            raise UserError(f"A setting of the recipe has the wrong type ({error}).") from None

    @property
    def rounds(self) -> Rounds:
        """All rounds, in order."""
        return (*self.root_rounds, *self.part_rounds, *self.final_rounds)
