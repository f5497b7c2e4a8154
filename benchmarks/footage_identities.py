"""Whether `predict` gives each animal its own name, at every labelled frame of a video.

    python benchmarks/footage_identities.py $MMFAUNA_DATA flies --work-dir DIR
    python benchmarks/footage_identities.py $MMFAUNA_DATA mice --work-dir DIR [--folds 3]

The flies' model is that of footage.py. The mice's labelled frames are dealt into folds, and each
fold is scored by a model that learned from the others.
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np

import mmfauna
from footage import learn
from footage_sets import frame_of, read_subjects
from inc_animal_pose.evaluation.comparison import match_poses
from mmfauna_data.labels import Labels


def naming(model: Path, video: Path, labels: Labels) -> str:
    truth = {frame_of(picture): animals for picture, animals in labels.by_picture().items()}
    results, counts = mmfauna.predict(video, model), Counter(right=0, swapped=0, missed=0)
    for prediction in results:
        animals, poses = truth.get(frame_of(prediction.picture), []), prediction.animals
        points = np.reshape([pose.keypoints for pose in poses], (-1, len(labels.skeleton), 2))
        pairs = match_poses(animals, points)
        counts["missed"] += len(animals) - len(pairs)
        for own, found in pairs.items():
            counts[
                "right" if animals[own].individual == poses[found].individual else "swapped"
            ] += 1
    return f"{dict(counts)}, {results.identities} identities"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("name", choices=["flies", "mice"])
    parser.add_argument("--work-dir", type=Path, required=True)
    parser.add_argument("--folds", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if args.name == "flies":
        model, clip = args.work_dir / f"flies-{args.seed}", args.data / "flies/clip.mp4"
        print(f"{model.name}: {naming(model, clip, read_subjects(clip.with_suffix('.slp')))}")
        return
    labels = read_subjects(args.data / "mice/labels.slp")
    # Frames 681 and 682 are nearly one picture, so they are dealt together.
    moments = sorted({frame_of(picture) // 10 for picture in labels.pictures})
    for fold in range(args.folds):
        scored = [
            a for a in labels.animals if frame_of(a.picture) // 10 in moments[fold :: args.folds]
        ]
        model = args.work_dir / f"mice-{args.seed}-fold-{fold}-of-{args.folds}"
        if not (model / "model.json").exists():
            learn(
                labels.keeping(a for a in labels.animals if a not in scored),
                model,
                "--seed",
                args.seed,
            )
        print(f"{model.name}: {naming(model, args.data / 'mice/mice.mp4', labels.keeping(scored))}")


if __name__ == "__main__":
    main()
