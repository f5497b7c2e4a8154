"""What negative parts gain: DPMs beside GDPMs with as many parts, on the same images.

Models that begin alike share their first rounds, whose CPU time counts for each of them. Results
are kept in the work folder, so a run can be stopped and continued. Empty it after a code change.
"""

import argparse
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from tabulate import tabulate

from glvm_det.datasets.coco import read_coco_boxes
from glvm_det.datasets.labelled import LabelledImage
from glvm_det.datasets.pets import read_pet_heads
from glvm_det.datasets.voc import read_voc_split
from glvm_det.engine.resume import ResumeFile, RunState
from glvm_det.evaluation.bootstrap import ap_interval, gain_interval
from glvm_det.evaluation.false_positives import KINDS, VOC_ANIMALS, false_positive_shares
from glvm_det.evaluation.voc_ap import (
    Matches,
    ScoredBoxes,
    area_under_curve,
    average_precision,
    match_detections,
    plot_pr_curves,
)
from glvm_det.features.hog import HogFeatures
from glvm_det.generated import CLASSES, write_lookalikes
from glvm_det.parts.detector import Detector
from glvm_det.parts.storage import load_detector, save_detector
from glvm_det.training.pyramids import Pyramids
from glvm_det.training.recipe import Recipe
from glvm_det.training.trainer import ClassTrainer
from mmfauna_data.files import read_json, write_json
from mmfauna_data.images import read_image
from mmfauna_data.progress import notice, progress
from mmfauna_runtime.running import load_config

DATA = Path(os.environ.get("MMFAUNA_DATA", "data"))
DETECTIONS_PER_IMAGE = 20
MODELS = {
    "voc": ["8+0", "7+1", "6+2"],
    "cats": ["4+0", "2+2", "6+0", "4+2"],
    "generated": ["8+0", "6+2", "6+2,root"],
}


@dataclass(frozen=True)
class Study:
    """The data of one comparison, and the folder that its results go in."""

    folder: Path
    train: Sequence[LabelledImage]
    test: Sequence[LabelledImage]
    classes: Sequence[str]
    similar: Sequence[str]
    recipe: Recipe

    def file(self, name: str, model: str, suffix: str = "safetensors") -> Path:
        return self.folder / f"{name}-{model}.{suffix}"


def open_study(data: str, folder: Path, seed: int, paper: bool) -> Study:
    settings = load_config("configs/_base_/hog_paper.py").train_cfg.recipe if paper else {}
    recipe = Recipe.of({**settings, "seed": seed})
    if data == "voc":
        splits = DATA / "VOCdevkit/VOC2007/ImageSets/Main"
        train, test = (read_voc_split(splits / name) for name in ("train.txt", "val.txt"))
        return Study(folder, train, test, ("cow", "horse", "sheep"), VOC_ANIMALS, recipe)
    recipe = replace(recipe, groups=1)
    if data == "cats":
        train, test = (read_pet_heads(DATA / "oxford-iiit-pet", s) for s in ("train", "test"))
        breeds = ("Abyssinian", "Bengal")
        return Study(folder, train, test, breeds, breeds, recipe)
    train, test = (
        read_coco_boxes(write_lookalikes(folder / str(part), 100, 100 + 2 * seed + part))
        for part in (0, 1)
    )
    return Study(folder, train, test, ("plain",), CLASSES, recipe)


def part_counts(model: str) -> tuple[int, int]:
    positive, negative = model.partition(",")[0].split("+")
    return int(positive), int(negative)


def recipe_for(study: Study, model: str) -> Recipe:
    """From "6+2", which may be followed by a comma and a start, or by ",components"."""
    positive, negative = part_counts(model)
    recipe = replace(study.recipe, parts=positive, negative_parts=negative)
    variant = model.partition(",")[2]
    if variant == "components":
        return replace(recipe, negative_components=2)
    if variant == "false_positives":  # Those that the positive parts leave, so they learn first.
        recipe = replace(recipe, part_rounds=Recipe.part_rounds, final_rounds=Recipe.final_rounds)
    return replace(recipe, negative_init=variant or recipe.negative_init)


