"""Pick the K labelled animals whose poses differ most."""

import argparse
from pathlib import Path

from mmfauna.options import add_label_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_label_options(parser)
    parser.add_argument("-k", "--k", required=True, type=int, help="how many animals to pick")
    parser.add_argument("--out", type=Path, metavar="FILE", help="save them as a COCO .json file")
    parser.add_argument("--sheet", type=Path, metavar="IMAGE", help="draw them on a contact sheet")


def run(args: argparse.Namespace) -> None:
    from mmfauna.pose.select import select
    from mmfauna_data.drawing import contact_sheet
    from mmfauna_data.images import write_image
    from mmfauna_data.labels import read_labels
    from mmfauna_data.labels.formats.coco_writer import write_labels
    from mmfauna_data.paths import refuse_overwrite

    labels = read_labels(args.labels, species=args.species, images=args.images)
    refuse_overwrite([args.out, args.sheet], labels.files)
    picked = select(labels, args.k)
    if args.out:
        write_labels(picked, args.out)
    if args.sheet:
        write_image(args.sheet, contact_sheet(picked.animals, picked.skeleton))
    for animal in picked.animals:
        box = " ".join(f"{edge:.0f}" for edge in animal.box)
        print(animal.picture.name, animal.species, box, sep="\t")
