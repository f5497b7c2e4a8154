"""How a species' labels frame its animals, which decides how they are found later."""

from dataclasses import replace
from typing import Literal

from mmfauna_data.labels import Labels

#: "box": labelled boxes. "keypoints": boxes drawn around the keypoints. "frame": those, and whole
#: frames with one animal each, so that the photo network can find the animal by itself.
Framing = Literal["box", "keypoints", "frame"]


def framing_of(labels: Labels) -> Framing:
    """How labels that are all of one species are cropped."""
    animals = labels.animals
    if 2 * sum(animal.boxed for animal in animals) > len(animals):
        return "box"
    alone = len(labels.pictures) == len(animals) and not labels.shared & {*labels.pictures}
    return "frame" if alone else "keypoints"


def as_scored(labels: Labels, in_boxes: bool) -> Labels:
    """The animals that can be scored, with `boxed` set where that is to be in their own boxes.

    If `in_boxes`, a species whose labels have boxes is scored in them, without the few animals
    that have none. Any other is searched for in whole pictures.
    """
    names = labels.species if in_boxes else ()
    boxed = {name for name in names if framing_of(labels.of_species([name])) == "box"}
    return labels.keeping(
        replace(animal, boxed=animal.species in boxed)
        for animal in labels.animals
        if animal.boxed or animal.species not in boxed
    )
