"""Finders that need no detector."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence

from mmfauna.results import Found
from mmfauna_data.frames import Frame
from mmfauna_data.labels import Labels

#: Gives the animals of each frame, best first.
Finder = Callable[[Sequence[Frame]], list[list[Found]]]


def labelled(labels: Labels, species: Collection[str]) -> Finder:
    """A label file's boxes of `species`, numbered in the order of all of its boxes."""
    boxes = defaultdict(list)
    for number, animal in enumerate(labels.animals):
        if animal.species in species:
            found = Found(species=animal.species, box=animal.box, number=number)
            boxes[animal.picture].append(found)
    return lambda frames: [boxes[frame.picture] for frame in frames]


def whole_frame(species: str) -> Finder:
    """One animal that fills each frame."""
    return lambda frames: [[Found(species=species, box=frame.box)] for frame in frames]


def both(first: Finder, second: Finder) -> Finder:
    """All that either finds."""
    return lambda frames: [a + b for a, b in zip(first(frames), second(frames), strict=True)]
