"""Find animals in images with a trained detector."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs", nargs="+", type=Path, metavar="INPUT", help="images, their folders, or videos"
    )
    parser.add_argument(
        "--model",
        action="append",
        required=True,
        type=Path,
        metavar="FILE",
        help="a detector file or a voc-release5 .mat model; repeat it to run several HOG models",
    )
    parser.add_argument("--out", required=True, type=Path, metavar="FILE", help="a COCO .json file")
    parser.add_argument(
        "--threshold",
        type=float,
        metavar="T",
        help="the lowest score to report: a probability for calibrated models, else a margin",
    )
    parser.add_argument("--no-box-regression", action="store_true", help="report the root window")
    parser.add_argument("--render", type=Path, metavar="DIR", help="draw the evidence into DIR")
    parser.add_argument("--draw-model", type=Path, metavar="IMAGE", help="draw the model's filters")
    parser.add_argument(
        "--device", help="cpu, cuda, cuda:N or mps (default: cpu with HOG, else a GPU that works)"
    )
    parser.add_argument("--threads", type=int, metavar="N", help="images worked on at once")


def run(args: argparse.Namespace) -> None:
    from mmfauna.detection import detect
    from mmfauna_data.progress import notice

    results = detect(
        args.inputs,
        args.model,
        out=args.out,
        threshold=args.threshold,
        box_regression=not args.no_box_regression,
        render=args.render,
        draw_model=args.draw_model,
        device=args.device,
        threads=args.threads,
    )
    if results.problems:
        notice(f"warning: Files with a fault: {len(results.problems)}, as above.")
    print(f"{results}: {args.out}")
