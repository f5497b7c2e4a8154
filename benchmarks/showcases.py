"""And-Or-Nor trees and the latent Hough transform, each beside its form without negatives.

The task is to tell cows, horses and sheep from one another, in crops around their VOC boxes. Each
class is in turn the foreground. C is chosen on a third of the training images; the figures are on
the validation images.
"""

import argparse
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from sklearn.metrics import average_precision_score
from tabulate import tabulate

from glvm_det.datasets.voc import read_voc_split
from glvm_det.features.hog import hog
from glvm_det.glvm.and_or import AndOrNor
from glvm_det.glvm.classifier import GLVMClassifier
from glvm_det.glvm.forms import Form
from glvm_det.glvm.hough import HoughVotes, LatentHough
from mmfauna_data.images import read_image
from mmfauna_data.progress import progress

CLASSES = ("cow", "horse", "sheep")
BOX_CELLS = 8
CONTEXT_CELLS = 2  # a side; HOG drops the outer one, and the other leaves room to move


@dataclass(frozen=True, eq=False)
class Crops:
    """``(N, 10, 10, 32)`` HOG maps, with each one's class and the number of its image."""

    maps: np.ndarray
    names: np.ndarray
    images: np.ndarray

    def where(self, chosen: np.ndarray) -> "Crops":
        return Crops(self.maps[chosen], self.names[chosen], self.images[chosen])


Scores = dict[str, np.ndarray]
Method = Callable[[Crops, Crops, int], Scores]
"""Takes training crops, test crops and a seed, and gives the test scores of each class."""


def read_crops(split: Path, flips: bool, limit: int | None) -> Crops:
    """Warp each box that is not marked difficult to a square."""
    side, rows = 8 * (BOX_CELLS + 2 * CONTEXT_CELLS), []
    for number, image in enumerate(read_voc_split(split)[:limit]):
        boxes = [(name, box) for name in CLASSES for box in image.boxes_of(name, difficult=False)]
        for name, box in boxes:
            context = (box[2:] - box[:2]) * CONTEXT_CELLS / BOX_CELLS
            border = int(context.max()) + 1
            padded = np.pad(read_image(image.path), [(border, border)] * 2 + [(0, 0)], "edge")
            area = tuple((box + border + np.r_[-context, context]).tolist())
            crop = np.array(Image.fromarray(padded).resize((side, side), box=area))
            rows += [(hog(view), name, number) for view in (crop, crop[:, ::-1])[: 1 + flips]]
    return Crops(*map(np.array, zip(*rows, strict=True)))


def fit_and_score(
    form: Form, cost: float, train: np.ndarray, labels: np.ndarray, test: np.ndarray, seed: int
) -> np.ndarray:
    classifier = GLVMClassifier(form, C=cost, n_init=1, tol=1e-2, random_state=seed)
    return classifier.fit(train, labels).decision_function(test)


def and_or(form: AndOrNor, cost: float) -> Method:
    return lambda train, test, seed: {
        name: fit_and_score(form, cost, train.maps, train.names == name, test.maps, seed)
        for name in CLASSES
    }


