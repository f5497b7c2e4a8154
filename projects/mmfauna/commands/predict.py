"""Estimate poses in images and videos."""

import argparse
import re
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmfauna.options import add_search_options, search_from
from mmfauna_data.errors import UserError

if TYPE_CHECKING:
    from mmfauna.results import Results

_EXAMPLES = 5
_STATUS_LINES = {
    "written": "Written",
    "finished": "Finished before",
    "kept": "Left as they are",
    "busy": "Being done by another process",
    "unreadable": "Unreadable",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs", nargs="*", type=Path, metavar="INPUT", help="images, videos or folders"
    )
    parser.add_argument(
        "--out",
        required=True,
        type=Path,
        metavar="PATH",
        help="the results: .json (COCO), .csv or .h5 (DeepLabCut), .slp (SLEAP), "
        "or a folder for one file a video",
    )
    parser.add_argument(
        "--format",
        choices=("csv", "h5", "json", "slp"),
        help="that of the files, if --out is a folder (default: csv)",
    )
    parser.add_argument(
        "--frames",
        type=_frame_range,
        default=(0, None),
        metavar="START:STOP",
        help="only these frames of each video, counted from 0, without STOP",
    )
    parser.add_argument(
        "--workers", type=int, metavar="N", help="processes to use (default: one for each core)"
    )
    parser.add_argument(
        "--render", type=Path, metavar="PATH", help="draw the poses into a folder, video or image"
    )
    parser.add_argument(
        "--report",
        nargs="?",
        type=Path,
        const=True,
        metavar="PAGE",
        help="write an .html page about each video (default: beside the results)",
    )
    parser.add_argument(
        "--min-score",
        type=float,
        default=0.3,
        metavar="S",
        help="mark keypoints that score less as doubtful (default: %(default)s)",
    )
    parser.add_argument(
        "--smooth",
        type=int,
        default=0,
        metavar="FRAMES",
        help="smooth each keypoint's path over this odd number of frames",
    )
    parser.add_argument(
        "--fill-gaps",
        type=int,
        default=0,
        metavar="FRAMES",
        help="interpolate keypoints that are missing for up to this many frames",
    )
    parser.add_argument(
        "--boxes", type=Path, metavar="LABELS", help="take the images and boxes from a label file"
    )
    parser.add_argument(
        "--images", type=Path, metavar="FOLDER", help="where the images of --boxes are"
    )
    add_search_options(parser)


def run(args: argparse.Namespace) -> None:
    from mmfauna.inference.folder import names_folder
    from mmfauna_data.progress import notice

    inputs = [*args.inputs, *filter(None, [args.images])]
    if not inputs and not args.boxes and args.species and Path(args.species[-1]).exists():
        raise UserError(f"{args.species[-1]} is a path, not a species. Put it before --species.")
    shared = ("frames", "smooth", "fill_gaps", "min_score", "render", "report", "device", "workers")
    options = {name: getattr(args, name) for name in shared} | {"search": search_from(args)}
    try:
        if names_folder(args.out) and not args.boxes:
            _run_folder(args, inputs, options)
        else:
            _run_file(args, inputs, options)
    except KeyboardInterrupt:
        notice("Stopped. The same command goes on from the frames that were finished.")
        raise


def _run_file(args: argparse.Namespace, inputs: list[Path], options: dict[str, Any]) -> None:
    from mmfauna.inference.predict import predict

    if args.format and args.out.suffix.lower() != f".{args.format}":
        raise UserError(f"--format is for a folder. The suffix of {args.out} gives its format.")
    if args.report is True:
        options["report"] = args.out.with_suffix(".html")
    results = predict(inputs, args.model, out=args.out, boxes=args.boxes, **options)
    _warn(results)
    print(f"Poses: {results.animals}. Frames: {results.frames}. Saved in {args.out}")
    if options["report"]:
        print(f"Report: {options['report']}")


def _run_folder(args: argparse.Namespace, inputs: list[Path], options: dict[str, Any]) -> None:
    from mmfauna.inference.folder import predict_folder
    from mmfauna_data.progress import notice

    if args.report is True:
        options["report"] = args.out
    outcomes = predict_folder(inputs, args.model, args.out, format=args.format or "csv", **options)
    for outcome in outcomes:
        if outcome.status == "kept":
            notice(
                f"warning: {outcome.out} is not known as an unchanged result of MMFauna, so it is "
                "left as it is. Delete it to have it made again."
            )
    counts = Counter[str](outcome.status for outcome in outcomes)
    lines = [f"{line}: {counts[key]}." for key, line in _STATUS_LINES.items() if key in counts]
    print(*lines, f"Saved in {args.out}")


def _frame_range(text: str) -> tuple[int, int | None]:
    if not (match := re.fullmatch(r"([0-9]*):([0-9]*)", text)):
        raise argparse.ArgumentTypeError(f"{text} is not START:STOP, such as 0:1000 or 500:")
    return int(match[1] or 0), int(match[2]) if match[2] else None


def _warn(results: "Results") -> None:
    from mmfauna_data.progress import notice

    if results.problems:
        notice(f"warning: Files with a fault: {len(results.problems)}, as above.")
    if results.empty:
        names = islice((p.picture.name for p in results if not p.animals), _EXAMPLES)
        more = ", ..." if results.empty > _EXAMPLES else ""
        notice(f"warning: Frames with no animal ({results.empty}): {', '.join(names)}{more}")
    if results.identities > (most := results.most_animals):
        notice(
            f"There are {results.identities} identities, and at most {most} in a frame. "
            f"If the same animals come and go, --animals {most} joins their tracks."
        )
