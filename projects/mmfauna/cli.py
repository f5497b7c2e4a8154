"""The `mmfauna` command."""

import argparse
import importlib
import pkgutil
from collections.abc import Sequence

from mmfauna import commands
from mmfauna_data.errors import entry_point


def build_parser() -> argparse.ArgumentParser:
    """A parser with one subcommand per module of `mmfauna.commands`."""
    parser = argparse.ArgumentParser(
        prog="mmfauna", description="Animal poses and detectors from labelled frames."
    )
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    for found in pkgutil.iter_modules(commands.__path__):
        command = importlib.import_module(f"{commands.__name__}.{found.name}")
        subparser = subparsers.add_parser(
            found.name.replace("_", "-"), help=command.__doc__, description=command.__doc__
        )
        command.add_arguments(subparser)
        subparser.set_defaults(run=command.run)
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    """Run one command. A user's mistake exits with status 2."""
    args = build_parser().parse_args(argv)
    with entry_point("mmfauna"):
        args.run(args)


if __name__ == "__main__":
    main()
