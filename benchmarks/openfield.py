"""The error of `predict`, with no flag, on bare frames of DeepLabCut's open-field mouse.

    python benchmarks/openfield.py $MMFAUNA_DATA/openfield --work-dir DIR [--seed N]

`learn` gets 90 frames drawn at random, and `predict` the other 26 and the empty arena.
"""

import argparse
import shutil
import time
from pathlib import Path

import numpy as np

from inc_animal_pose.labels import read_labels
from inc_animal_pose.labels.writing import write_labels
from mmfauna import cli
from mmfauna.prediction import predict
from mmfauna_runtime.images import write_image

TRAINING_FRAMES = 90


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path)
    parser.add_argument("--work-dir", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    model, frames, training = (args.work_dir / name for name in ("model", "frames", "train.json"))

    labels = read_labels(args.project, species=["mouse"])
    order = np.random.default_rng(args.seed).permutation(len(labels.animals))
    held_out = {
        a.picture.path.name: a for a in (labels.animals[i] for i in order[TRAINING_FRAMES:])
    }
    write_labels(labels.keeping(labels.animals[i] for i in order[:TRAINING_FRAMES]), training)
    # The mouse is dark and moves, so the brighter frames show the floor everywhere.
    floor = np.percentile([picture.read() for picture in labels.pictures[::4]], 75, axis=0)
    write_image(frames / "empty.png", floor.astype(np.uint8))
    for animal in held_out.values():
        shutil.copy(animal.picture.path, frames)

    if not model.exists():
        start = time.process_time()
        cli.main(["learn", str(training), "--model", str(model), "--seed", str(args.seed)])
        print(f"learn: {time.process_time() - start:.0f} s of CPU")
    start = time.process_time()
    found = {p.picture.path.name: p.animals for p in predict(frames, model)}
    print(f"predict: {time.process_time() - start:.0f} s of CPU")
    errors = np.array(
        [
            np.linalg.norm(pose.keypoints - animal.keypoints, axis=1)
            for name, animal in held_out.items()
            for pose in found[name]
        ]
    )
    print(f"Found in {len(errors)} of {len(held_out)} frames, and {len(found['empty.png'])} empty.")
    print(
        f"Pixels: mean {errors.mean():.2f}, median {np.median(errors):.2f}, most {errors.max():.1f}"
    )
    for name, error in zip(labels.skeleton.keypoints, errors.mean(axis=0), strict=True):
        print(f"  {name}: {error:.2f}")


if __name__ == "__main__":
    main()