@cache
def cast_votes(train: Crops, test: Crops, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Give the standardised votes of all training crops, on 3x3 hypotheses of each crop."""

    def descriptors(crops: Crops) -> np.ndarray:
        patches = sliding_window_view(crops.maps[..., 18:31], (2, 2), axis=(1, 2))
        return patches.reshape(*patches.shape[:3], -1)

    votes = HoughVotes(descriptors(train)[:, 1:-1, 1:-1], seed=seed)
    own, other = (np.array([votes(d) for d in descriptors(crops)]) for crops in (train, test))
    # An image does not vote on itself, as it could not on a new one.
    same = (train.images[:, None] == train.images)[:, None, None]
    own = np.where(same, np.nan, own)
    mean, scale = np.nanmean(own, axis=(0, 1, 2)), np.nanstd(own) * len(own) ** 0.5
    return np.nan_to_num((own - mean) / scale), (other - mean) / scale


def hough(form: LatentHough | None, cost: float, negative_votes: bool) -> Method:
    """Without a form, all voters of a side weigh the same, as in equations 21 and 23."""

    def method(train: Crops, test: Crops, seed: int) -> Scores:
        own, other = cast_votes(train, test, seed)
        scores = {}
        for name in CLASSES:
            labels = train.names == name
            voters = labels | negative_votes
            if form is None:
                weights = np.where(labels, 1 / labels.sum(), -1 / (~labels).sum()) * voters
                scores[name] = (other @ weights).max(axis=(1, 2))
            else:
                bags = own[..., voters], labels, other[..., voters]
                scores[name] = fit_and_score(form, cost, *bags, seed)
        return scores

    return method


class Row(NamedTuple):
    """A model, its method at each C to try, and the row of its counterpart without negatives."""

    title: str
    methods: dict[float | None, Method]
    counterpart: int | None = None


def trees(form: AndOrNor) -> dict[float | None, Method]:
    return {cost: and_or(form, cost) for cost in (0.003, 0.01, 0.03)}


def groups(form: LatentHough, negative_votes: bool) -> dict[float | None, Method]:
    return {cost: hough(form, cost, negative_votes) for cost in (0.5, 1.5, 5)}


ROWS = (
    Row("And-Or, 2 Or a region (19)", trees(AndOrNor(2, 0))),
    Row("And-Or-Nor, 1 Or + 1 Nor (20)", trees(AndOrNor(1, 1)), 0),
    Row("Hough (21)", {None: hough(None, 0, False)}),
    Row("Hough, negative votes (23)", {None: hough(None, 0, True)}, 2),
    Row("Latent Hough, 4 groups (22)", groups(LatentHough(4, 0), False)),
    Row("Latent Hough, negative votes, 2 + 2 groups (24)", groups(LatentHough(2, 2), True), 4),
)


def precisions(runs: list[Scores], test: Crops, weights: np.ndarray | None = None) -> np.ndarray:
    """Give the AP in percent of each run and class."""
    return 100 * np.array(
        [
            [average_precision_score(test.names == n, run[n], sample_weight=weights) for n in run]
            for run in runs
        ]
    )


def gain(runs: list[Scores], others: list[Scores], test: Crops, resamples: int) -> str:
    """Give the gain in mean AP, with its 95% interval from resampling the test images."""

    def difference(weights: np.ndarray | None) -> float:
        return np.mean(precisions(runs, test, weights) - precisions(others, test, weights))

    images, owners = np.unique(test.images, return_inverse=True)
    draws = np.random.default_rng(0).multinomial(
        len(images), np.full(len(images), 1 / len(images)), resamples
    )
    low, high = np.percentile([difference(counts[owners]) for counts in draws], [2.5, 97.5])
    return f"{difference(None):+.1f} ({low:+.1f} to {high:+.1f})"


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--resamples", type=int, default=300)
    parser.add_argument("--images", type=int, help="use only the first images of each split")
    args = parser.parse_args(argv)
    splits = Path(os.environ.get("MMFAUNA_DATA", "data"), "VOCdevkit/VOC2007/ImageSets/Main")
    train = read_crops(splits / "train.txt", True, args.images)
    test = read_crops(splits / "val.txt", False, args.images)
    held_out = np.unique(train.images, return_inverse=True)[1] % 3 == 0
    fitted, judged = train.where(~held_out), train.where(held_out)
    rows, results = [], []
    for title, methods, counterpart in progress(ROWS, "Showcases"):
        cost = max(methods, key=lambda c: precisions([methods[c](fitted, judged, 0)], judged).sum())
        runs = [methods[cost](train, test, seed) for seed in range(args.seeds)]
        results.append(runs)
        table = precisions(runs, test)
        cells = [f"{cost or ''}", *(f"{ap:.1f}" for ap in table.mean(axis=0))]
        cells.append(f"{table.mean():.1f} ± {table.mean(axis=1).std():.1f}")
        others = [] if counterpart is None else results[counterpart]
        rows.append([title, *cells, gain(runs, others, test, args.resamples) if others else ""])
    chance = [f"{100 * np.mean(test.names == name):.1f}" for name in CLASSES]
    rows.append(["Chance", "", *chance, f"{100 / len(CLASSES):.1f}", ""])
    print(f"{len(train.maps) // 2} training boxes and their flips, {len(test.maps)} test boxes")
    headers = ["Model", "C", *CLASSES, "Mean AP", "Gain"]
    print(tabulate(rows, headers, "github", disable_numparse=True))


if __name__ == "__main__":
    main()
