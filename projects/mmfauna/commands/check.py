"""Count a label file's animals, look for faults in it, and draw a contact sheet."""

import argparse
import secrets
import tempfile
from pathlib import Path

from mmfauna.options import add_label_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_label_options(parser)
    parser.add_argument(
        "--split",
        choices=("train", "val", "test"),
        default="train",
        help="the part to check, of a data set that has parts (default: train)",
    )
    parser.add_argument(
        "--sheet",
        type=Path,
        metavar="IMAGE",
        help="where to save the contact sheet (default: a temporary folder)",
    )


def run(args: argparse.Namespace) -> None:
    from mmfauna.pose.check import check
    from mmfauna_data.labels.overview import count_table, describe_flips

    spare = Path(tempfile.gettempdir(), f"mmfauna-{secrets.token_hex(4)}", "contact-sheet.jpg")
    sheet = args.sheet or spare
    report = check(
        args.labels, species=args.species, images=args.images, split=args.split, sheet=sheet
    )
    labels = report.labels
    if labels.split:
        print(f"Split: {labels.split}", end="\n\n")
    if labels.animals:
        print(count_table(labels), describe_flips(labels), sep="\n\n", end="\n\n")
    print("\n".join(report.findings) or "No faults found.")
    report.raise_if_untrainable()
    print(f"Animals that can be trained on: {len(report.usable.animals)}. Contact sheet: {sheet}")