def train(study: Study, name: str, model: str, pyramids: Pyramids) -> None:
    """Train one model, from the last stage that it shares with an earlier one."""
    recipe = recipe_for(study, model)
    others = study.classes if recipe.negative_init == "lookalike" else ()
    known = [load_detector(study.file(n, "8+0")).models[0] for n in others if n != name]
    roots = len(recipe.root_rounds)
    stages = {roots: "roots"}
    if recipe.part_rounds:
        stages[roots + len(recipe.part_rounds)] = f"{recipe.parts}-parts"

    snapshot, began = None, time.process_time()
    if shared := [s for s in stages.values() if study.file(name, s, "json").exists()]:
        snapshot = ResumeFile(study.file(name, shared[-1]), {}).read().snapshot
        began -= read_json(study.file(name, shared[-1], "json"))
    trainer = ClassTrainer(name, study.train, pyramids, recipe, known, snapshot=snapshot)
    while not trainer.finished:
        notice(f"{name} {model}: {trainer.run_round()}, {time.process_time() - began:.0f} s")
        if stage := stages.get(trainer.rounds):
            ResumeFile(study.file(name, stage), {}).write(RunState((), trainer.snapshot()))
            write_json(study.file(name, stage, "json"), time.process_time() - began)
    save_detector(Detector(HogFeatures(), (trainer.result(),)), study.file(name, model))
    write_json(study.file(name, model, "json"), time.process_time() - began)


def detect(study: Study, models: Sequence[tuple[str, str]]) -> None:
    """Store the root windows of each (class, model) on the test images, without box regression."""
    detectors = {pair: load_detector(study.file(*pair)) for pair in models}
    rows: dict[tuple[str, str], list[Any]] = {pair: [] for pair in models}
    for image in progress(study.test, "Detecting"):
        pyramid = HogFeatures().pyramid(read_image(image.path))
        for pair, detector in detectors.items():
            found = detector.detect_in(pyramid, box_regression=False, limit=DETECTIONS_PER_IMAGE)
            rows[pair].append([[*one.box.tolist(), one.score] for one in found])
    for pair in models:
        write_json(study.file(*pair, "found.json"), rows[pair], indent=None)


def matches(study: Study, name: str, model: str) -> Matches:
    tables = [
        np.reshape(rows, (-1, 5)) for rows in read_json(study.file(name, model, "found.json"))
    ]
    return match_detections(study.test, [ScoredBoxes(t[:, :4], t[:, 4]) for t in tables], name)


def report(study: Study, names: Sequence[str], models: Sequence[str]) -> None:
    found = {model: [matches(study, name, model) for name in names] for model in models}
    for title, measure in {"VOC 2007 AP": average_precision, "Area": area_under_curve}.items():
        rows = []
        for model, own in found.items():
            positive, negative = part_counts(model)
            baseline = found.get(f"{positive + negative}+0") if negative else None
            intervals = [ap_interval(some, measure=measure) for some in (*zip(own), own)]
            gain = gain_interval(own, baseline, measure=measure) if baseline else ""
            rows.append([model, *map(str, [*intervals, gain])])
        print(tabulate(rows, [title, *names, "mean", "gain"], "github"), end="\n\n")
    rows = []
    for model, own in found.items():
        seconds = [round(read_json(study.file(name, model, "json"))) for name in names]
        shares = false_positive_shares(study.test, own, study.similar)
        rows.append([model, str(seconds), *(f"{share:.0f}" for share in shares.values())])
    print(tabulate(rows, ["parts", "CPU s", *KINDS], "github"))
    for index, name in enumerate(names):
        curves = {f"{name} {model}": own[index] for model, own in found.items()}
        plot_pr_curves(curves, study.folder / f"{name}.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", choices=MODELS)
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs/negative_parts"))
    parser.add_argument("--classes", nargs="+")
    parser.add_argument("--models", nargs="+", help="such as 8+0, 6+2, 6+2,root or 6+2,components")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--paper", action="store_true", help="use the paper's recipe, not ours")
    parser.add_argument("--megabytes", type=float, default=1500, help="memory for features")
    args = parser.parse_args()
    folder = args.work_dir / f"{args.data}-{'paper-' if args.paper else ''}{args.seed}"
    study = open_study(args.data, folder, args.seed, args.paper)
    names, models = args.classes or study.classes, args.models or MODELS[args.data]
    pyramids = Pyramids(HogFeatures(interval=5), args.megabytes * 1e6)
    for model, name in product(models, names):
        if not study.file(name, model, "json").exists():
            train(study, name, model, pyramids)
    if new := [p for p in product(names, models) if not study.file(*p, "found.json").exists()]:
        detect(study, new)
    report(study, names, models)


if __name__ == "__main__":
    main()
