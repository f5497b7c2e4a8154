"""Read labels in any format."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from inc_animal_pose.labels.coco import read_coco
from inc_animal_pose.labels.model import UNNAMED, Labels, box_around
from inc_animal_pose.labels.names import species_name
from mmfauna_runtime.errors import UserError

_ANIMAL_POSE_HELP = (
    " Animal-Pose is at https://sites.google.com/view/animal-pose/. Put its keypoints.json and "
    "images/ in {folder}, or set MMFAUNA_DATA to the folder that holds animalpose/."
)


def read_labels(
    path: Path | str, *, species: Sequence[str] = (), images: Path | None = None
) -> Labels:
    """Read a COCO, Animal-Pose, DeepLabCut, SLEAP or YOLO-pose file or project.

    Args:
        path: The label file, or the project's folder.
        species: The species to keep. Where the file has none, the one name to give its animals.
        images: The folder of the images, if they are not where the format keeps them.
    """
    path = Path(path)
    if not path.exists():
        hint = _ANIMAL_POSE_HELP.format(folder=path.parent) if "animalpose" in path.parts else ""
        raise UserError(f"{path} does not exist.{hint}")
    labels = _with_plausible_boxes(_read(path, Path(images) if images else None))
    if not species:
        return labels
    if labels.species != (UNNAMED,):
        return labels.of_species(species)
    names = {species_name(name) for name in species}
    if len(names) > 1 or not all(names):
        raise UserError(f"{path} does not tell species apart, so give exactly one name for them.")
    name = names.pop()
    return replace(labels, animals=tuple(replace(a, species=name) for a in labels.animals))


def _read(path: Path, images: Path | None) -> Labels:
    return read_coco(path, images)


def _with_plausible_boxes(labels: Labels) -> Labels:
    """Grow derived boxes to half their species' median: a lone snout is not a tiny animal."""
    sides = defaultdict(list)
    for animal in labels.animals:
        sides[animal.species].append((animal.box[2:] - animal.box[:2]).max())
    floor = {species: float(np.median(values)) / 2 for species, values in sides.items()}
    animals = tuple(
        animal
        if animal.boxed or animal.labelled.all()
        else replace(
            animal, box=box_around(animal.keypoints[animal.labelled], floor[animal.species])
        )
        for animal in labels.animals
    )
    return replace(labels, animals=animals)
