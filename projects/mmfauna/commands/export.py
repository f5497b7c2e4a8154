"""Write a model as ONNX, and as a config and checkpoint for MMPose."""

import argparse
from pathlib import Path

from mmfauna.options import add_model_option


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_option(parser)
    parser.add_argument(
        "--out",
        required=True,
        type=Path,
        metavar="DIR",
        help="the folder to write the files in",
    )


def run(args: argparse.Namespace) -> None:
    from mmfauna.pose.export import export

    print(*export(args.model, args.out), sep="\n")
