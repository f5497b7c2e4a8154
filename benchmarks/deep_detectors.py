"""The figures of docs/results/deep-detectors.md. Each finished run is kept in the work folder."""

import argparse
import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

import numpy as np
import torch
from mmdet.registry import MODELS
from tabulate import tabulate

import glvm_det.plugin  # noqa: F401
from glvm_det.datasets.labelled import LabelledBox, LabelledImage
from glvm_det.datasets.voc import read_voc_split
from glvm_det.evaluation.bootstrap import ap_interval, gain_interval
from glvm_det.evaluation.false_positives import VOC_ANIMALS, false_positive_shares
from glvm_det.evaluation.voc_ap import Matches, ScoredBoxes, average_precision, match_detections
from glvm_det.features.resampling import resampled_pyramid
from glvm_det.parts.detector import Detector
from glvm_det.parts.model import PartModel
from glvm_det.parts.storage import load_detector, save_detector
from glvm_det.training.backbone.adapter import OVERLAP, THRESHOLD
from glvm_det.training.pyramids import Pyramids
from glvm_det.training.ranks import Ranks
from glvm_det.training.recipe import Recipe
from glvm_det.training.trainer import ClassInputs, train_class
from mmfauna.detection.box_labels import read_boxes
from mmfauna_data.files import read_json, write_json
from mmfauna_data.images import read_image
from mmfauna_runtime.running import load_config

DATA = Path(os.environ.get("MMFAUNA_DATA", "data"))
#: The classes that the recipe was first chosen on, and all of VOC's animals.
CLASSES = ("cow", "horse", "sheep")
ANIMALS = (*CLASSES, "dog", "cat", "bird")
DETR = "facebook/detr-resnet-50"
Images = Sequence[LabelledImage]
Row = dict[str, object]


@dataclass(frozen=True)
class Run:
    """Each class's detections in each of some images, and CPU seconds."""

    images: Images
    found: dict[str, list[ScoredBoxes]]
    seconds: float

    @property
    def matches(self) -> list[Matches]:
        return [match_detections(self.images, found, name) for name, found in self.found.items()]

    def thinned(self, step: int) -> "Run":
        return Run(self.images[::step], {k: v[::step] for k, v in self.found.items()}, self.seconds)

    def of(self, names: Sequence[str]) -> "Run":
        return Run(self.images, {name: self.found[name] for name in names}, self.seconds)

    def row(self) -> Row:
        each = {one.name: average_precision(one) for one in self.matches}
        return each | {"mean AP": str(ap_interval(self.matches))}

    def at_threshold(self) -> Row:
        correct = np.concatenate([one.correct[one.scores >= THRESHOLD] for one in self.matches])
        objects = sum(one.objects.sum() for one in self.matches)
        return {"precision": 100 * correct.mean(), "recall": 100 * correct.sum() / objects}


class Bench:
    """Trains detectors on one backbone, and runs them from its cache."""

    def __init__(self, work_dir: Path, backbone: str = "dinov2") -> None:
        self.work_dir, self.name = work_dir, backbone
        self.config = load_config(f"configs/detection/gdpm_{backbone}.py")
        self.backbone = MODELS.build(self.config.model.backbone)
        splits = DATA / "VOCdevkit/VOC2007/ImageSets/Main"
        self.train, self.val = (read_voc_split(splits / f"{s}.txt") for s in ("train", "val"))

    def kept(self, label: str, images: Images, compute: Callable[[], Run]) -> Run:
        path = self.work_dir / f"{label}.json"
        if not path.exists():
            run = compute()
            plain = {k: [np.c_[one].tolist() for one in v] for k, v in run.found.items()}
            write_json(path, {"found": plain, "seconds": run.seconds}, indent=None)
        stored = read_json(path)
        tables = {k: [np.reshape(t, (-1, 5)) for t in v] for k, v in stored["found"].items()}
        found = {k: [ScoredBoxes(t[:, :4], t[:, 4]) for t in v] for k, v in tables.items()}
        return Run(images, found, stored["seconds"])

    def run(
        self,
        label: str,
        train: Mapping[str, Images] | None = None,
        test: Images = (),
        **changes: Any,
    ) -> Run:
        """Learn classes in turn, each from its images. ``seconds`` is the training time of one."""
        train, test = train or dict.fromkeys(CLASSES, self.train), test or self.val

        def compute() -> Run:
            recipe = Recipe.of({**self.config.train_cfg.recipe, **changes})
            models: list[PartModel] = []
            start = time.process_time()
            for name, images in train.items():
                inputs = ClassInputs(images, Pyramids(self.backbone.features), models)
                inputs = self.backbone.adapt(name, inputs, recipe, Ranks())
                model = train_class(name, inputs.images, inputs.pyramids, recipe, inputs.known)
                models.append(inputs.finish(model))
            seconds = (time.process_time() - start) / len(models)
            if label == self.name:
                detector = Detector(self.backbone.features, tuple(models))
                save_detector(detector, self.work_dir / f"{label}.safetensors")
            return Run(test, self.detect(models, test), seconds)

        return self.kept(label, test, compute)

    def default(self) -> Run:
        """All six animals, by the config's recipe."""
        return self.run(self.name, dict.fromkeys(ANIMALS, self.train))

    def detect(self, models: Sequence[PartModel], images: Images) -> dict[str, list[ScoredBoxes]]:
        detector = Detector(self.backbone.features, tuple(models))
        found: dict[str, list[ScoredBoxes]] = {name: [] for name in detector.names}
        for image in images:
            pixels = read_image(image.path)
            pyramid = resampled_pyramid(self.backbone.cells(pixels), pixels.shape[:2])
            detections = detector.detect_in(pyramid, self.config.model.test_cfg.threshold)
            for name, results in found.items():
                own = [one for one in detections if one.name == name]
                boxes = np.reshape([one.box for one in own], (-1, 4))
                results.append(ScoredBoxes(boxes, np.array([one.score for one in own])))
        return found


