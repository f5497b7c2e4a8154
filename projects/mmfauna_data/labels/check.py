"""Check labels before anything is trained on them."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from mmfauna_data.errors import UserError
from mmfauna_data.labels.model import Animal, Labels
from mmfauna_data.labels.split import group_duplicates
from mmfauna_data.pictures import Picture
from mmfauna_data.progress import progress

_EXAMPLES = 5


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
    with ThreadPoolExecutor(4) as pool:
        outcomes = progress(pool.map(_fault, labelled.pictures), "Checking", len(labelled.pictures))
        faults = {p: fault for p, fault in zip(labelled.pictures, outcomes, strict=True) if fault}
    usable = labelled.keeping(a for a in labelled.animals if a.picture not in faults)

    never = [
        name
        for index, name in enumerate(labels.skeleton.keypoints)
        if not any(animal.labelled[index] for animal in labels.animals)
    ]
    troubles = {
        "Missing images, left out": [p.name for p in faults if not p.path.exists()],
        "Unusable images, left out": [fault for p, fault in faults.items() if p.path.exists()],
        "Animals with no labelled point, left out": [
            animal.picture.name for animal in labels.animals if not animal.labelled.any()
        ],
        "Points outside the image": [
            f"{labels.skeleton.keypoints[index]} in {animal.picture.name}"
            for animal in usable.animals
            for index in _outside(animal)
        ],
        "Duplicate pictures, kept on one side of a split": [
            f"{group[0].name} = {picture.name}"
            for group in group_duplicates(usable.pictures)
            for picture in group[1:]
        ],
        "Keypoints that are never labelled": never,
    }
    findings = [_finding(title, cases) for title, cases in troubles.items() if cases]
    return Report(labels, usable, (*labels.notes, *findings), _obstacle(labelled, faults))


def _fault(picture: Picture) -> str | None:
    try:
        picture.confirm_size(picture.overview[0])
    except UserError as error:
        return str(error)
    return None


def _outside(animal: Animal) -> list[int]:
    size, _ = animal.picture.overview
    beyond = ((animal.keypoints < -1) | (animal.keypoints > size)).any(axis=1)
    return (beyond & animal.labelled).nonzero()[0].tolist()


def _finding(title: str, cases: Sequence[str]) -> str:
    shown = "; ".join(case.rstrip(".") for case in cases[:_EXAMPLES])
    more = f"; and {len(cases) - _EXAMPLES} more" if len(cases) > _EXAMPLES else ""
    return f"{title} ({len(cases)}): {shown}{more}."


def _obstacle(labelled: Labels, faults: dict[Picture, str]) -> str | None:
    if not labelled.animals:
        return " ".join(["No animal has a labelled keypoint.", *labelled.notes])
    if 2 * len(faults) > len(labelled.pictures):
        picture, fault = next(iter(faults.items()))
        hint = "" if picture.path.exists() else " If they are elsewhere, give --images FOLDER."
        share = f"{len(faults)} of its {len(labelled.pictures)}"
        return f"{share} images are missing or unusable. {fault}{hint}"
    return None
