"""What a keypoint's name says, whatever its spelling.

Only spelling is understood here: ``L_F_Paw``, ``leftFrontPaw`` and ``paw front left`` are one
name. Whether one lab's knee is another's elbow is anatomy, and is never guessed.
"""

import re
import unicodedata
from collections.abc import Sequence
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


def mirrored_names(names: Sequence[str]) -> tuple[tuple[str, str], ...] | None:
    """Pair each left keypoint with its right one, or return None if the names don't settle it.

    They don't when no name has a side (``ear1`` may mirror ``ear2``), when a side has no
    partner, or when two other names differ only by an L and an R.
    """
    spelled = {spelling(name): name for name in names}
    left = [key for key in spelled if key.side == "left"]
    right = {key for key in spelled if key.side == "right"}
    if not left or len(spelled) < len(names):
        return None
    if {key._replace(side="right") for key in left} != right:
        return None
    unsided = [key.part for key in spelled if not key.side]
    if any(_differ_by_side_letter(*two) for two in combinations(unsided, 2)):
        return None
    return tuple((spelled[key], spelled[key._replace(side="right")]) for key in left)


def _differ_by_side_letter(first: str, second: str) -> bool:
    if len(first) != len(second):
        return False
    return [{a, b} for a, b in zip(first, second, strict=True) if a != b] == [{"l", "r"}]


def species_name(text: str) -> str:
    """Normalise a species, so that ``Cat`` and ``cat`` are one."""
    return unicodedata.normalize("NFKC", " ".join(text.split()).casefold())
