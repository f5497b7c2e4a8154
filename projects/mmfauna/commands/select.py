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

    picked = select(
        args.labels,
        args.k,
        species=args.species,
        images=args.images,
        out=args.out,
        sheet=args.sheet,
    )
    for animal in picked.animals:
        box = " ".join(f"{edge:.0f}" for edge in animal.box)
        print(animal.picture.name, animal.species, box, sep="\t")
