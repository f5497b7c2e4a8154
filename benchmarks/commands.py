"""Time every `mmfauna` command, cold and warm, on a small and a large input.

    python benchmarks/commands.py DATA MODEL [--only predict detect]

MODEL is a model folder that has learned sheep last, and is not changed. A cold run has no compiled
kernels and no cached features, as after installing. Downloads are left out.
"""

import argparse
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from glvm_det.datasets.coco import write_coco_boxes
from glvm_det.datasets.voc import read_voc_split
from mmfauna_data.labels import read_labels
from mmfauna_data.labels.formats.coco_writer import write_labels
from timing import command
from video import write_video

Case = tuple[str, list[object]]


def label_cases(data: Path, out: Path) -> Iterator[Case]:
    """These leave `few.json`, of ten sheep, beside `out`."""
    train, few = data / "animalpose/train.json", out.with_name("few.json")
    sheep = read_labels(train, species=["sheep"])
    write_labels(sheep.keeping(sheep.animals[:10]), few)
    for size, labels, k in (("10 animals", few, 5), ("874 animals", train, 100)):
        yield size, ["check", labels, "--sheet", out / "sheet.jpg"]
        yield size, ["select", labels, "-k", k]


def pose_cases(data: Path, model: Path, out: Path) -> Iterator[Case]:
    """`out` holds a fresh copy of the model for each run."""
    train, val = data / "animalpose/train.json", data / "animalpose/val.json"
    few = out.with_name("few.json")
    yield "versions", ["info"]
    yield "a model", ["info", "--model", model]
    yield "a model", ["restore", "--model", out / "model"]
    yield "a model", ["export", "--model", model, "--out", out / "exported"]
    yield "10 animals, a new model", ["learn", few, "--model", out / "new"]
    sheep = ["learn", train, "--species", "sheep", "--model", out / "model"]
    yield "186 animals, a further step", sheep
    predict = ["predict", "--model", model, "--out", out / "poses.json"]
    for size, labels in (("10 animals", few), ("220 animals", val)):
        yield size, ["evaluate", labels, "--model", model]
        yield f"{size}, --boxes", [*predict, "--boxes", labels]
    images = [picture.path for picture in read_labels(val).pictures]
    yield "1 image, DETR", [*predict, images[0]]
    yield "20 images, DETR", [*predict, *images[:20]]
    for frames in (20, 10_000):
        write_video(video := out.with_name(f"{frames}.mp4"), frames)
        options = ["--model", model, "--detector", "frame", "-k", 10, "--out", out / "frames.slp"]
        yield f"{frames:,} generated frames", ["suggest", video, *options]


def detector_cases(data: Path, out: Path) -> Iterator[Case]:
    sets = data / "VOCdevkit/VOC2007/ImageSets/Main"
    train, val = read_voc_split(sets / "train.txt"), read_voc_split(sets / "val.txt")
    horses = [image for image in train if len(image.boxes_of("horse", difficult=False))]
    others = [image for image in train if not image.is_of("horse").any()]
    for half in (5, 50):
        write_coco_boxes(boxes := out.with_name("boxes.json"), horses[:half] + others[:half])
        options = ["--class", "horse", "--model", out / "horse"]
        yield f"{2 * half} images", ["learn-detector", boxes, *options]
    hog = data / "dpm-release5/models/horse_final.mat"
    detectors = [("HOG", hog, len(val))]
    if (out / "horse").exists():
        detectors.append(("DINOv2", Path(shutil.copy(out / "horse", out.parent)), 20))
    for name, detector, most in detectors:
        for count in (1, most):
            images = [image.path for image in val[:count]]
            options = ["--model", detector, "--out", out / "found.json"]
            yield f"{count} image{'s' * (count > 1)}, {name}", ["detect", *images, *options]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("model", type=Path)
    parser.add_argument("--only", nargs="+", metavar="COMMAND")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        out, caches = Path(scratch, "out"), Path(scratch, "caches")
        groups = (
            [("", ["--help"])],
            label_cases(args.data, out),
            pose_cases(args.data, args.model, out),
            detector_cases(args.data, out),
        )
        print("| Command | Input | Cold, s | Warm, s | Peak MiB |")
        print("| --- | --- | ---: | ---: | ---: |")
        for size, arguments in (case for group in groups for case in group):
            if args.only and arguments[0] not in args.only:
                continue
            shutil.rmtree(caches, ignore_errors=True)
            costs = []
            for _ in range(2):
                shutil.rmtree(out, ignore_errors=True)
                shutil.copytree(args.model, out / "model")
                costs.append(command(*arguments, MMFAUNA_CACHE=caches, NUMBA_CACHE_DIR=caches))
            times = " | ".join(f"{cost.seconds:.2f}" for cost in costs)
            print(f"| `{arguments[0]}` | {size} | {times} | {costs[1].mebibytes:.0f} |", flush=True)


if __name__ == "__main__":
    main()
