"""Take a pose model back to a step that `info` lists, or to the previous one."""

import argparse

from mmfauna.options import add_model_option


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_option(parser)
    parser.add_argument(
        "--step", type=int, metavar="N", help="default: the one that was current before"
    )


def run(args: argparse.Namespace) -> None:
    from mmfauna import restore

    print(restore(args.model, args.step))
