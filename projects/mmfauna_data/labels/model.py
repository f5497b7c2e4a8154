"""Labels, in the one form that every reader gives."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmfauna_data.boxes import box_around
from mmfauna_data.errors import UserError
from mmfauna_data.labels.matching import KeypointMatch, match_keypoints, unite
from mmfauna_data.labels.names import did_you_mean, species_name
from mmfauna_data.labels.skeleton import Skeleton
from mmfauna_data.pictures import Picture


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
        category: Its class as the file spells it, where the file has classes.
    """

    picture: Picture
    species: str
    box: NDArray[np.float32]
    keypoints: NDArray[np.float32]
    labelled: NDArray[np.bool_]
    boxed: bool = True
    individual: str | None = None
    category: str | None = None

    @classmethod
    def from_points(
        cls,
        picture: Picture,
        species: str,
        points: NDArray[np.floating],
        box: NDArray[np.floating] | None = None,
        individual: str | None = None,
        category: str | None = None,
    ) -> "Animal | None":
        """Build an animal from (K, 2) points with NaN where unlabelled; None if there's nothing."""
        labelled = np.asarray(np.isfinite(points).all(axis=1))
        boxed = box is not None
        if box is None:
            if not labelled.any():
                return None
            box = box_around(points[labelled])
        keypoints = np.where(labelled[:, None], points, 0).astype(np.float32)
        box = box.astype(np.float32)
        return cls(picture, species, box, keypoints, labelled, boxed, individual, category)

    @property
    def points(self) -> NDArray[np.float32]:
        """(K, 2) the keypoints, NaN where not labelled."""
        return np.where(self.labelled[:, None], self.keypoints, np.float32("nan"))

    def moved(self, sources: Sequence[int], targets: Sequence[int], count: int) -> "Animal":
        """On a skeleton of `count` keypoints, whose rows `targets` are our rows `sources`."""
        keypoints, labelled = np.zeros((count, 2), np.float32), np.zeros(count, bool)
        keypoints[list(targets)] = self.keypoints[list(sources)]
        labelled[list(targets)] = self.labelled[list(sources)]
        return replace(self, keypoints=keypoints, labelled=labelled)


@dataclass(frozen=True, eq=False)
class IgnoredBox:
    """A crowd or a difficult animal: neither an object to find nor background."""

    NOTE: ClassVar[str] = "Crowds and difficult boxes, which are neither animals nor background"

    picture: Picture
    category: str
    box: NDArray[np.float32]


class _OwnSkeleton(NamedTuple):
    """A species' skeleton, and the index of each of its keypoints in the whole file's."""

    skeleton: Skeleton
    indices: list[int]


