"""A skeleton: keypoint names and how they relate."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from mmfauna_data.errors import UserError
from mmfauna_data.labels.known import known_limbs
from mmfauna_data.labels.limits import MAX_KEYPOINTS, MAX_NAME_LENGTH
from mmfauna_data.labels.names import did_you_mean, mirrored_names, spelling, why_unpaired

#: RGB by side, from Okabe and Ito's palette for colour-blind readers.
_COLOURS = {"left": (86, 180, 233), "right": (230, 159, 0), "": (240, 228, 66)}
#: One OKS spread for every keypoint, about the mean of Animal-Pose's.
_SIGMA = 0.072


@dataclass(frozen=True)
class Skeleton:
    """Keypoint names, in order, and the relations between them, by name.

    Attributes:
        keypoints: Distinct names.
        edges: The bones that are drawn.
        flip_pairs: The keypoints that trade places in a mirror. None when they can't be known,
            and then nothing may be flipped.
        limbs: Elbow, knee and paw of each limb that may be rotated.
    """

    keypoints: tuple[str, ...]
    edges: tuple[tuple[str, str], ...] = ()
    flip_pairs: tuple[tuple[str, str], ...] | None = None
    limbs: tuple[tuple[str, str, str], ...] = ()

    def __post_init__(self) -> None:
        if len(self.keypoints) > MAX_KEYPOINTS:
            raise UserError(f"{len(self.keypoints)} keypoints are over the {MAX_KEYPOINTS} limit.")
        for name in self.keypoints:
            if not isinstance(name, str) or not 0 < len(name) <= MAX_NAME_LENGTH:
                raise UserError(
                    f"A keypoint's name must be text of 1 to {MAX_NAME_LENGTH} characters."
                )
        _refuse_repeats(self.keypoints, "the keypoints")
        groups = {"edges": self.edges, "flip_pairs": self.flip_pairs or (), "limbs": self.limbs}
        for field, members in groups.items():
            if unknown := {name for group in members for name in group} - set(self.keypoints):
                raise UserError(f"{min(unknown)!r} is in {field}, but is not a keypoint.")
        _refuse_repeats([name for pair in self.flip_pairs or () for name in pair], "flip_pairs")

    def __len__(self) -> int:
        return len(self.keypoints)

    @classmethod
    def from_names(
        cls,
        keypoints: Iterable[str],
        edges: Iterable[Iterable[str]] = (),
        declared: Mapping[str, Any] | None = None,
    ) -> Self:
        """Build a label file's skeleton.

        ``flip_pairs`` and ``limbs`` come from `declared` where it has them. Otherwise the pairs
        are read from left and right in the names, and only known skeletons have limbs.
        """
        names = cls(tuple(keypoints)).keypoints
        facts = {"flip_pairs": mirrored_names(names), "limbs": known_limbs(names)}
        facts |= {key: declared[key] for key in facts if declared and key in declared}
        return cls.from_dict({"keypoints": names, "edges": [list(e) for e in edges], **facts})

    @classmethod
    def from_dict(cls, data: Any) -> Self:
        """Validate and rebuild what `to_dict` gave."""
        if not isinstance(data, Mapping) or not isinstance(data.get("keypoints"), list | tuple):
            raise UserError("A skeleton needs a list of names under 'keypoints'.")
        return cls(
            tuple(data["keypoints"]),
            _name_groups(data, "edges", 2),
            None if data.get("flip_pairs") is None else _name_groups(data, "flip_pairs", 2),
            _name_groups(data, "limbs", 3),
        )

    def to_dict(self) -> dict[str, Any]:
        """Return plain lists, for JSON."""
        pairs = self.flip_pairs
        return {
            "keypoints": list(self.keypoints),
            "edges": [list(edge) for edge in self.edges],
            "flip_pairs": None if pairs is None else [list(pair) for pair in pairs],
            "limbs": [list(limb) for limb in self.limbs],
        }

    def coco_category(self) -> dict[str, Any]:
        """The skeleton's part of a COCO category. `flip_pairs` and `limbs` are our additions."""
        facts = self.to_dict()
        del facts["edges"]
        return facts | {"skeleton": [[a + 1, b + 1] for a, b in self.edge_indices()]}

    def flip_indices(self) -> list[int] | None:
        """For each keypoint, the index of its mirror image; None if flipping is not allowed."""
        if self.flip_pairs is None:
            return None
        swaps = self._swaps()
        return [self.keypoints.index(swaps.get(name, name)) for name in self.keypoints]

    def limb_indices(self) -> list[tuple[int, int, int]]:
        """The indices of each limb's elbow, knee and paw."""
        index = self.keypoints.index
        return [(index(elbow), index(knee), index(paw)) for elbow, knee, paw in self.limbs]

    def edge_indices(self) -> list[tuple[int, int]]:
        """The indices of each edge's ends."""
        return [(self.keypoints.index(a), self.keypoints.index(b)) for a, b in self.edges]

    def colours(self) -> list[tuple[int, int, int]]:
        """An RGB colour per keypoint: blue on the left, orange on the right, else yellow."""
        return [_COLOURS[spelling(name).side] for name in self.keypoints]

    def own_name(self, name: Any) -> Any:
        """The keypoint that `name` spells, or `name` itself if no single one fits."""
        if name in self.keypoints or not isinstance(name, str):
            return name
        fitting = [own for own in self.keypoints if spelling(own) == spelling(name)]
        return fitting[0] if len(fitting) == 1 else name

    def subset(self, names: Iterable[str]) -> "Skeleton":
        """Keep `names` (in any spelling), in that order, with the relations among them.

        Keeping half of a flip pair leaves a skeleton that can't be flipped.
        """
        kept = [self.own_name(name) for name in names]
        if unknown := [name for name in kept if name not in self.keypoints]:
            raise UserError(
                f"There is no keypoint {unknown[0]!r}.{did_you_mean(unknown[0], self.keypoints)} "
                f"Choose from {', '.join(self.keypoints)}."
            )
        within = set(kept).issuperset
        pairs = self.flip_pairs
        if pairs is not None:
            split = any((left in kept) != (right in kept) for left, right in pairs)
            pairs = None if split else tuple(filter(within, pairs))
        return Skeleton(
            tuple(kept), tuple(filter(within, self.edges)), pairs, tuple(filter(within, self.limbs))
        )

    def renamed(self, renames: Mapping[str, str]) -> "Skeleton":
        """Keep the keypoints in `renames`, under their new names, which may settle the flips."""
        kept = self.subset(renames)

        def translated(groups: Iterable[Iterable[str]]) -> tuple[Any, ...]:
            return tuple(tuple(renames[name] for name in group) for group in groups)

        names = tuple(renames.values())
        pairs = mirrored_names(names) if kept.flip_pairs is None else translated(kept.flip_pairs)
        return Skeleton(names, translated(kept.edges), pairs, translated(kept.limbs))

    def describe_flips(self) -> str:
        """Say which keypoints trade places when a training image is mirrored, or why none is."""
        if self.flip_pairs is not None:
            return f"Flip pairs: {', '.join(map('/'.join, self.flip_pairs)) or 'none'}."
        reason = why_unpaired(self.keypoints) or "the labels do not give the flip pairs"
        return f"Images are not flipped, because {reason}. To flip them, declare 'flip_pairs'."

    def metainfo(self) -> dict[str, Any]:
        """Describe the skeleton as MMPose's ``dataset_info``."""
        swaps, colours = self._swaps(), self.colours()
        return {
            "dataset_name": "mmfauna",
            "paper_info": {},
            "keypoint_info": {
                i: {
                    "name": name,
                    "id": i,
                    "color": list(colours[i]),
                    "type": "",
                    "swap": swaps.get(name, ""),
                }
                for i, name in enumerate(self.keypoints)
            },
            "skeleton_info": {
                i: {"link": edge, "id": i, "color": list(colours[self.keypoints.index(edge[1])])}
                for i, edge in enumerate(self.edges)
            },
            "joint_weights": [1.0] * len(self),
            "sigmas": [_SIGMA] * len(self),
        }

    def _swaps(self) -> dict[str, str]:
        pairs = self.flip_pairs or ()
        return dict(pairs) | {right: left for left, right in pairs}


def _refuse_repeats(names: Iterable[str], where: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise UserError(
                f"{name!r} appears {count} times in {where}. Each name may appear once."
            )


def _name_groups(data: Mapping[str, Any], key: str, size: int) -> tuple[Any, ...]:
    groups = data.get(key) or ()
    if not isinstance(groups, list | tuple) or not all(
        isinstance(group, list | tuple)
        and len(group) == size
        and all(isinstance(name, str) for name in group)
        for group in groups
    ):
        raise UserError(f"'{key}' must be a list of lists of {size} keypoint names.")
    return tuple(tuple(group) for group in groups)
