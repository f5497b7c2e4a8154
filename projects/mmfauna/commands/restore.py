"""Take a pose model back to its previous step. Run it again to undo that."""

import argparse

from mmfauna.options import add_model_option


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_option(parser)


def run(args: argparse.Namespace) -> None:
    from mmfauna import restore

    print(restore(args.model))