@dataclass(frozen=True, eq=False)
class Labels:
    """The content of a label file, in the file's order.

    Attributes:
        skeleton: The keypoints of all species together, which every animal's arrays follow.
        pictures: Every picture, including those with no animal.
        shared: The pictures in which the file has several species, whichever were selected.
        notes: What the reader left out, for the user.
        category_ids: Each species' id in a COCO file, if those are whole numbers.
        ignored: The crowds and difficult boxes, which are not among `animals`.
        incomplete: The pictures that the file marks as having animals without a label.
        split: The part that was read ("train", "val"), where the data set has parts.
        project: A DeepLabCut project's own table header, as plain JSON data.
        own_skeletons: Each species' own skeleton, where they differ. See `skeleton_of`.
    """

    source: Path
    skeleton: Skeleton
    pictures: tuple[Picture, ...]
    animals: tuple[Animal, ...]
    shared: frozenset[Picture] = frozenset()
    notes: tuple[str, ...] = ()
    category_ids: Mapping[str, int] = field(default_factory=dict)
    ignored: tuple[IgnoredBox, ...] = ()
    incomplete: frozenset[Picture] = frozenset()
    split: str | None = None
    project: Mapping[str, Any] | None = None
    own_skeletons: Mapping[str, _OwnSkeleton] = field(default_factory=dict)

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

    @property
    def has_poses(self) -> bool:
        """Whether any keypoint is labelled. A file for detection has only boxes."""
        return any(animal.labelled.any() for animal in self.animals)

    def skeleton_of(self, species: str) -> Skeleton:
        """One species' keypoints, in its own order and spelling and with its own flip pairs."""
        own = self.own_skeletons.get(species)
        return own.skeleton if own else self.skeleton

    def noting(self, *notes: str) -> "Labels":
        """Add notes for the user."""
        return replace(self, notes=(*self.notes, *notes))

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

    def named(self, species: str) -> "Labels":
        """Give one name to all the animals, which must be of one species."""
        animals = tuple(replace(animal, species=species) for animal in self.animals)
        return replace(self, animals=animals, own_skeletons={})

    def of_species(self, names: Iterable[str]) -> "Labels":
        """Keep the named species, with only their pictures and their own keypoints."""
        wanted = {species_name(name) for name in names}
        if absent := wanted - set(self.species):
            raise UserError(
                f"{self.source} has no {min(absent)!r}.{did_you_mean(min(absent), self.species)} "
                f"Its species are: {', '.join(self.species) or 'none'}."
            )
        seen = defaultdict(set)
        for animal in self.animals:
            seen[animal.picture].add(animal.species)
        shared = self.shared | {picture for picture, species in seen.items() if len(species) > 1}
        kept = self.keeping(animal for animal in self.animals if animal.species in wanted)
        if self.own_skeletons:
            kept = kept.with_animals([self.on_own_skeleton(animal) for animal in kept.animals])
        return replace(kept, shared=shared)

    def with_keypoints(self, names: Iterable[str]) -> "Labels":
        """Keep the keypoints `names`, in that order. Each species keeps its own spelling."""
        subset = self.skeleton.subset(names)
        indices = [self.skeleton.keypoints.index(name) for name in subset.keypoints]
        own_skeletons = {}
        for species, own in self.own_skeletons.items():
            spelled = dict(zip(own.indices, own.skeleton.keypoints, strict=True))
            places = [place for place, index in enumerate(indices) if index in spelled]
            skeleton = own.skeleton.subset(spelled[indices[place]] for place in places)
            own_skeletons[species] = _OwnSkeleton(skeleton, places)
        animals = tuple(a.moved(indices, range(len(subset)), len(subset)) for a in self.animals)
        return replace(self, skeleton=subset, animals=animals, own_skeletons=own_skeletons)

    def on(self, skeleton: Skeleton, match: KeypointMatch | None = None) -> "Labels":
        """Move every species to `skeleton`. Keypoints that it lacks go, and others are unlabelled.

        `match` is of a known skeleton with ours as the incoming one. By default names are matched.
        """
        renames = (match or match_keypoints(skeleton, self.skeleton)).renames
        kept = [name for name in self.skeleton.keypoints if renames.get(name) in skeleton.keypoints]
        sources = [self.skeleton.keypoints.index(name) for name in kept]
        targets = [skeleton.keypoints.index(renames[name]) for name in kept]
        animals = tuple(animal.moved(sources, targets, len(skeleton)) for animal in self.animals)
        return replace(self, skeleton=skeleton, animals=animals, own_skeletons={})

    def with_animals(self, posed: Sequence[tuple[Animal, Skeleton]]) -> "Labels":
        """Hold these animals, each given on a skeleton of its own, and merge the skeletons."""
        used: dict[str, dict[Skeleton, None]] = defaultdict(dict)
        for animal, skeleton in posed:
            used[animal.species][skeleton] = None
        if not used:
            return replace(self, animals=())
        within = {species: unite(dict.fromkeys(own)) for species, own in used.items()}
        whole = unite({union.skeleton: species for species, union in within.items()})
        animals = []
        for animal, skeleton in posed:
            own = within[animal.species]
            targets = [whole.indices[own.skeleton][index] for index in own.indices[skeleton]]
            animals.append(animal.moved(range(len(skeleton)), targets, len(whole.skeleton)))
        own_skeletons = {
            species: _OwnSkeleton(union.skeleton, whole.indices[union.skeleton])
            for species, union in within.items()
            if len(whole.indices) > 1
        }
        return replace(
            self, skeleton=whole.skeleton, animals=tuple(animals), own_skeletons=own_skeletons
        )

    def on_own_skeleton(self, animal: Animal) -> tuple[Animal, Skeleton]:
        """One of our animals with only its species' keypoints, and the skeleton of those."""
        if not self.own_skeletons:
            return animal, self.skeleton
        skeleton, indices = self.own_skeletons[animal.species]
        return animal.moved(indices, range(len(skeleton)), len(skeleton)), skeleton
