"""Whether the negative parts of negative_parts.py fire more on look-alikes than on their own class.

Each labelled cow, horse and sheep is given its best detection. Its counter-evidence is all that
the negative parts and components took from that detection's margin. The models are also drawn.
"""

import argparse
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score
from tabulate import tabulate

from glvm_det.datasets.labelled import LabelledImage
from glvm_det.features.hog import HogFeatures
from glvm_det.parts.detector import Detection, Detector
from glvm_det.parts.drawing import draw_model
from glvm_det.parts.storage import load_detector
from mmfauna_data.boxes import box_iou
from mmfauna_data.images import read_image, write_image
from negative_parts import open_study

_LOWEST_MARGIN = -1.5
#: A class and a model, such as ("cow", "6+2").
Pair = tuple[str, str]


class Seen(NamedTuple):
    """The best detection on one labelled animal."""

    is_own: bool
    component: int
    margin: float
    counter_evidence: float

    @classmethod
    def of(cls, found: Detection, is_own: bool) -> "Seen":
        against = -sum(part.contribution for part in found.evidence.parts if part.negative)
        against += found.rival.score if found.rival else 0
        return cls(is_own, found.evidence.view // 2, found.margin, against)


def look(
    detectors: Mapping[Pair, Detector], images: Sequence[LabelledImage], classes: Sequence[str]
) -> dict[Pair, list[Seen]]:
    seen = defaultdict(list)
    for image in images:
        (animals,) = np.nonzero(image.is_of(*classes) & ~image.difficult)
        if not len(animals):
            continue
        pyramid = HogFeatures(interval=5).pyramid(read_image(image.path))
        for pair, detector in detectors.items():
            found = detector.detect_in(pyramid, _LOWEST_MARGIN, box_regression=False, limit=20)
            overlaps = box_iou(image.boxes[animals], [one.box for one in found])
            for animal, on_it in zip(animals, overlaps >= 0.5, strict=True):
                if on_it.any():
                    is_own = image.names[animal] == pair[0]
                    seen[pair].append(Seen.of(found[on_it.argmax()], is_own))
    return seen


def separation(seen: Sequence[Seen]) -> list[float]:
    """How often, in percent, an own animal beats a look-alike: by margin, and by counter-evidence.

    Last comes the spread of the counter-evidence, as a share of the margins'.
    """
    is_own, components, margins, against = map(np.array, zip(*seen, strict=True))
    for component in set(components):  # A component's bias makes up for its mean.
        against[components == component] -= against[components == component].mean()
    chances = [roc_auc_score(is_own, values) for values in (margins, -against)]
    return [100 * value for value in (*chances, against.std() / margins.std())]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", help="as for negative_parts.py voc --paper")
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs/negative_parts"))
    args = parser.parse_args()
    study = open_study("voc", args.work_dir / "voc-paper-0", 0, paper=True)
    pairs = product(study.classes, args.models)
    detectors = {pair: load_detector(study.file(*pair)) for pair in pairs}
    rows = []
    for split, images in {"train": study.train, "val": study.test}.items():
        seen = look(detectors, images, study.classes)
        for model in args.models:
            figures = np.mean([separation(seen[name, model]) for name in study.classes], axis=0)
            rows.append([model, split, *figures])
    headers = ["model", "images", "by margin", "by counter-evidence", "its spread"]
    print(tabulate(sorted(rows), headers, "github", ".0f"))
    for (name, model), detector in detectors.items():
        named = replace(detector.models[0], name=f"{name} {model}")
        write_image(study.file(name, model, "png"), draw_model(replace(detector, models=(named,))))


if __name__ == "__main__":
    main()