def animals(bench: Bench) -> list[Row]:
    """The default detector, and the same models without their refiners."""

    def without_refiners() -> Run:
        models = load_detector(bench.work_dir / f"{bench.name}.safetensors").models
        plain = [replace(model, refiner=None, overlap=OVERLAP) for model in models]
        return Run(bench.val, bench.detect(plain, bench.val), 0)

    default = bench.default()
    plain = bench.kept(f"{bench.name}_unrefined", bench.val, without_refiners)
    return [
        {"model": label, **run.row(), "first three": str(ap_interval(run.of(CLASSES).matches))}
        | {"gain": str(gain_interval(run.matches, plain.matches)), **run.at_threshold()}
        | false_positive_shares(run.images, run.matches, VOC_ANIMALS)
        | {"CPU s per class": run.seconds}
        for label, run in {"without the refiner": plain, "default": default}.items()
    ]


def speed(bench: Bench) -> list[Row]:
    """The whole time of one image: the backbone, and then all six classes."""
    bench.default()
    detector, images = load_detector(bench.work_dir / f"{bench.name}.safetensors"), bench.val[::30]
    return [
        {
            "the pyramid, CPU s": _seconds_per_image(detector.features.pyramid, images),
            "with six classes": _seconds_per_image(detector.detect, images),
        }
    ]


def parts(bench: Bench) -> list[Row]:
    """Roots alone, against positive parts, against as many parts of both signs. No refiners."""
    recipe, run = bench.config.train_cfg.recipe, partial(bench.run, refiner_steps=0)
    positive = run("positive", parts=recipe.parts + recipe.negative_parts, negative_parts=0)
    runs = {
        "root only": run("roots", parts=0, negative_parts=0),
        "positive parts": positive,
        "with negative parts": run("negative"),
    }
    return [
        {"model": label, **run.row()}
        | {"gain on positive parts": str(gain_interval(run.matches, positive.matches))}
        | {"on look-alikes, %": false_positive_shares(run.images, run.matches)["similar"]}
        | {**run.at_threshold(), "CPU s per class": run.seconds}
        for label, run in runs.items()
    ]


def calibration(bench: Bench) -> list[Row]:
    """How often the default detector is right, by the probability that it gives."""
    matches = bench.default().matches
    scores = np.concatenate([one.scores for one in matches])
    correct = np.concatenate([one.correct for one in matches])
    return [
        {"probability": f"{low} to {high}", "detections": chosen.sum()}
        | {"mean, %": 100 * scores[chosen].mean(), "right, %": 100 * correct[chosen].mean()}
        for low, high in [(0.1, 0.3), (0.3, 0.5), (0.5, 0.7), (0.7, 0.9), (0.9, 1)]
        for chosen in [(scores >= low) & (scores <= high)]
    ]


