"""Labels, in the one form that every reader gives."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mmfauna_data.errors import UserError
from mmfauna_data.labels.matching import KeypointMatch, match_keypoints
from mmfauna_data.labels.names import species_name
from mmfauna_data.labels.skeleton import Skeleton
from mmfauna_data.pictures import Picture

#: The species of animals whose file gives none.
UNNAMED = "animal"
#: A box derived from keypoints reaches this share of its longer side beyond them.
KEYPOINT_MARGIN = 0.1
_SMALLEST_BOX = 16.0
#: Class names that converters write when they don't know the species.
_PLACEHOLDER = re.compile(r"animals?|objects?|skeleton[-_ ]?\d*|")


def category_species(category: str) -> str:
    """The species that a file's class name stands for."""
    species = species_name(category)
    return UNNAMED if _PLACEHOLDER.fullmatch(species) else species


@dataclass(frozen=True, eq=False)
class Animal:
    """One animal in one picture. Coordinates are zero-based pixels.

    Attributes:
        box: (4,) xmin, ymin, xmax, ymax.
        keypoints: (K, 2), zero where not labelled.
        labelled: (K,).
        boxed: False where the file had no box, and `box` was derived from the keypoints.
        individual: Its name, where the file tells its animals apart: a SLEAP track or a
            DeepLabCut individual.
    """

    picture: Picture
    species: str
    box: NDArray[np.float32]
    keypoints: NDArray[np.float32]
    labelled: NDArray[np.bool_]
    boxed: bool = True
    individual: str | None = None

    @classmethod
    def from_points(
        cls,
        picture: Picture,
        species: str,
        points: NDArray[np.floating],
        box: NDArray[np.floating] | None = None,
    ) -> "Animal | None":
        """Build an animal from (K, 2) points with NaN where unlabelled; None if there's nothing."""
        labelled = np.asarray(np.isfinite(points).all(axis=1))
        boxed = box is not None
        if box is None:
            if not labelled.any():
                return None
            box = box_around(points[labelled])
        keypoints = np.where(labelled[:, None], points, 0).astype(np.float32)
        return cls(picture, species, box.astype(np.float32), keypoints, labelled, boxed)


def box_around(points: NDArray[np.floating], at_least: float = 0.0) -> NDArray[np.float32]:
    """Derive a box (xyxy) from (N, 2) points. Its longer side is `at_least` or more."""
    low, high = points.min(axis=0), points.max(axis=0)
    side = float((high - low).max())
    margin = max(KEYPOINT_MARGIN * side, (max(at_least, _SMALLEST_BOX) - side) / 2)
    return np.concatenate([low - margin, high + margin]).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Labels:
    """The content of a label file, in the file's order.

    Attributes:
        pictures: Every picture, including those with no animal.
        shared: The pictures in which the file has several species, whichever were selected.
        notes: What the reader left out, for the user.
        category_ids: Each species' id in a COCO file, if those are whole numbers.
    """

    source: Path
    skeleton: Skeleton
    pictures: tuple[Picture, ...]
    animals: tuple[Animal, ...]
    shared: frozenset[Picture] = frozenset()
    notes: tuple[str, ...] = ()
    category_ids: Mapping[str, int] = field(default_factory=dict)

    @property
    def species(self) -> tuple[str, ...]:
        """The species, in order of first appearance."""
        return tuple(dict.fromkeys(animal.species for animal in self.animals))

    @property
    def files(self) -> list[Path]:
        """The label file, its project's tables and the pictures: what no output may replace."""
        folders = {picture.path.parent for picture in self.pictures} | {self.source}
        tables = [table for folder in folders for table in folder.glob("CollectedData*")]
        return [self.source, *tables, *dict.fromkeys(picture.path for picture in self.pictures)]

    def by_picture(self) -> dict[Picture, list[Animal]]:
        """The animals of each picture."""
        grouped: dict[Picture, list[Animal]] = {picture: [] for picture in self.pictures}
        for animal in self.animals:
            grouped[animal.picture].append(animal)
        return grouped

    def keeping(self, animals: Iterable[Animal]) -> "Labels":
        """Keep `animals`, and only their pictures."""
        kept = tuple(animals)
        used = {animal.picture for animal in kept}
        return replace(self, animals=kept, pictures=tuple(p for p in self.pictures if p in used))

    def of_species(self, names: Iterable[str]) -> "Labels":
        """Keep the animals of the named species, and only their pictures."""
        wanted = {species_name(name) for name in names}
        if absent := wanted - set(self.species):
            raise UserError(
                f"{self.source} has no {min(absent)!r}. "
                f"Its species are: {', '.join(self.species) or 'none'}."
            )
        seen = defaultdict(set)
        for animal in self.animals:
            seen[animal.picture].add(animal.species)
        shared = self.shared | {picture for picture, species in seen.items() if len(species) > 1}
        kept = self.keeping(animal for animal in self.animals if animal.species in wanted)
        return replace(kept, shared=shared)

    def on(self, skeleton: Skeleton, match: KeypointMatch | None = None) -> "Labels":
        """Re-index the keypoints to `skeleton`: the ones it lacks go, ours lack are unlabelled.

        `match` is of a known skeleton with ours as the incoming one. By default names are matched.
        """
        renames = (match or match_keypoints(skeleton, self.skeleton)).renames
        moves = [
            (source, skeleton.keypoints.index(renames[name]))
            for source, name in enumerate(self.skeleton.keypoints)
            if renames.get(name) in skeleton.keypoints
        ]
        sources, targets = np.array(moves, dtype=int).reshape(-1, 2).T

        def moved(animal: Animal) -> Animal:
            keypoints = np.zeros((len(skeleton), 2), np.float32)
            labelled = np.zeros(len(skeleton), bool)
            keypoints[targets] = animal.keypoints[sources]
            labelled[targets] = animal.labelled[sources]
            return replace(animal, keypoints=keypoints, labelled=labelled)

        return replace(self, skeleton=skeleton, animals=tuple(map(moved, self.animals)))
