"""What negative parts gain: DPMs beside GDPMs with as many parts, on the same images.

Models that begin alike share their first rounds, whose CPU time counts for each of them. Results
are kept in the work folder, so a run can be stopped and continued. Empty it after a code change.
"""

import argparse
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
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
from glvm_det.evaluation.voc_ap import Matches, ScoredBoxes, match_detections, plot_pr_curves
from glvm_det.features.hog import HogFeatures
from glvm_det.generated import CLASSES, write_lookalikes
from glvm_det.parts.detector import Detector
from glvm_det.parts.storage import load_detector, save_detector
from glvm_det.training.pyramids import Pyramids
from glvm_det.training.recipe import Recipe
from glvm_det.training.trainer import ClassTrainer
from mmfauna_data.files import read_json, write_json
from mmfauna_data.images import read_image
from mmfauna_data.progress import notice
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


def train(study: Study, name: str, model: str, pyramids: Pyramids) -> None:
    """Train one model, from the last stage that it shares with an earlier one."""
    positive, negative = part_counts(model)
    start = model.partition(",")[2] or study.recipe.negative_init
    recipe = replace(study.recipe, parts=positive, negative_parts=negative, negative_init=start)
    others = [other for other in study.classes if other != name and start == "lookalike"]
    known = [load_detector(study.file(other, "8+0")).models[0] for other in others]
    roots = len(recipe.root_rounds)
    stages = {roots: "roots"}
    if recipe.part_rounds:
        stages[roots + len(recipe.part_rounds)] = f"{positive}-parts"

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


def detect(study: Study, name: str, models: Sequence[str]) -> None:
    """Store each model's root windows on the test images, without box regression."""
    detectors = {model: load_detector(study.file(name, model)) for model in models}
    rows: dict[str, list[Any]] = {model: [] for model in models}
    for image in study.test:
        pyramid = HogFeatures().pyramid(read_image(image.path))
        for model, detector in detectors.items():
            found = detector.detect_in(pyramid, box_regression=False, limit=DETECTIONS_PER_IMAGE)
            rows[model].append([[*one.box.tolist(), one.score] for one in found])
    for model in models:
        write_json(study.file(name, model, "found.json"), rows[model], indent=None)


def matches(study: Study, name: str, model: str) -> Matches:
    tables = [
        np.reshape(rows, (-1, 5)) for rows in read_json(study.file(name, model, "found.json"))
    ]
    return match_detections(study.test, [ScoredBoxes(t[:, :4], t[:, 4]) for t in tables], name)


def report(study: Study, names: Sequence[str], models: Sequence[str]) -> None:
    found = {model: [matches(study, name, model) for name in names] for model in models}
    rows = []
    for model, own in found.items():
        positive, negative = part_counts(model)
        baseline = found.get(f"{positive + negative}+0") if negative else None
        seconds = [round(read_json(study.file(name, model, "json"))) for name in names]
        shares = false_positive_shares(study.test, own, study.similar)
        intervals = [*(ap_interval([one]) for one in own), ap_interval(own)]
        gain = gain_interval(own, baseline) if baseline else ""
        rows.append([model, *map(str, [*intervals, gain, seconds]), *map(round, shares.values())])
    print(tabulate(rows, ["parts", *names, "mean", "gain", "CPU s", *KINDS], tablefmt="github"))
    for index, name in enumerate(names):
        curves = {f"{name} {model}": own[index] for model, own in found.items()}
        plot_pr_curves(curves, study.folder / f"{name}.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", choices=MODELS)
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs/negative_parts"))
    parser.add_argument("--classes", nargs="+")
    parser.add_argument("--models", nargs="+", help="such as 8+0, 6+2, 6+2,root or 7+1,lookalike")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--paper", action="store_true", help="use the paper's recipe, not ours")
    args = parser.parse_args()
    folder = args.work_dir / f"{args.data}-{'paper-' if args.paper else ''}{args.seed}"
    study = open_study(args.data, folder, args.seed, args.paper)
    names, models = args.classes or study.classes, args.models or MODELS[args.data]
    for name in names:
        pyramids = Pyramids(HogFeatures(interval=5))
        for model in models:
            if not study.file(name, model, "json").exists():
                train(study, name, model, pyramids)
        if new := [m for m in models if not study.file(name, m, "found.json").exists()]:
            detect(study, name, new)
    report(study, names, models)


if __name__ == "__main__":
    main()
