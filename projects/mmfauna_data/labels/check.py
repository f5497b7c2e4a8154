"""Check labels before anything is trained on them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mmfauna_data.errors import UserError
from mmfauna_data.labels.model import Animal, Labels
from mmfauna_data.labels.notes import Notes
from mmfauna_data.labels.plausibility import note_implausible
from mmfauna_data.labels.split import group_duplicates
from mmfauna_data.pictures import Picture, VideoFrame, scan_pictures

#: How far a corner reaches, as a share of the image's sides: for a whole file, and for one animal.
_FILE_CORNER, _ANIMAL_CORNER = 0.2, 0.03


@dataclass(frozen=True)
class Report:
    """What the checks found.

    Attributes:
        labels: The labels that were checked.
        usable: Those that can be trained on: with a labelled point and a sound picture.
        findings: One sentence or two for each kind of trouble.
        obstacle: Why nothing can be trained, if that is so.
    """

    labels: Labels
    usable: Labels
    findings: tuple[str, ...]
    obstacle: str | None

    def raise_if_untrainable(self) -> None:
        if self.obstacle:
            raise UserError(f"{self.labels.source} can't be trained on. {self.obstacle}")


def check_labels(labels: Labels) -> Report:
    """Decode every labelled picture once, and look for what would spoil training."""
    labelled = labels.keeping(animal for animal in labels.animals if animal.labelled.any())
    faults = scan_pictures(labelled.pictures)
    usable = labelled.keeping(a for a in labelled.animals if a.picture not in faults)
    names, notes = labels.skeleton.keypoints, Notes()

    for picture, fault in faults.items():
        if picture.path.exists():
            notes.add("Unusable images, left out", fault)
        else:
            notes.add("Missing images, left out", picture.name)
    ever_labelled = np.zeros(len(names), bool)
    for animal in labels.animals:
        ever_labelled |= animal.labelled
        if not animal.labelled.any():
            notes.add("Animals with no labelled point, left out", animal.picture.name)
    never = [names[index] for index in np.flatnonzero(~ever_labelled)]
    notes.add("Keypoints that are never labelled", *never)
    _note_positions(usable, notes)
    note_implausible(labelled, notes)
    for first, *copies in group_duplicates(usable.pictures):
        # Frames of one video in which nothing has moved are no mistake.
        if isinstance(first, VideoFrame):
            copies = [copy for copy in copies if copy.path != first.path]
        cases = (f"{first.name} = {copy.name}" for copy in copies)
        notes.add("Duplicate pictures, kept on one side of a split", *cases)
    return Report(labels, usable, labels.notes + notes.sentences(), _obstacle(labelled, faults))


def _note_positions(labels: Labels, notes: Notes) -> None:
    """Note points outside their image, and points that crowd into one of its corners."""
    shares = [_shares(animal) for animal in labels.animals]
    for animal in labels.animals:
        beyond = (animal.points < -1) | (animal.points > animal.picture.fingerprint.size)
        for index in np.flatnonzero(beyond.any(axis=1)):
            case = f"{labels.skeleton.keypoints[index]} in {animal.picture.name}"
            notes.add("Points outside the image", case)
    if len(labels.pictures) > 2 and _in_one_corner(np.concatenate(shares), _FILE_CORNER):
        title = "Files with every point in one corner, as if the coordinates had another scale"
        notes.add(title, labels.source.name)
        return
    for animal, own in zip(labels.animals, shares, strict=True):
        if len(own) > 1 and _in_one_corner(own, _ANIMAL_CORNER):
            notes.add("Animals with every point in one corner of the image", animal.picture.name)


def _shares(animal: Animal) -> NDArray[np.float64]:
    """(N, 2) the labelled points, as shares of the image's width and height."""
    return np.divide(animal.keypoints[animal.labelled], animal.picture.fingerprint.size)


def _in_one_corner(shares: NDArray[np.float64], reach: float) -> bool:
    near_an_edge = (shares.max(axis=0) < reach) | (shares.min(axis=0) > 1 - reach)
    return bool(near_an_edge.all())


def _obstacle(labelled: Labels, faults: dict[Picture, str]) -> str | None:
    if not labelled.animals:
        return " ".join(["No animal has a labelled keypoint.", *labelled.notes])
    if max(np.abs(animal.keypoints).max() for animal in labelled.animals) <= 1.01:
        return (
            "Every point is within a pixel of the top left corner, so the coordinates seem to be "
            "shares of the image's size. Multiply them by its width and height."
        )
    if 2 * len(faults) > len(labelled.pictures):
        picture, fault = next(iter(faults.items()))
        hint = "" if picture.path.exists() else " If they are elsewhere, give --images FOLDER."
        share = f"{len(faults)} of its {len(labelled.pictures)}"
        return f"{share} images are missing or unusable. {fault}{hint}"
    return None
