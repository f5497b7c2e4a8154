"""Oxford-IIIT Pet head boxes, with the breed as the class."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from glvm_det.datasets.labelled import LabelledImage
from glvm_det.datasets.voc import read_voc_xml
from mmfauna_data.errors import UserError


def read_pet_heads(root: str | Path, split: str, seed: int = 0) -> list[LabelledImage]:
    """Read the `train` or `test` share of the images that have a head box.

    Only the data set's trainval half has head boxes, so each breed's images are split by `seed`:
    two thirds to train and one third to test. A breed's split does not depend on the other breeds.
    """
    if split not in ("train", "test"):
        raise UserError(f"The Oxford-IIIT Pet split is {split!r}. Use 'train' or 'test'.")
    root = Path(root)
    breeds = defaultdict(list)
    for path in sorted((root / "annotations" / "xmls").glob("[!.]*.xml")):
        breeds[path.stem.rpartition("_")[0]].append(path)
    if not breeds:
        raise UserError(f"{root}: no annotations/xmls/*.xml here. Unpack Oxford-IIIT Pet into it.")

    images = []
    for breed, paths in breeds.items():
        order = np.random.default_rng(seed).permutation(len(paths))
        train, test = np.split(order, [round(2 * len(paths) / 3)])
        for index in sorted(train if split == "train" else test):
            heads = [head._replace(name=breed) for head in read_voc_xml(paths[index])]
            images.append(LabelledImage.of(root / "images" / f"{paths[index].stem}.jpg", heads))
    return images
