"""Time RBF k-DPP selection beside the textbook greedy and submodlib, if that is installed.

The poses are the real ones of an Animal-Pose file, drawn again with jitter to make up the number.
"""

import argparse
import importlib.util
import resource
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from tabulate import tabulate

from inc_animal_pose.selection import default_gamma, nearest_to_mean, pose_features, rbf_kdpp
from inc_animal_pose.selection.rows import Floats, Indices
from mmfauna_data.labels import PAPER_KEYPOINTS, Skeleton, read_labels


def jittered_poses(labels: Path, count: int) -> Floats:
    animals = read_labels(labels).on(Skeleton.from_names(PAPER_KEYPOINTS)).animals
    real = pose_features(*zip(*[(a.keypoints, a.labelled, a.box) for a in animals], strict=True))
    rng = np.random.default_rng(0)
    poses = real[rng.integers(len(real), size=count)].reshape(count, -1, 3)
    poses[..., :2] += rng.normal(0, 0.03, poses[..., :2].shape) * poses[..., 2:]
    return poses.reshape(count, -1)


def dense_kernel(rows: Floats, gamma: float) -> Floats:
    norms = (rows**2).sum(axis=1)
    return np.exp(-gamma * np.maximum(norms[:, None] + norms - 2 * rows @ rows.T, 0))


def textbook(rows: Floats, k: int, gamma: float) -> Indices:
    """Fast greedy MAP (Chen, Zhang and Zhou, 2018), with its tied first pick settled as ours is."""
    kernel, factor, gains = dense_kernel(rows, gamma), np.zeros((k, len(rows))), np.ones(len(rows))
    picks = nearest_to_mean(rows, 1).tolist()
    for count in range(k - 1):
        last = picks[-1]
        factor[count] = (kernel[last] - factor[:count, last] @ factor[:count]) / gains[last] ** 0.5
        gains -= factor[count] ** 2
        gains[last] = -np.inf
        picks.append(gains.argmax())
    return np.array(picks)


def submodlib(rows: Floats, k: int, gamma: float) -> Indices:
    from submodlib import LogDeterminantFunction

    function = LogDeterminantFunction(len(rows), "dense", 1e-6, sijs=dense_kernel(rows, gamma))
    chosen = function.maximize(k, optimizer="LazyGreedy", show_progress=False)
    return np.array([index for index, _ in chosen])


def best_time(select: Callable[[], Indices], repeats: int) -> tuple[float, Indices]:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        picks = select()
        times.append(time.process_time() - start)
    return min(times), picks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path)
    parser.add_argument("--poses", type=int, default=5000)
    parser.add_argument("--picks", type=int, default=1000)
    parser.add_argument("--gamma", type=float)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--alone", action="store_true", help="skip the peers, to measure memory")
    args = parser.parse_args()

    rows = jittered_poses(args.labels, args.poses)
    gamma = args.gamma or default_gamma(rows)
    selectors: list[Callable[..., Indices]] = [rbf_kdpp]
    if not args.alone:
        selectors += [textbook, submodlib] if importlib.util.find_spec("submodlib") else [textbook]
    runs = [best_time(partial(s, rows, args.picks, gamma), args.repeats) for s in selectors]
    table = [
        (selector.__name__, seconds, seconds / runs[0][0], (picks == runs[0][1]).sum())
        for selector, (seconds, picks) in zip(selectors, runs, strict=True)
    ]
    print(tabulate(table, ["", "CPU seconds", "over ours", "same picks"], floatfmt=".3g"))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"gamma {gamma:.3g}, peak memory of the process {peak:.2f} GB")


if __name__ == "__main__":
    main()
