"""Match one skeleton's keypoints to another's, by name."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmfauna_data.errors import UserError
from mmfauna_data.labels.formats.parsing import located, read_yaml
from mmfauna_data.labels.known import animal_pose_terms
from mmfauna_data.labels.names import spelling
from mmfauna_data.labels.skeleton import Skeleton

#: What a mapping may say for a keypoint that is to be left out.
_IGNORE = (None, "", "null", "~")


@dataclass(frozen=True)
class KeypointMatch:
    """How an incoming skeleton fits a known one.

    Attributes:
        pairs: (incoming name, known name) of each keypoint that both have.
        new: Incoming keypoints that extend the known skeleton.
        missing: Known keypoints that the incoming skeleton lacks.
        ignored: Incoming keypoints that the mapping leaves out.
        merged: The known skeleton, followed by the new keypoints.
    """

    pairs: tuple[tuple[str, str], ...]
    new: tuple[str, ...]
    missing: tuple[str, ...]
    ignored: tuple[str, ...]
    merged: Skeleton

    @property
    def renames(self) -> dict[str, str]:
        """Each incoming keypoint that is kept, and its name in `merged`."""
        return dict(self.pairs) | {name: name for name in self.new}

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
        if self.merged.flip_pairs is None:
            lines.append("  The flip pairs are not known, so images are not flipped.")
        return "\n".join(lines)


def match_keypoints(
    known: Skeleton, incoming: Skeleton, mapping: Path | Mapping[str, str | None] | None = None
) -> KeypointMatch:
    """Match by `mapping`, then by the anatomy of two known skeletons, then by name.

    Args:
        known: The skeleton whose order and spelling are kept.
        incoming: The skeleton of the new labels.
        mapping: Incoming name to known name, or a YAML or JSON file of that. None leaves a
            keypoint out.
    """
    if isinstance(mapping, Path):
        content = read_yaml(mapping)
        with located(mapping):
            targets = _validated(content, known, incoming)
    else:
        targets = _validated(mapping or {}, known, incoming)

    ours, theirs = animal_pose_terms(incoming.keypoints), animal_pose_terms(known.keypoints)
    stages: list[tuple[Callable[[str], Hashable], Callable[[str], Hashable]]] = []
    if ours and theirs:
        stages.append((lambda name: spelling(ours[name]), lambda name: spelling(theirs[name])))
    for our_key, their_key in (*stages, (str, str), (spelling, spelling)):
        taken = set(targets.values())
        free = _unambiguous([name for name in known.keypoints if name not in taken], their_key)
        open_names = _unambiguous([n for n in incoming.keypoints if n not in targets], our_key)
        targets |= {name: free[key] for key, name in open_names.items() if key in free}

    pairs = tuple((name, target) for name in incoming.keypoints if (target := targets.get(name)))
    new = tuple(name for name in incoming.keypoints if name not in targets)
    if clashes := [name for name in new if name in known.keypoints]:
        raise UserError(
            f"The model's {clashes[0]!r} is matched to another keypoint, so the labels' own "
            f"{clashes[0]!r} needs a line in the keypoint mapping too (null leaves it out)."
        )
    return KeypointMatch(
        pairs=pairs,
        new=new,
        missing=tuple(name for name in known.keypoints if name not in targets.values()),
        ignored=tuple(name for name, target in targets.items() if target is None),
        merged=_merge(known, incoming, dict(pairs), new),
    )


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


def _unambiguous(names: list[str], key: Callable[[str], Hashable]) -> dict[Hashable, str]:
    counts = Counter(map(key, names))
    return {key(name): name for name in names if counts[key(name)] == 1}


def _merge(
    known: Skeleton, incoming: Skeleton, pairs: dict[str, str], new: tuple[str, ...]
) -> Skeleton:
    renames = pairs | {name: name for name in new}

    def extended(old: tuple[Any, ...], added: tuple[Any, ...]) -> tuple[Any, ...]:
        """Add the relations that involve a new keypoint; the others are settled already."""
        return old + tuple(
            tuple(renames[name] for name in group)
            for group in added
            if set(group) <= renames.keys() and set(group) & set(new)
        )

    flips = known.flip_pairs
    if new and flips is not None:
        # A new keypoint's mirror image must be known, and must be new as well.
        settled = incoming.flip_pairs is not None and all(
            (left in new) == (right in new) for left, right in incoming.flip_pairs
        )
        flips = extended(flips, incoming.flip_pairs or ()) if settled else None
    return Skeleton(
        known.keypoints + new,
        extended(known.edges, incoming.edges),
        flips,
        extended(known.limbs, incoming.limbs),
    )
