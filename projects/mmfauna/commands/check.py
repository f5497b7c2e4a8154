"""Count a label file's animals, look for faults in it, and draw a contact sheet."""

import argparse
import tempfile
from pathlib import Path

from mmfauna.options import add_label_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_label_options(parser)
    parser.add_argument(
        "--sheet",
        type=Path,
        metavar="IMAGE",
        help="where to save the contact sheet (default: a temporary folder)",
    )


def run(args: argparse.Namespace) -> None:
    from mmfauna_data.drawing import contact_sheet
    from mmfauna_data.images import write_image
    from mmfauna_data.labels import read_labels
    from mmfauna_data.labels.check import check_labels
    from mmfauna_data.labels.overview import count_table, sample_animals
    from mmfauna_data.paths import refuse_overwrite

    labels = read_labels(args.labels, species=args.species, images=args.images)
    refuse_overwrite([args.sheet], labels.files)
    report = check_labels(labels)
    print(count_table(labels), labels.skeleton.describe_flips(), sep="\n\n", end="\n\n")
    print("\n".join(report.findings) or "No faults found.")
    report.raise_if_untrainable()
    sheet = args.sheet or Path(tempfile.mkdtemp(prefix="mmfauna-"), "contact-sheet.jpg")
    write_image(sheet, contact_sheet(sample_animals(report.usable), labels.skeleton))
    print(f"Animals that can be trained on: {len(report.usable.animals)}. Contact sheet: {sheet}")
