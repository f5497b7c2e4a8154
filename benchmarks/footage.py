"""The footage recipe's error, scores and speed on lab data, with no flag but the species.

    python benchmarks/footage.py $MMFAUNA_DATA flies bees --work-dir DIR [--seed N] [--tuning]

Both commands run on one thread, in processes of their own. A model that is already in the work
folder is kept. The animals are found in whole frames, and matched to the labels afterwards.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from footage_sets import NAMES, FootageSet, footage_set
from inc_animal_pose.evaluation.comparison import match_poses
from mmfauna.inference.networks import open_estimator
from mmfauna.results import Pose
from mmfauna_data.drawing import MIN_SCORE
from mmfauna_data.frames import Frame, FrameSource
from mmfauna_data.labels import Animal, Labels, Picture
from mmfauna_data.labels.formats.coco_writer import write_labels
from mmfauna_data.pictures import read_pictures
from timing import command


def matches(
    model: Path, labels: Labels, turned: bool = False
) -> Iterator[tuple[Animal | None, Pose | None]]:
    """Each labelled animal with its pose, if it was found, and each pose that is of none."""
    estimator, by_picture = open_estimator(model), labels.by_picture()
    for picture, pixels in read_pictures(by_picture):
        shown = np.ascontiguousarray(np.rot90(pixels)) if turned else pixels
        (poses,) = estimator.estimate([Frame.of(Picture(picture.path, picture.name), shown)])
        if turned:
            right = pixels.shape[1] - 1
            poses = [
                replace(p, keypoints=p.keypoints[:, ::-1] * [-1, 1] + [right, 0]) for p in poses
            ]
        points = np.reshape([pose.keypoints for pose in poses], (-1, len(labels.skeleton), 2))
        pairs = match_poses(by_picture[picture], points)
        for index, animal in enumerate(by_picture[picture]):
            yield animal, poses[pairs[index]] if index in pairs else None
        yield from ((None, pose) for i, pose in enumerate(poses) if i not in pairs.values())


def accuracy(model: Path, labels: Labels, turned: bool = False) -> str:
    """A point is good within 5% of its animal's box, and wrong beyond 10%."""
    every = list(matches(model, labels, turned))
    pairs = [(animal, pose) for animal, pose in every if animal and pose]
    labelled = np.array([animal.labelled for animal, _ in pairs])
    errors = np.array([np.linalg.norm(a.keypoints - p.keypoints, axis=1) for a, p in pairs])
    shares = errors / np.array([[(a.box[2:] - a.box[:2]).max()] for a, _ in pairs])
    sure = np.array([pose.scores >= MIN_SCORE for _, pose in pairs])
    kinds = {"good": labelled & (shares < 0.05), "wrong": labelled & (shares > 0.1)}
    counts = (
        f"{sure[k].sum()} of {k.sum()} {n}" for n, k in (kinds | {"hidden": ~labelled}).items()
    )
    return (
        f"mean {errors[labelled].mean():.2f} px, median {np.median(errors[labelled]):.2f}; "
        f"found {len(pairs)} of {len(labels.animals)}, {sum(not a for a, _ in every)} extra; "
        f"sure: {', '.join(counts)}"
    )


def learn(labels: Labels, model: Path, *options: object) -> str:
    write_labels(labels, file := model.with_suffix(".json"))
    return str(command("learn", file, "--model", model, *options, OMP_NUM_THREADS=1))


def speed(model: Path, data: FootageSet) -> str:
    out = model.with_suffix(".slp")
    cost = command("predict", data.video, "--model", model, "--out", out, OMP_NUM_THREADS=1)
    frames = FrameSource.find(data.video).estimated_length() or 0
    return f"{frames / cost.cpu_seconds:.0f} frames a CPU second, {cost.mebibytes:.0f} MiB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="+", choices=NAMES)
    parser.add_argument("--work-dir", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--tuning", action="store_true", help="score on no test frame")
    parser.add_argument("--untimed", action="store_true", help="predict no video")
    args, passed_on = parser.parse_known_args()
    for name in args.names:
        data = footage_set(name, args.data, args.tuning)
        model = args.work_dir / f"{name}-{args.seed}{'-tuning' * args.tuning}"
        if not (model / "model.json").exists():
            print(
                f"{model.name} learn: {learn(data.train, model, '--seed', args.seed, *passed_on)}"
            )
        print(f"{model.name}: {accuracy(model, data.test)}")
        if name == "flies":
            print(f"{model.name}, turned: {accuracy(model, data.test, turned=True)}")
        if not args.untimed:
            print(f"{model.name} predict: {speed(model, data)}", flush=True)


if __name__ == "__main__":
    main()
