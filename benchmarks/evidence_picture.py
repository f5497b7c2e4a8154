"""Draw docs/images/evidence.png: what two classes of a detector make of one horse.

The silhouette is scikit-image's `horse`, by Andreas Preuss (CC0).
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from skimage import data

from glvm_det.parts.drawing import draw_detections
from glvm_det.parts.storage import load_detector
from mmfauna_data.images import write_image


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("detector", type=Path, help="a detector that knows horse and cow")
    parser.add_argument("out", type=Path)
    args = parser.parse_args()
    shape = ImageOps.expand(Image.fromarray(data.horse()).convert("L"), (90, 70), "white")
    smooth = shape.resize((2 * shape.width, 2 * shape.height), Image.Resampling.LANCZOS)
    image = np.array(ImageOps.colorize(smooth, "#4a3426", "#f4f1e8"))
    found = load_detector(args.detector).detect(image, threshold=0)
    best = [next(one for one in found if one.name == name) for name in ("horse", "cow")]
    write_image(args.out, np.hstack([draw_detections(image, [one]) for one in best]))


if __name__ == "__main__":
    main()
