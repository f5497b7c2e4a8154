"""Score a pose model on labels."""

import argparse
import json
from dataclasses import asdict
from pathlib import Path

from mmfauna.options import add_label_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_label_options(parser)
    add = parser.add_argument
    add("--model", required=True, type=Path, metavar="DIR", help="a model folder")
    add("--keypoints", nargs="+", metavar="NAME", help="score only these, or 'paper' for its 17")
    add(
        "--keypoint-map",
        type=Path,
        metavar="FILE",
        help="the labels' keypoint names to the model's",
    )
    add("--device", help="cpu or cuda (default: a GPU if there is one)")
    add("--json", action="store_true", help="print JSON in place of tables")


def run(args: argparse.Namespace) -> None:
    from mmfauna import evaluate

    options = {
        name: getattr(args, name) for name in ("species", "images", "keypoint_map", "device")
    }
    keypoints = "paper" if args.keypoints == ["paper"] else args.keypoints
    scores = evaluate(args.labels, args.model, keypoints=keypoints, **options)
    print(json.dumps(asdict(scores), indent=1) if args.json else scores)
