"""Delete earlier steps of a pose model for good, to free their space."""

import argparse

from mmfauna.options import add_model_option


def add_arguments(parser: argparse.ArgumentParser) -> None:
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument(
        "--steps", nargs="+", type=int, default=(), metavar="N", help="the steps to delete"
    )
    which.add_argument(
        "--keep", type=int, metavar="N", help="keep N steps: the current one and the newest others"
    )
    add_model_option(parser)


def run(args: argparse.Namespace) -> None:
    from mmfauna.pose.info import prune

    print(prune(args.model, args.steps, keep=args.keep))
