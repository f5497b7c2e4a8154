"""Estimate poses in images and videos."""

import argparse
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from mmfauna.options import add_search_options, search_from

if TYPE_CHECKING:
    from mmfauna.results import Results

_EXAMPLES = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs", nargs="*", type=Path, metavar="INPUT", help="images, videos or folders"
    )
    parser.add_argument(
        "--out",
        required=True,
        type=Path,
        metavar="FILE",
        help="the results: .json (COCO), .csv (DeepLabCut) or .slp (SLEAP)",
    )
    parser.add_argument(
        "--render", type=Path, metavar="PATH", help="draw the poses into a folder, video or image"
    )
    parser.add_argument(
        "--min-score",
        type=float,
        default=0.3,
        metavar="S",
        help="mark keypoints that score less as doubtful (default: %(default)s)",
    )
    parser.add_argument(
        "--boxes", type=Path, metavar="LABELS", help="take the images and boxes from a label file"
    )
    parser.add_argument(
        "--images", type=Path, metavar="FOLDER", help="where the images of --boxes are"
    )
    add_search_options(parser)


def run(args: argparse.Namespace) -> None:
    from mmfauna.inference.predict import predict

    results = predict(
        [*args.inputs, *filter(None, [args.images])],
        args.model,
        out=args.out,
        boxes=args.boxes,
        search=search_from(args),
        render=args.render,
        min_score=args.min_score,
        device=args.device,
    )
    _warn(results)
    print(f"Poses: {results.animals}. Frames: {results.frames}. Saved in {args.out}")


def _warn(results: "Results") -> None:
    from mmfauna_data.progress import notice

    if results.problems:
        notice(f"warning: Files with a fault: {len(results.problems)}, as above.")
    if results.empty:
        names = islice((p.picture.name for p in results if not p.animals), _EXAMPLES)
        more = ", ..." * (results.empty > _EXAMPLES)
        notice(f"warning: Frames with no animal ({results.empty}): {', '.join(names)}{more}")
    if results.identities > results.crowd:
        notice(
            f"There are {results.identities} identities, and at most {results.crowd} in a frame. "
            f"If the same animals come and go, --animals {results.crowd} joins their tracks."
        )
