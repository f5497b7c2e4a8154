"""Match one skeleton's keypoints to another's, by name."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from mmfauna_data.errors import UserError
from mmfauna_data.labels.known import animal_pose_terms
from mmfauna_data.labels.names import is_numbered, spelling
from mmfauna_data.labels.parsing import located, read_yaml
from mmfauna_data.labels.skeleton import Skeleton

#: What a mapping may say for a keypoint that is to be left out.
_IGNORE = (None, "", "null", "~")

_Key = Callable[[str], Hashable]


@dataclass(frozen=True)
class KeypointMatch:
    """How an incoming skeleton fits a known one.

    Attributes:
        pairs: (incoming name, known name) of each keypoint that both have.
        new: Incoming keypoints that extend the known skeleton.
        missing: Known keypoints that the incoming skeleton lacks.
        ignored: Incoming keypoints that the mapping leaves out.
        renames: Each incoming keypoint that is kept, and its name in `merged`.
        renamed: The incoming skeleton under those names. Its flip pairs are the species' own.
        merged: The known skeleton, followed by the new keypoints. It has the flip pairs of both,
            which does not say that every species may be flipped.
    """

    pairs: tuple[tuple[str, str], ...]
    new: tuple[str, ...]
    missing: tuple[str, ...]
    ignored: tuple[str, ...]
    renames: Mapping[str, str]
    renamed: Skeleton
    merged: Skeleton

    def describe(self) -> str:
        """Say what was matched, in a few lines for the user."""
        lists = {
            "read as": [f"{ours} -> {theirs}" for ours, theirs in self.pairs if ours != theirs],
            "new": self.new,
            "not in these labels": self.missing,
            "ignored": self.ignored,
        }
        lines = [f"Keypoints: {len(self.pairs)} matched, {len(self.new)} new."]
        lines += [f"  {title}: {', '.join(names)}" for title, names in lists.items() if names]
        if any(self.renames[name] != name for name in self.new):
            lines.append("  Numbered keypoints match only within a species, or by --keypoint-map.")
        if self.renamed.flip_pairs is None:
            lines.append(f"  {self.renamed.describe_flips()}")
        return "\n".join(lines)


def match_keypoints(
    known: Skeleton,
    incoming: Skeleton,
    mapping: Path | Mapping[str, str | None] | None = None,
    *,
    species: str | None = None,
    earlier: Mapping[str, str] | None = None,
) -> KeypointMatch:
    """Match by `mapping`, then as `earlier`, then by the anatomy of known skeletons, then by name.

    Args:
        known: The skeleton whose order and spelling are kept.
        incoming: The skeleton of the new labels.
        mapping: Incoming name to known name, or a YAML or JSON file of that. None leaves a
            keypoint out.
        species: Whose skeleton `incoming` is, if `known` may hold other species' keypoints.
            Numbered keypoints then match only by `mapping` or `earlier`. A new one whose name is
            taken gets the species in front of it.
        earlier: The `renames` of this species' earlier labels.
    """
    if isinstance(mapping, Path):
        content = read_yaml(mapping)
        with located(mapping):
            targets = _validated(content, known, incoming)
    else:
        targets = _validated(mapping or {}, known, incoming)
    for old_name, target in (earlier or {}).items():
        name = incoming.own_name(old_name)
        if name in incoming.keypoints and target in set(known.keypoints) - set(targets.values()):
            targets.setdefault(name, target)

    numbered = {name for name in incoming.keypoints if species and is_numbered(name)}
    for our_key, their_key in _comparisons(incoming, known):
        taken, settled = set(targets.values()), numbered | targets.keys()
        free = _unambiguous([name for name in known.keypoints if name not in taken], their_key)
        unsettled = _unambiguous([n for n in incoming.keypoints if n not in settled], our_key)
        targets |= {name: free[key] for key, name in unsettled.items() if key in free}

    new = tuple(name for name in incoming.keypoints if name not in targets)
    renames = {}
    for name in incoming.keypoints:
        if name in new:
            renames[name] = _new_name(name, known, species if name in numbered else None)
        elif matched := targets[name]:
            renames[name] = matched
    renamed = incoming.renamed(renames)
    return KeypointMatch(
        pairs=tuple((name, target) for name, target in renames.items() if name not in new),
        new=new,
        missing=tuple(name for name in known.keypoints if name not in renames.values()),
        ignored=tuple(name for name, target in targets.items() if target is None),
        renames=renames,
        renamed=renamed,
        merged=_merge(known, renamed),
    )


class Union(NamedTuple):
    """Several skeletons as one, and for each of them the index of its keypoints in that one."""

    skeleton: Skeleton
    indices: dict[Skeleton, list[int]]


def unite(skeletons: Mapping[Skeleton, str | None]) -> Union:
    """Merge one or more skeletons, each given with the `species` to match it as.

    The union may be flipped only if each of them may.
    """
    merged = next(iter(skeletons))
    indices = {merged: list(range(len(merged)))}
    for skeleton, species in list(skeletons.items())[1:]:
        match = match_keypoints(merged, skeleton, species=species)
        merged = match.merged
        indices[skeleton] = [merged.keypoints.index(name) for name in match.renamed.keypoints]
    if any(len(skeleton) and skeleton.flip_pairs is None for skeleton in skeletons):
        merged = replace(merged, flip_pairs=None)
    return Union(merged, indices)


def _comparisons(incoming: Skeleton, known: Skeleton) -> list[tuple[_Key, _Key]]:
    """What to compare of an incoming name and a known one, the most telling first."""
    by_name: list[tuple[_Key, _Key]] = [(str, str), (spelling, spelling)]
    ours, theirs = animal_pose_terms(incoming.keypoints), animal_pose_terms(known.keypoints)
    if not (ours and theirs):
        return by_name
    return [(lambda name: spelling(ours[name]), lambda name: spelling(theirs[name])), *by_name]


def _new_name(name: str, known: Skeleton, species: str | None) -> str:
    """What a keypoint that matches none is called. `species` is given for a numbered one."""
    while species and name in known.keypoints:
        name = f"{species}/{name}"
    if name in known.keypoints:
        raise UserError(
            f"The model's {name!r} is matched to another keypoint, so the labels' own "
            f"{name!r} needs a line in the keypoint mapping too (null leaves it out)."
        )
    return name


def _validated(
    mapping: Mapping[Any, Any], known: Skeleton, incoming: Skeleton
) -> dict[str, str | None]:
    targets: dict[str, str | None] = {}
    for written, meant in mapping.items():
        name, target = incoming.own_name(written), known.own_name(meant)
        if name not in incoming.keypoints:
            raise UserError(
                f"The labels have no keypoint {name!r}. They have {', '.join(incoming.keypoints)}."
            )
        if target in _IGNORE:
            targets[name] = None
        elif target not in known.keypoints:
            raise UserError(
                f"{name!r} must be mapped to one of the model's keypoints: "
                f"{', '.join(known.keypoints)}."
            )
        elif target in targets.values():
            raise UserError(f"Two keypoints are mapped to {target!r}. Keep one.")
        else:
            targets[name] = target
    return targets


def _unambiguous(names: list[str], key: _Key) -> dict[Hashable, str]:
    counts = Counter(map(key, names))
    return {key(name): name for name in names if counts[key(name)] == 1}


def _merge(known: Skeleton, incoming: Skeleton) -> Skeleton:
    """Add the new keypoints and their relations. Those among known keypoints are settled."""
    new = tuple(name for name in incoming.keypoints if name not in known.keypoints)
    edges = tuple(edge for edge in incoming.edges if set(edge) & set(new))
    limbs = tuple(limb for limb in incoming.limbs if set(limb) & set(new))
    flip_pairs = known.flip_pairs
    if incoming.flip_pairs is not None:
        paired = {name for pair in known.flip_pairs or () for name in pair}
        added = tuple(pair for pair in incoming.flip_pairs if paired.isdisjoint(pair))
        flip_pairs = (known.flip_pairs or ()) + added
    return Skeleton(known.keypoints + new, known.edges + edges, flip_pairs, known.limbs + limbs)
