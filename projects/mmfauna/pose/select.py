"""Picking diverse labelled animals."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from inc_animal_pose.selection import imputed_poses, pose_features, rbf_kdpp
from mmfauna_data.drawing import contact_sheet
from mmfauna_data.errors import UserError
from mmfauna_data.files import write_json
from mmfauna_data.images import write_image
from mmfauna_data.labels import Labels, read_labels
from mmfauna_data.labels.formats.coco_writer import coco_content
from mmfauna_data.outputs import check_outputs, writing_output


def select(
    labels: str | Path | Labels,
    k: int,
    *,
    species: Sequence[str] = (),
    images: str | Path | None = None,
    out: str | Path | None = None,
    sheet: str | Path | None = None,
) -> Labels:
    """Keep exactly `k` animals, in the order that the RBF k-DPP picks their poses.

    Args:
        labels: A label file or project of any format, or labels that are already read.
        species: The species to pick from, or the name of the animals where the file has none.
        images: The images' folder, if they are not where the format keeps them.
        out: A COCO .json file to save the picks in.
        sheet: An image to draw them on.
    """
    if not isinstance(labels, Labels):
        labels = read_labels(labels, species=species, images=Path(images) if images else None)
    elif species:
        labels = labels.of_species(species)
    out, sheet = Path(out) if out else None, Path(sheet) if sheet else None
    check_outputs([out, sheet], labels.files)
    picked = _diverse(labels, k)
    if out:
        content = coco_content(picked, out)
        with writing_output(out) as partial:
            write_json(partial, content, indent=None)
    if sheet:
        with writing_output(sheet) as partial:
            write_image(partial, contact_sheet(picked.animals, picked.skeleton))
    return picked


def _diverse(labels: Labels, k: int) -> Labels:
    """A pose is less certain where points are imputed, so its weight is the share labelled."""
    animals = [animal for animal in labels.animals if animal.labelled.any()]
    if not 1 <= k <= len(animals):
        raise UserError(
            f"{labels.source} has {len(animals)} labelled animals, so {k} can't be picked. "
            "Give -k from 1 to that number."
        )
    labelled = np.array([animal.labelled for animal in animals])
    poses = pose_features([a.keypoints for a in animals], labelled, [a.box for a in animals])
    picks = rbf_kdpp(imputed_poses(poses), k, quality=labelled.mean(axis=1))
    return labels.keeping(animals[index] for index in picks)
