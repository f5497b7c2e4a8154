"""Command-line options that several commands share. Nothing heavy is imported here."""

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mmfauna.inference.finders.search import Search


_FILE_SUFFIXES = (".mp4", ".avi", ".mov", ".mkv", ".png", ".jpg", ".json", ".slp", ".csv", ".h5")


def _species(name: str) -> str:
    """`--species` takes every word up to the next option, so it would swallow a path after it."""
    is_path = os.path.exists(name) and any(sign in name for sign in "./\\")  # noqa: PTH110
    if is_path or name.lower().endswith(_FILE_SUFFIXES):
        raise argparse.ArgumentTypeError(
            f"{name} is a path, not a species. Put it before --species."
        )
    return name


def add_label_options(parser: argparse.ArgumentParser) -> None:
    """LABELS, and what `read_labels` takes with it."""
    parser.add_argument(
        "labels",
        type=Path,
        metavar="LABELS",
        help="a file or project: COCO, DeepLabCut, SLEAP, YOLO, CVAT, Label Studio or LabelMe",
    )
    parser.add_argument(
        "--species",
        nargs="+",
        type=_species,
        default=(),
        metavar="NAME",
        help="the species to use, or a name for the animals of a file that has none",
    )
    parser.add_argument(
        "--images", type=Path, metavar="FOLDER", help="where the images are, if not by the labels"
    )


def add_keypoint_map_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--keypoint-map",
        type=Path,
        metavar="FILE",
        help="the labels' keypoint names to the model's",
    )


def add_model_option(parser: argparse.ArgumentParser, meaning: str = "a model folder") -> None:
    parser.add_argument("--model", required=True, type=Path, metavar="DIR", help=meaning)


def add_device_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device", help="cpu, cuda, cuda:N or mps (default: a GPU that works, or else the CPU)"
    )


def add_search_options(parser: argparse.ArgumentParser) -> None:
    """The model, and how its animals are found."""
    add_model_option(parser)
    add_device_option(parser)
    group = parser.add_argument_group("finding the animals (by default, as suits the model)")
    group.add_argument(
        "--detector",
        metavar="D",
        help="a detector file, an MMDetection config, a Hub model, or 'frame' for the whole frame",
    )
    group.add_argument(
        "--detector-checkpoint", metavar="FILE", help="the weights for an MMDetection config"
    )
    group.add_argument("--threshold", type=float, metavar="T", help="the lowest score of a box")
    group.add_argument(
        "--species", nargs="+", type=_species, default=(), metavar="NAME", help="what to look for"
    )
    group.add_argument("--animals", type=int, metavar="N", help="the most animals in one frame")


def search_from(args: argparse.Namespace) -> "Search":
    """What the options of `add_search_options` ask for."""
    from mmfauna.inference.finders.search import Search

    return Search(
        detector=args.detector,
        checkpoint=args.detector_checkpoint,
        threshold=args.threshold,
        species=args.species,
        animals=args.animals,
    )
