"""Write a model as ONNX, and as a config and checkpoint for MMPose."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", required=True, type=Path, metavar="DIR", help="a model folder")
    parser.add_argument(
        "--out",
        required=True,
        type=Path,
        metavar="DIR",
        help="the folder for pose.onnx, pose.py and pose.pth",
    )


def run(args: argparse.Namespace) -> None:
    from mmfauna.exporting import export

    print(*export(args.model, args.out), sep="\n")
