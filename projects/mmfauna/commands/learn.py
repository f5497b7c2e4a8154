"""Create a pose model from labels, or teach it more species."""

import argparse
from pathlib import Path

from mmfauna.options import (
    add_device_option,
    add_keypoint_map_option,
    add_label_options,
    add_model_option,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_label_options(parser)
    add = parser.add_argument
    add_model_option(parser, "the folder to create or add to")
    add(
        "--memory",
        type=int,
        metavar="N",
        help="exemplars to keep in all (default: as before, or 100)",
    )
    add("--val", type=Path, metavar="LABELS", help="labels to score on, so that none are held out")
    add_keypoint_map_option(parser)
    add(
        "--recipe",
        choices=("photo", "footage"),
        help="for a new species (default: as suits its labels)",
    )
    add("--config", type=Path, metavar="F", help="a config to train by")
    add("--seed", type=int, default=0, metavar="N")
    add_device_option(parser)


def run(args: argparse.Namespace) -> None:
    from mmfauna import learn

    names = (
        "species",
        "memory",
        "val",
        "images",
        "keypoint_map",
        "config",
        "recipe",
        "seed",
        "device",
    )
    print(learn(args.labels, args.model, **{name: getattr(args, name) for name in names}))