def boxes(bench: Bench, seeds: int = 1) -> list[Row]:
    """AP from random images that hold N boxes, with N images that lack the class."""

    def drawn(name: str, count: int, seed: int) -> Images:
        order = np.random.default_rng(seed).permutation(len(bench.train))
        shuffled = [bench.train[index] for index in order]
        shown = [image for image in shuffled if len(image.boxes_of(name, difficult=False))]
        totals = np.cumsum([len(image.boxes_of(name, difficult=False)) for image in shown])
        absent = [image for image in shuffled if name not in image.names]
        return shown[: np.searchsorted(totals, count) + 1] + absent[:count]

    rows: list[Row] = []
    for count in (10, 30):
        for seed in range(seeds):
            train = {name: drawn(name, count, seed) for name in ANIMALS}
            run = bench.run(f"boxes{count}_{seed}", train, seed=seed)
            rows.append({"boxes": count, "seed": seed, **run.row(), **run.at_threshold()})
            rows[-1]["CPU s per class"] = run.seconds
    return rows


def poses(bench: Bench) -> list[Row]:
    """Labels as pose files have them: no background images, and perhaps skipped animals."""
    frames = read_boxes(DATA / "openfield", "mouse", None)
    runs = {"mouse": bench.run("mouse", {"mouse": frames[:80:4]}, frames[84::2])}
    shown = [image for image in bench.train if len(image.boxes_of("cow", difficult=False))]
    for label, complete in (("cow, taken as complete", True), ("cow, as poses", False)):
        train = [_one_animal(image, "cow", complete) for image in shown]
        runs[label] = bench.run(f"one_cow_{complete}", {"cow": train})
    return [{"labels": label, **run.row(), **run.at_threshold()} for label, run in runs.items()]


def _one_animal(image: LabelledImage, name: str, complete: bool) -> LabelledImage:
    first = LabelledBox(name, tuple(image.boxes_of(name, difficult=False)[0]))
    return LabelledImage.of(image.path, [first], complete)


def backbones(bench: Bench) -> list[Row]:
    """Each backbone, learning from one sixth of VOC train and scored on another. No refiners."""
    train, test = dict.fromkeys(CLASSES, bench.train[::6]), bench.train[3::6]
    rows: list[Row] = []
    for name in ("dinov2", "resnet18", "resnet50"):
        other = Bench(bench.work_dir, name)
        row = other.run(f"backbone_{name}", train, test, refiner_steps=0).row()
        seconds = _seconds_per_image(other.backbone.features.pyramid, test[:5])
        rows.append({"backbone": name, **row, "CPU s per image": seconds})
    return rows


def detr(bench: Bench, step: int = 8) -> list[Row]:
    """DETR with its own settings, on every ``step``-th image, since it is slow."""
    images = bench.val[::step]

    @torch.inference_mode()
    def compute() -> Run:
        import transformers

        processor = transformers.AutoImageProcessor.from_pretrained(DETR)
        network = transformers.AutoModelForObjectDetection.from_pretrained(DETR).eval()
        found: dict[str, list[ScoredBoxes]] = {name: [] for name in CLASSES}
        start = time.process_time()
        for image in images:
            pixels = read_image(image.path)
            outputs = network(**processor(pixels, return_tensors="pt"))
            (result,) = processor.post_process_object_detection(outputs, 0, [pixels.shape[:2]])
            for name, results in found.items():
                own = result["labels"] == network.config.label2id[name]
                results.append(
                    ScoredBoxes(result["boxes"][own].numpy(), result["scores"][own].numpy())
                )
        return Run(images, found, (time.process_time() - start) / len(images))

    reference = bench.kept("detr", images, compute)
    return [
        {"detector": "GDPM", **bench.default().of(CLASSES).thinned(step).row()},
        {"detector": "DETR", **reference.row(), "CPU s per image": reference.seconds},
    ]


def _seconds_per_image(work: Callable[[np.ndarray], object], images: Images) -> float:
    work(read_image(images[0].path))
    start = time.process_time()
    for image in images:
        work(read_image(image.path))
    return (time.process_time() - start) / len(images)


def main() -> None:
    functions: list[Callable[[Bench], list[Row]]] = [
        animals,
        speed,
        parts,
        calibration,
        boxes,
        poses,
        backbones,
        detr,
    ]
    studies = {study.__name__: study for study in functions}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="+", choices=studies)
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs/deep_detectors"))
    parser.add_argument("--preset", default="dinov2", help="NAME of configs/detection/gdpm_NAME.py")
    args = parser.parse_args()
    bench = Bench(args.work_dir / args.preset, args.preset)
    for name in args.studies:
        print(tabulate(studies[name](bench), "keys", "github", ".2f"), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
