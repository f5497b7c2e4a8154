"""Pick the K frames of unlabelled video that are most worth labelling."""

import argparse
from pathlib import Path

from mmfauna.options import add_search_options, search_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs", nargs="+", type=Path, metavar="INPUT", help="videos, images or folders"
    )
    parser.add_argument("-k", "--k", required=True, type=int, help="how many frames to pick")
    parser.add_argument(
        "--out",
        required=True,
        type=Path,
        metavar="PATH",
        help="a .slp file for SLEAP; or a DeepLabCut project to add to, or a new folder",
    )
    parser.add_argument(
        "--candidates",
        type=int,
        metavar="N",
        help="how many frames to pick among (default: five times K, and at least 200)",
    )
    add_search_options(parser)


def run(args: argparse.Namespace) -> None:
    from mmfauna.inference.suggest import suggest

    results = suggest(
        args.inputs,
        args.model,
        args.k,
        out=args.out,
        search=search_from(args),
        candidates=args.candidates,
        device=args.device,
    )
    for prediction in results:
        print(prediction.picture.name)
