"""HOG detection speed beside FFLD2, on the same images, model, pyramid and threads.

Both programs decode the JPEG files, compute 10 levels an octave, score the voc-release5 models and
suppress overlaps. Start-up is left out of both: for FFLD2, the time is the one that it reports.
"""

import argparse
import os
import re
import subprocess
import tempfile
import time
import tracemalloc
from pathlib import Path
from statistics import median

import numpy as np
from PIL import Image
from tabulate import tabulate

from glvm_det.parts.detector import Detector
from glvm_det.parts.model import PartModel
from mmfauna.detection import detect, open_detector
from mmfauna_data.images import read_image

DATA = Path(os.environ.get("MMFAUNA_DATA", "data")).resolve()
VOC = DATA / "VOCdevkit/VOC2007"
MODELS = DATA / "dpm-release5/models"
THRESHOLD = -1.0  # FFLD2's default


def ffld2_model(model: PartModel) -> str:
    """Write a model in FFLD2's text format, which adds its deformation terms to the score."""
    lines = [str(len(model.views))]
    for view in model.views:
        lines.append(f"{1 + len(view.parts)} {view.bias}")
        filters = [(view.root, (0, 0), np.zeros(4))]
        filters += [(part.filter, part.anchor, -part.deformation) for part in view.parts]
        for weights, (y, x), deformation in filters:
            lines.append(" ".join(map(str, [*weights.shape, x, y, 0, *deformation, 0, 0])))
            lines.append(" ".join(map(str, weights.ravel())))
    return "\n".join(lines) + "\n"


def time_ffld2(binary: Path, model: PartModel, images: list[Path], threads: int) -> float:
    """Give FFLD2's seconds for the images. It keeps its FFT plans beside the binary."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "JPEGImages").mkdir()
        (folder / "Annotations").mkdir()
        split = folder / "ImageSets/Main/split.txt"
        split.parent.mkdir(parents=True)
        split.write_text("".join(f"{index:06}\n" for index in range(len(images))))
        for index, path in enumerate(images):
            (folder / f"JPEGImages/{index:06}.jpg").symlink_to(path)
            with Image.open(path) as image:
                size = f"<width>{image.width}</width><height>{image.height}</height>"
            (folder / f"Annotations/{index:06}.xml").write_text(
                f"<annotation><filename>{index:06}.jpg</filename>"
                f"<size>{size}<depth>3</depth></size></annotation>"
            )
        (folder / "model.txt").write_text(ffld2_model(model))
        options = ["-m", folder / "model.txt", "-n", model.name, "-e", 10]
        output = subprocess.run(
            [binary, *map(str, options), split],
            cwd=binary.parent,
            env={**os.environ, "OMP_NUM_THREADS": str(threads)},
            capture_output=True,
            text=True,
            check=True,
        ).stdout
    return int(re.findall(r"100\.0% \((\d+) ms\)", output)[-1]) / 1000


def time_ours(detector: Detector, images: list[Path], threads: int) -> float:
    start = time.perf_counter()
    list(detect(images, detector, threshold=THRESHOLD, threads=threads))
    return time.perf_counter() - start


def spread(values: list[float]) -> str:
    return f"{median(values):.3g} ({min(values):.3g} to {max(values):.3g})"


def compare(
    detector: Detector, images: list[Path], threads: int, ffld2: Path | None, repeats: int
) -> list[str]:
    """Give our images a second, FFLD2's and their ratio, from runs that take turns."""
    ours, theirs = [], []
    for _ in range(repeats):
        ours.append(len(images) / time_ours(detector, images, threads))
        if ffld2:  # it takes one class at a time
            seconds = sum(time_ffld2(ffld2, model, images, threads) for model in detector.models)
            theirs.append(len(images) / seconds)
    cells = [spread(rates) for rates in (ours, theirs) if rates]
    return [*cells, f"{median(ours) / median(theirs):.1f}x"] if theirs else cells


def peak_megabytes(detector: Detector, path: Path) -> float:
    """Give the most memory that one detection holds, in NumPy's and numba's arrays."""
    image = read_image(path)
    tracemalloc.start()
    detector.detect(image, THRESHOLD)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def mosaic(images: list[Path], side: int, path: Path) -> Path:
    """Tile ``side`` x ``side`` pictures of 500x375, so that detail grows with the pixels."""
    picture = Image.new("RGB", (500 * side, 375 * side))
    for index in range(side * side):
        tile = Image.fromarray(read_image(images[index % len(images)])).resize((500, 375))
        picture.paste(tile, (index % side * 500, index // side * 375))
    picture.save(path, quality=92)
    return path


def size_rows(
    detector: Detector, images: list[Path], ffld2: Path | None, repeats: int
) -> list[list[str]]:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for side in (1, 2, 4):
            path = mosaic(images, side, Path(folder, f"{side}.jpg"))
            speeds = compare(detector, [path] * (4 // side), 1, ffld2, repeats)
            memory = f"{peak_megabytes(detector, path):.0f}"
            rows.append([f"{500 * side}x{375 * side}", memory, *speeds])
    return rows


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["threads", "classes", "sizes"])
    parser.add_argument("--ffld2", type=lambda path: Path(path).resolve(), help="its test program")
    parser.add_argument("--images", type=int, default=20, help="how many to draw from VOC val")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args(argv)
    names = (VOC / "ImageSets/Main/val.txt").read_text().split()
    chosen = np.random.default_rng(0).choice(names, args.images, replace=False)
    images = [VOC / f"JPEGImages/{name}.jpg" for name in chosen]
    models = sorted(MODELS.glob("*.mat" if args.study == "classes" else "horse*.mat"))
    detector = open_detector(*models)
    time_ours(detector, images[:1], 1)
    peer = args.ffld2, args.repeats
    speeds = ["Images/s", "FFLD2", "Ratio"] if args.ffld2 else ["Images/s"]
    if args.study == "sizes":
        headers, rows = ["Size", "Peak MB", *speeds], size_rows(detector, images, *peer)
    else:
        counts = (1, 2) if args.study == "threads" else (1,)
        rows = [[str(threads), *compare(detector, images, threads, *peer)] for threads in counts]
        headers = ["Threads", *speeds]
    print(f"{len(detector.models)} of the voc-release5 models, {len(images)} images")
    print(tabulate(rows, headers, "github", disable_numparse=True))


if __name__ == "__main__":
    main()
