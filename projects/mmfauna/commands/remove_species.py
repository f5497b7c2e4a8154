"""Remove a species from a pose model. `restore` brings it back."""

import argparse

from mmfauna.options import add_model_option


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("species", metavar="NAME")
    add_model_option(parser)


def run(args: argparse.Namespace) -> None:
    from mmfauna.pose.info import remove_species

    print(remove_species(args.species, args.model))
