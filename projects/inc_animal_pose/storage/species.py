"""What a network knows of one species: its own skeleton, and how that maps onto the outputs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from inc_animal_pose.datasets.framing import Framing, framing_of
from mmfauna_data.labels import KeypointMatch, Labels, Skeleton

#: Pairs of indices into a network's outputs.
Pairs = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Species:
    """One species of a network.

    Attributes:
        skeleton: The keypoints that it had labels for, spelled and joined as in those labels.
        outputs: For each of those keypoints, its index in the network's outputs.
        flip_outputs: The outputs that trade places in a mirror. None if it may not be flipped.
        individuals: The names that its labels gave to animals.
        most_animals: The most of it in one labelled picture. None if that was not recorded.
        project: The header of its newest DeepLabCut labels, as JSON data.
    """

    skeleton: Skeleton
    outputs: tuple[int, ...]
    flip_outputs: Pairs | None
    framing: Framing
    individuals: tuple[str, ...] = ()
    most_animals: int | None = None
    project: Mapping[str, Any] | None = None

    @classmethod
    def of(cls, labels: Labels, match: KeypointMatch) -> "Species":
        """Describe labels of one species, whose keypoints `match` has placed in the network."""
        animals, network = labels.animals, _outputs(match.merged)
        outputs = {name: network[target] for name, target in match.renames.items()}
        labelled = [
            name
            for index, name in enumerate(labels.skeleton.keypoints)
            if name in outputs and any(animal.labelled[index] for animal in animals)
        ]
        individuals = dict.fromkeys(a.individual for a in animals if a.individual)
        own = {name: outputs[name] for name in labelled}
        flips = _numbered(match.renamed.flip_pairs, network)
        return cls(
            _skeleton(own, [(labels.skeleton, outputs)], flips),
            tuple(own.values()),
            flips,
            framing_of(labels),
            tuple(individuals),
            max(map(len, labels.by_picture().values())),
            labels.project,
        )

    @property
    def output_of(self) -> dict[str, int]:
        """The output of each keypoint, by the species' own name for it."""
        return dict(zip(self.skeleton.keypoints, self.outputs, strict=True))

    def flip_indices(self, count: int) -> list[int] | None:
        """For each of a network's `count` outputs, its mirror image. None if there is no flip."""
        if self.flip_outputs is None:
            return None
        indices = list(range(count))
        for left, right in self.flip_outputs:
            indices[left], indices[right] = right, left
        return indices

    def with_more(self, more: "Species") -> "Species":
        """The species after further labels. Known keypoints keep their order and spelling."""
        added = {name: i for name, i in more.output_of.items() if i not in self.outputs}
        outputs = self.output_of | added
        # Flips are known if every keypoint is in labels that knew them. The newer pairs win.
        knowing = [species for species in (more, self) if species.flip_outputs is not None]
        flips = None
        if set(outputs.values()) <= {i for species in knowing for i in species.outputs}:
            flips = _disjoint(pair for species in knowing for pair in species.flip_outputs or ())
        sources = [(species.skeleton, species.output_of) for species in (self, more)]
        return Species(
            _skeleton(outputs, sources, flips),
            tuple(outputs.values()),
            flips,
            "frame" if "frame" in (self.framing, more.framing) else more.framing,
            tuple(dict.fromkeys([*self.individuals, *more.individuals])),
            max(self.most_animals or 1, more.most_animals or 1),
            more.project or self.project,
        )

    def to_dict(self) -> dict[str, Any]:
        """Plain data, for JSON."""
        return asdict(self) | {"skeleton": self.skeleton.to_dict()}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any], network: Skeleton) -> "Species":
        """Undo `to_dict`, for a species of the network whose outputs are `network`."""
        if "skeleton" not in data:  # Format 1 has only the network's names for its keypoints.
            outputs = _outputs(network)
            own = {
                name: outputs[name] for name in sorted(data["keypoints"], key=outputs.__getitem__)
            }
            pairs = _numbered(network.flip_pairs, outputs)
            skeleton = _skeleton(own, [(network, outputs)], pairs)
            return cls(skeleton, tuple(own.values()), pairs, data["framing"])
        flips = data["flip_outputs"]
        species = cls(
            Skeleton.from_dict(data["skeleton"]),
            tuple(data["outputs"]),
            None if flips is None else tuple((left, right) for left, right in flips),
            data["framing"],
            tuple(data["individuals"]),
            data["most_animals"],
            data["project"],
        )
        used = [*species.output_of.values(), *(i for pair in flips or () for i in pair)]
        if not set(used) <= set(range(len(network))):
            raise ValueError("a species has a keypoint that the network lacks")
        return species


def _outputs(network: Skeleton) -> dict[str, int]:
    return {name: index for index, name in enumerate(network.keypoints)}


def _numbered(pairs: Iterable[tuple[str, str]] | None, outputs: Mapping[str, int]) -> Pairs | None:
    return None if pairs is None else tuple((outputs[a], outputs[b]) for a, b in pairs)


def _disjoint(pairs: Iterable[tuple[int, int]]) -> Pairs:
    """The pairs that share no output with an earlier one."""
    kept: list[tuple[int, int]] = []
    for pair in pairs:
        if all(set(pair).isdisjoint(other) for other in kept):
            kept.append(pair)
    return tuple(kept)


def _skeleton(
    outputs: Mapping[str, int],
    sources: Sequence[tuple[Skeleton, Mapping[str, int]]],
    flips: Pairs | None,
) -> Skeleton:
    """The skeleton of the names in `outputs`, with the edges and limbs of `sources` among them.

    Each source is a skeleton, and the output of each of its own names.
    """
    names = {index: name for name, index in outputs.items()}

    def named(groups: Iterable[Sequence[int | None]]) -> tuple[Any, ...]:
        whole = [group for group in groups if names.keys() >= set(group)]
        distinct = {frozenset(group): group for group in whole}
        return tuple(tuple(names[i] for i in group if i is not None) for group in distinct.values())

    edges = [[*map(own.get, edge)] for skeleton, own in sources for edge in skeleton.edges]
    limbs = [[*map(own.get, limb)] for skeleton, own in sources for limb in skeleton.limbs]
    pairs = None if flips is None else named(flips)
    return Skeleton(tuple(outputs), named(edges), pairs, named(limbs))
