"""What a keypoint's name says, whatever its spelling.

Only spelling is understood here: ``L_F_Paw``, ``leftFrontPaw`` and ``paw front left`` are one
name. Whether one lab's knee is another's elbow is anatomy, and is never guessed.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from itertools import combinations
from typing import NamedTuple

_WORD_BREAK = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|(?<=\D)(?=\d)")
_SIDES = {"l": "left", "left": "left", "r": "right", "right": "right"}
_FRONT = dict.fromkeys(("f", "front", "fore"), "front")
_ENDS = _FRONT | dict.fromkeys(("b", "h", "back", "hind", "rear"), "back")
# Words that are often written without a separator: "leftear", "hindpaw", "LF".
_RUN_TOGETHER = re.compile(
    r"([lr])([fbh])|([fbh])([lr])|(left|right|front|fore|back|hind)(.+)|(.+)(left|right)"
)
#: What labelling tools call a keypoint that nobody has named: "3", "kp_3", "bodypart3".
_NUMBERED = re.compile(
    r"(new)?(keypoint|kpt?|k|point|pt|p|joint|j|node|landmark|lm|marker|bodypart|bp|part)?\d+"
    r"|new(part|node|point)"
)
#: Class names that converters write when they don't know the species.
_PLACEHOLDER = re.compile(r"animals?|objects?|default|skeleton[-_ ]?\d*|")
#: The species of animals whose file gives none.
UNNAMED = "animal"


class Spelling(NamedTuple):
    """A name with its spelling removed. Equal values name the same keypoint."""

    side: str
    end: str
    part: str


def spelling(name: str) -> Spelling:
    """Split a name into its side (left, right), its end (front, back) and the rest."""
    pieces = _WORD_BREAK.split(unicodedata.normalize("NFC", name))
    words = [word for piece in pieces if piece for word in _separate(piece.casefold())]
    sides = [word for word in words if word in _SIDES]
    if len(sides) != 1:
        return Spelling("", "", "".join(words) or name)
    words.remove(sides[0])
    end = next((word for word in words if word in _ENDS), "")
    if end:
        words.remove(end)
    return Spelling(_SIDES[sides[0]], _ENDS.get(end, ""), "".join(words))


def _separate(word: str) -> list[str]:
    words, pending = [], [word]
    while pending:
        word = pending.pop()
        if joined := _RUN_TOGETHER.fullmatch(word):
            pending += [group for group in reversed(joined.groups()) if group]
        else:
            words.append(word)
    return words


def numbered_names(count: int) -> list[str]:
    """Names for the keypoints of a file that gives none."""
    return [f"keypoint_{index}" for index in range(count)]


def is_numbered(name: str) -> bool:
    """Whether a keypoint's name is only a number, and so says nothing about anatomy."""
    key = spelling(name)
    return not key.side and _NUMBERED.fullmatch(key.part) is not None


def mirrored_names(names: Sequence[str]) -> tuple[tuple[str, str], ...] | None:
    """Pair each left keypoint with its right one, or return None if the names don't settle it."""
    return None if why_unpaired(names) else sided_pairs(names)


def sided_pairs(names: Sequence[str]) -> tuple[tuple[str, str], ...]:
    """Each left keypoint that has a right one, with that one."""
    spelled = {spelling(name): name for name in names}
    lefts = [key for key in spelled if key.side == "left" and _opposite(key) in spelled]
    return tuple((spelled[key], spelled[_opposite(key)]) for key in lefts)


def why_unpaired(names: Sequence[str]) -> str | None:
    """Why `names` don't say which keypoints trade places in a mirror. None if they do."""
    if twins := same_spellings(names):
        return f"{twins[0][0]!r} and {twins[0][1]!r} are one name spelled two ways"
    spelled = {spelling(name): name for name in names}
    sided = [key for key in spelled if key.side]
    if not sided:  # ear1 may well mirror ear2.
        return "no keypoint has left or right in its name"
    if alone := [repr(spelled[key]) for key in sided if _opposite(key) not in spelled]:
        return f"the other side has no partner for {', '.join(alone)}"
    for first, second in combinations([key for key in spelled if not key.side], 2):
        if _differ_by_side_letter(first.part, second.part):
            return f"{spelled[first]!r} and {spelled[second]!r} may be a left and a right"
    return None


def same_spellings(names: Sequence[str]) -> list[list[str]]:
    """The groups of names that differ only in spelling, such as ``Nose`` and ``nose``."""
    groups = defaultdict(list)
    for name in names:
        groups[spelling(name)].append(name)
    return [group for group in groups.values() if len(group) > 1]


def _opposite(key: Spelling) -> Spelling:
    return key._replace(side="left" if key.side == "right" else "right")


def _differ_by_side_letter(first: str, second: str) -> bool:
    if len(first) != len(second):
        return False
    return [{a, b} for a, b in zip(first, second, strict=True) if a != b] == [{"l", "r"}]


def species_name(text: str) -> str:
    """Normalise a species, so that ``Cat`` and ``cat`` are one."""
    return unicodedata.normalize("NFKC", " ".join(text.split()).casefold())


def category_species(category: str) -> str:
    """The species that a file's class name stands for."""
    species = species_name(category)
    return UNNAMED if _PLACEHOLDER.fullmatch(species) else species


def did_you_mean(typed: str, known: Iterable[str]) -> str:
    """A sentence, with a space before it, that offers the nearest known name. Empty if none is."""
    near = get_close_matches(typed, list(known), n=1)
    return f" Did you mean {near[0]!r}?" if near else ""
