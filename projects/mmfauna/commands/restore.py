"""Take a pose model back to its previous step. Run it again to undo that."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", required=True, type=Path, metavar="DIR", help="a model folder")


def run(args: argparse.Namespace) -> None:
    from mmfauna import restore

    print(restore(args.model))
