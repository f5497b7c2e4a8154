"""Time `mmfauna learn` beside the paper's recipe, and `predict --boxes` beside HRNet-W32.

    python benchmarks/pose_speed.py learn MODEL TRAIN.json sheep
    python benchmarks/pose_speed.py predict MODEL VAL.json

MODEL is a model folder, and is not changed. Both sides use the same threads. `learn` starts
with no cached features.
"""

import argparse
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

import numpy as np
import torch
from mmengine.hub import get_config
from mmpose.apis import inference_topdown, init_model

import mmfauna
from mmfauna_data.labels import read_labels
from timing import command

ZOO = "mmpose::animal_2d_keypoint/topdown_heatmap/animalpose"
PAPER_EPOCHS, PAPER_BATCH = 20, 5


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def peer(name: str) -> Any:
    """One of MMPose's Animal-Pose models as its config ships, with random weights."""
    return init_model(
        get_config(f"{ZOO}/td-hm_{name}_8xb64-210e_animalpose-256x256.py"), device="cpu"
    )


def paper_iterations(count: int) -> list[float]:
    """The times of PoseResNet-50's training iterations, with no loading or warping of images."""
    network = peer("res50").train()
    optimiser = torch.optim.Adam(network.parameters(), 1e-4)
    images = torch.randn(PAPER_BATCH, 3, 256, 256)

    def iterate() -> None:
        optimiser.zero_grad()
        network(images, None).square().mean().backward()
        optimiser.step()

    return [seconds(iterate) for _ in range(count + 2)][2:]


def time_learn(args: argparse.Namespace, scratch: Path) -> None:
    model = shutil.copytree(args.model, scratch / "model")
    animals = len(read_labels(args.labels, species=[args.species]).animals)
    exemplars = sum(mmfauna.info(model).exemplars.values())
    options = "--species", args.species, "--model", model
    ours = command("learn", args.labels, *options, MMFAUNA_CACHE=scratch / "cache").seconds
    times = paper_iterations(10)
    each = statistics.median(times)
    # An epoch holds the new animals, the exemplars and their warped copies.
    paper = each * PAPER_EPOCHS * (animals + 2 * exemplars) / PAPER_BATCH
    print(f"learn, {animals} animals and {exemplars} exemplars: {ours:.0f} s")
    print(f"The paper's recipe: {each:.2f} s an iteration ({min(times):.2f} to {max(times):.2f})")
    print(f"Extrapolated: {paper:.0f} s, which is {paper / ours:.1f} times as long")


def time_predict(args: argparse.Namespace, scratch: Path) -> None:
    labels, hrnet = read_labels(args.labels), peer("hrnet-w32")
    pictures = [(p, animals) for p, animals in labels.by_picture().items() if animals]
    sample = pictures[:: max(len(pictures) // args.peer_pictures, 1)]

    def run_peer(some: list[Any]) -> None:
        for picture, animals in some:
            inference_topdown(hrnet, str(picture.path), np.array([a.box for a in animals]))

    run_peer(sample[:2])
    out, count = scratch / "poses.json", len(labels.animals)
    rates = {
        "HRNet-W32, loaded and warm": sum(len(animals) for _, animals in sample)
        / seconds(partial(run_peer, sample)),
        "mmfauna.predict, with loading": count
        / seconds(partial(mmfauna.predict, [], args.model, boxes=args.labels, out=out)),
        "mmfauna predict, with start-up": count
        / command("predict", "--boxes", args.labels, "--model", args.model, "--out", out).seconds,
    }
    slowest = next(iter(rates.values()))
    for name, rate in rates.items():
        print(f"{name}: {rate:.2f} animals/s ({rate / slowest:.2f}x)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["learn", "predict"])
    parser.add_argument("model", type=Path)
    parser.add_argument("labels", type=Path)
    parser.add_argument("species", nargs="?")
    parser.add_argument("--peer-pictures", type=int, default=30)
    args = parser.parse_args()
    print(f"{torch.get_num_threads()} threads")
    with tempfile.TemporaryDirectory() as scratch:
        {"learn": time_learn, "predict": time_predict}[args.task](args, Path(scratch))


if __name__ == "__main__":
    main()
