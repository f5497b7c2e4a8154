"""Create a detector from boxes or pose labels, or teach it another class."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("labels", type=Path, metavar="LABELS", help="a VOC split file, or labels of boxes or poses")
    add("--class", dest="name", required=True, metavar="NAME", help="the class to learn")
    add("--model", required=True, type=Path, metavar="FILE", help="the file to create or add to")
    add("--images", type=Path, metavar="FOLDER", help="where the images are, if not by the labels")
    add("--config", type=Path, metavar="F", help="a config to train by")
    add("--replace", action="store_true", help="learn again a class that the file has")
    add("--seed", type=int, default=0, metavar="N", help="seeds every random choice")
    add("--device", help="cpu, cuda, cuda:N or mps (default: a GPU that works, or else the CPU)")


def run(args: argparse.Namespace) -> None:
    from mmfauna.detection.learn import learn_detector

    names = ("images", "config", "replace", "seed", "device")
    options = {name: getattr(args, name) for name in names}
    print(learn_detector(args.labels, args.name, args.model, **options))
