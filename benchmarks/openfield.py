"""The error of `predict`, with no flag, on bare frames of DeepLabCut's open-field mouse.

    python benchmarks/openfield.py $MMFAUNA_DATA/openfield --work-dir DIR [--seed N]

`learn` gets 90 frames drawn at random, and `predict` the other 26, the empty arena, and a video
in which six of the 26 slide by 4 pixels and turn by 2 degrees a frame.
"""

import argparse
import time
from pathlib import Path

import cv2
import numpy as np

from mmfauna import learn, predict
from mmfauna_data.images import write_image
from mmfauna_data.labels import Animal, read_labels
from mmfauna_data.labels.formats.coco_writer import write_labels
from mmfauna_data.video import writing_video

TRAINING_FRAMES = 90
CLIPS, CLIP_FRAMES = 6, 16


def write_clips(animals: list[Animal], path: Path) -> list[np.ndarray]:
    """Slide and turn each frame into a short clip. Return the keypoints of every frame."""
    keypoints = []
    with writing_video(path) as add:
        for animal in animals:
            pixels, centre = animal.picture.read(), animal.keypoints.mean(axis=0)
            size = pixels.shape[1::-1]
            inwards = np.divide(size, 2) - centre
            for step in range(CLIP_FRAMES):
                warp = cv2.getRotationMatrix2D(centre.tolist(), 2 * step, 1)
                warp[:, 2] += 4 * step * inwards / np.linalg.norm(inwards)
                add(np.asarray(cv2.warpAffine(pixels, warp, size, borderMode=cv2.BORDER_REPLICATE)))
                keypoints.append(animal.keypoints @ warp[:, :2].T + warp[:, 2])
    return keypoints


def report(title: str, inputs: list[Path], model: Path, labels: list[np.ndarray]) -> None:
    start = time.process_time()
    found = [prediction.animals for prediction in predict(inputs, model)]
    each = (time.process_time() - start) / len(found)
    gaps = [a.keypoints - truth for own, truth in zip(found, labels, strict=True) for a in own]
    errors = np.linalg.norm(gaps, axis=-1)
    print(
        f"{title}: found in {len(gaps)} of {len(found)}; pixels off: mean {errors.mean():.2f}, "
        f"median {np.median(errors):.2f}, most {errors.max():.1f}; {each:.2f} s of CPU a frame"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path)
    parser.add_argument("--work-dir", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    names = ("model", "train.json", "empty.png", "clips.mp4")
    model, training, empty, clips = (args.work_dir / name for name in names)

    labels = read_labels(args.project, species=["mouse"])
    order = np.random.default_rng(args.seed).permutation(len(labels.animals))
    animals = [labels.animals[index] for index in order]
    if not model.exists():
        write_labels(labels.keeping(animals[:TRAINING_FRAMES]), training)
        start = time.process_time()
        learn(training, model, seed=args.seed)
        print(f"learn: {time.process_time() - start:.0f} s of CPU")

    # The mouse is dark and moves, so the brighter frames show the floor everywhere.
    floor = np.percentile([picture.read() for picture in labels.pictures[::4]], 75, axis=0)
    write_image(empty, floor.astype(np.uint8))
    print(f"Animals in the empty arena: {predict(empty, model).animals}")
    held_out = animals[TRAINING_FRAMES:]
    report("Images", [a.picture.path for a in held_out], model, [a.keypoints for a in held_out])
    report("Clips", [clips], model, write_clips(held_out[:CLIPS], clips))


if __name__ == "__main__":
    main()
