"""Find animals in images with a trained detector."""

import argparse
import math
from collections import Counter
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", type=Path, metavar="INPUT", help="images or folders")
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
    parser.add_argument("--device", default="cpu", help="cpu (the default) or cuda")
    parser.add_argument("--threads", type=int, metavar="N", help="images worked on at once")


def run(args: argparse.Namespace) -> None:
    from glvm_det.parts.drawing import draw_detections, draw_model
    from mmfauna.detection import detect, detections_as_coco, open_detector
    from mmfauna_data.files import write_json
    from mmfauna_data.images import find_images, read_image, write_image
    from mmfauna_data.paths import mirrored
    from mmfauna_data.progress import progress

    paths = list(dict.fromkeys(find_images(args.inputs)))
    renders = mirrored(paths, args.render) if args.render and paths else {}
    _check(args, paths, list(renders.values()))
    detector = open_detector(*args.model, device=args.device)
    if args.draw_model:
        write_image(args.draw_model, draw_model(detector))
    found = detect(
        paths,
        detector,
        threshold=args.threshold,
        box_regression=not args.no_box_regression,
        threads=args.threads,
    )
    images = []
    for image in progress(found, "Detecting", len(paths)):
        images.append(image)
        if renders:
            picture = draw_detections(read_image(image.path), image.detections)
            write_image(renders[image.path], picture)
    write_json(args.out, detections_as_coco(images, detector.names), indent=None)
    counts = Counter(detection.name for image in images for detection in image.detections)
    summary = ", ".join(f"{counts[name]} {name}" for name in detector.names)
    print(f"Found {summary} in {len(images)} image{'s' * (len(images) != 1)}: {args.out}")


def _check(args: argparse.Namespace, paths: list[Path], renders: list[Path]) -> None:
    """Refuse, before the work, whatever would stop it halfway or overwrite an input."""
    from mmfauna_data.errors import UserError
    from mmfauna_data.images import image_size
    from mmfauna_data.paths import refuse_overwrite, require_writable

    if not paths:
        raise UserError(f"There are no images in {args.inputs[0]}. Name images or their folder.")
    if args.out.suffix.lower() != ".json" or args.out.is_dir():
        raise UserError(f"{args.out} is not a .json file. End --out in .json.")
    if args.threshold is not None and math.isnan(args.threshold):
        raise UserError("--threshold is not a number. Give one, or leave it out.")
    if args.threads is not None and args.threads < 1:
        raise UserError("--threads is below 1. Give more, or leave it out.")
    refuse_overwrite([args.out, args.draw_model, *renders], [*paths, *args.model])
    require_writable(args.out)
    for path in paths:
        image_size(path)
