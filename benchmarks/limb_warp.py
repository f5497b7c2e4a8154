"""Time the thin-plate warp with inpainting beside scikit-image's, on real animals."""

import argparse
import time
from pathlib import Path

import cv2
import numpy as np
from skimage.transform import ThinPlateSplineTransform, warp
from tabulate import tabulate

from inc_animal_pose.transforms.limbs import control_points, swing_limbs
from inc_animal_pose.transforms.spline import INPAINT_RADIUS, Image, Points, source_map, warp_image
from mmfauna_data.labels import Animal, read_labels


def square_crop(animal: Animal, size: int) -> tuple[Image, Points]:
    low, high = animal.box.reshape(2, 2).astype(float)
    scale = size / (1.25 * (high - low).max())
    shift = (size - scale * (low + high)) / 2
    matrix = np.column_stack([scale * np.eye(2), shift])
    crop = cv2.warpAffine(animal.picture.read(), matrix, (size, size))
    return np.asarray(crop, np.uint8), animal.keypoints * scale + shift


def peer_warp(image: Image, source: Points, target: Points) -> tuple[Image, Points]:
    """Return scikit-image's warp, inpainted, and its exact map. The spline is evaluated once."""
    pixels = np.indices(image.shape[:2])[::-1].reshape(2, -1).T
    origins = ThinPlateSplineTransform.from_estimate(target, source)(pixels)
    warped = warp(image, lambda _: origins, order=1, cval=np.nan, preserve_range=True)
    holes = np.isnan(warped[..., 0]).astype(np.uint8)
    filled = np.nan_to_num(warped).astype(np.uint8)
    return np.asarray(cv2.inpaint(filled, holes, INPAINT_RADIUS, cv2.INPAINT_TELEA)), origins


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path)
    parser.add_argument("--animals", type=int, default=20)
    args = parser.parse_args()

    labels = read_labels(args.labels)
    limbs = [[labels.skeleton.keypoints.index(n) for n in limb] for limb in labels.skeleton.limbs]
    animals = [animal for animal in labels.animals if animal.labelled[limbs].all(axis=1).any()]
    rng = np.random.default_rng(0)
    table = []
    for size in (256, 512):
        milliseconds, error = np.zeros(3), 0.0
        for index in rng.choice(len(animals), args.animals, replace=False):
            image, pose = square_crop(animals[index], size)
            known, angles = animals[index].labelled, rng.uniform(-20, 20, len(limbs))
            clock = [time.process_time()]
            _, moved = swing_limbs(image, pose, known, limbs, angles)
            source, target = (control_points(p, known, limbs, (size, size)) for p in (pose, moved))
            clock.append(time.process_time())
            warp_image(image, source, target)
            clock.append(time.process_time())
            _, exact = peer_warp(image, source, target)
            clock.append(time.process_time())
            milliseconds += 1000 * np.diff(clock) / args.animals
            ours = source_map(source, target, size, size).reshape(-1, 2)
            error = max(error, np.linalg.norm(ours - exact, axis=1).max())
        table.append([size, *milliseconds, milliseconds[2] / milliseconds[1], error])
    headers = [
        "px",
        "swing and warp, ms",
        "warp, ms",
        "scikit-image, ms",
        "ratio",
        "worst error, px",
    ]
    print(tabulate(table, headers, floatfmt=".2f"))


if __name__ == "__main__":
    main()
