"""Whether the frames from `suggest` teach a model more than as many random ones.

    python benchmarks/footage_suggestions.py $MMFAUNA_DATA --work-dir DIR [--seeds 0 1 2]

The flies' model of footage.py learns ten more frames of the clip, with the clip's own labels. Every
fifth frame is scored, and its label is never given: a pick that falls on one takes the next frame.
"""

import argparse
import shutil
from pathlib import Path

import numpy as np

import mmfauna
from footage import accuracy, learn
from footage_sets import frame_of, read_subjects
from mmfauna_data.labels import Labels

PICKS, SCORED_EVERY = 10, 5
#: Before this frame the flies hardly move.
FIRST_MOVING = 1000


def report(model: Path, scored: Labels) -> None:
    moving = scored.keeping(a for a in scored.animals if frame_of(a.picture) >= FIRST_MOVING)
    print(f"{model.name}: {accuracy(model, scored)}")
    print(f"{model.name}, moving: {accuracy(model, moving)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--work-dir", type=Path, required=True)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    args = parser.parse_args()
    first, clip = args.work_dir / "flies-0", read_subjects(args.data / "flies/clip.slp")
    scored = clip.keeping(a for a in clip.animals if frame_of(a.picture) % SCORED_EVERY == 0)
    report(first, scored)
    suggested = [
        frame_of(p.picture) for p in mmfauna.suggest(args.data / "flies/clip.mp4", first, PICKS)
    ]
    print(f"suggested: {suggested}")
    for seed in args.seeds:
        drawn = (
            np.random.default_rng(seed).choice(len(clip.pictures), PICKS, replace=False).tolist()
        )
        for name, picks in {"suggested": suggested, "random": drawn}.items():
            frames = {frame + (frame % SCORED_EVERY == 0) for frame in picks}
            model = args.work_dir / f"flies-{name}-{seed}"
            if not model.exists():
                unfinished = shutil.copytree(first, f"{model}-unfinished", dirs_exist_ok=True)
                labels = clip.keeping(a for a in clip.animals if frame_of(a.picture) in frames)
                print(f"{model.name} learn: {learn(labels, Path(unfinished), '--seed', seed)}")
                Path(unfinished).rename(model)
            report(model, scored)


if __name__ == "__main__":
    main()
