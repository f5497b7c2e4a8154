"""Score a pose model on labels."""

import argparse
import json
from dataclasses import asdict

from mmfauna.options import (
    add_device_option,
    add_keypoint_map_option,
    add_label_options,
    add_model_option,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_label_options(parser)
    add = parser.add_argument
    add_model_option(parser)
    add("--keypoints", nargs="+", metavar="NAME", help="score only these, or 'paper' for its 17")
    add_keypoint_map_option(parser)
    add("--detector", metavar="D", help="what finds the animals of labels without boxes")
    add_device_option(parser)
    add("--json", action="store_true", help="print JSON in place of tables")


def run(args: argparse.Namespace) -> None:
    from mmfauna import evaluate

    options = {
        name: getattr(args, name)
        for name in ("species", "images", "keypoint_map", "detector", "device")
    }
    keypoints = "paper" if args.keypoints == ["paper"] else args.keypoints
    scores = evaluate(args.labels, args.model, keypoints=keypoints, **options)
    print(json.dumps(asdict(scores), indent=1) if args.json else scores)
