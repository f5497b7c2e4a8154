"""Finders that need no detector."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import partial
from weakref import WeakKeyDictionary

from mmfauna.results import Found
from mmfauna_data.frames import Frame
from mmfauna_data.labels import Labels

#: Gives the animals of each frame, best first.
Finder = Callable[[Sequence[Frame]], list[list[Found]]]


def labelled(labels: Labels) -> Finder:
    """The boxes of a label file, numbered in its order."""
    boxes = defaultdict(list)
    for number, animal in enumerate(labels.animals):
        boxes[animal.picture].append(Found(species=animal.species, box=animal.box, number=number))
    return lambda frames: [boxes[frame.picture] for frame in frames]


def whole_frame(species: str) -> Finder:
    """One animal that fills each frame."""
    return lambda frames: [[Found(species=species, box=frame.box)] for frame in frames]


def both(first: Finder, second: Finder) -> Finder:
    """All that either finds."""
    return lambda frames: [a + b for a, b in zip(first(frames), second(frames), strict=True)]


def split_by_species(finder: Finder) -> Callable[[Collection[str]], Finder]:
    """Gives finders of only some species, which between them run `finder` once on each frame."""
    found: WeakKeyDictionary[Frame, list[Found]] = WeakKeyDictionary()

    def find(species: Collection[str], frames: Sequence[Frame]) -> list[list[Found]]:
        new = [frame for frame in frames if frame not in found]
        found.update(zip(new, finder(new), strict=True))
        return [[each for each in found[frame] if each.species in species] for frame in frames]

    return lambda species: partial(find, species)
