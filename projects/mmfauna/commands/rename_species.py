"""Give a species of a pose model another name."""

import argparse

from mmfauna.options import add_model_option


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD")
    parser.add_argument("new", metavar="NEW")
    add_model_option(parser)


def run(args: argparse.Namespace) -> None:
    from mmfauna.pose.info import rename_species

    print(rename_species(args.old, args.new, args.model))
