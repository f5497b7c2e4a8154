"""Finding animals in images and videos with a trained detector."""

import hashlib
import math
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, nullcontext
from pathlib import Path

import numpy as np

from glvm_det.parts import drawing
from glvm_det.parts.detector import Detection, Detector
from glvm_det.parts.storage import detector_to_bytes, load_detector
from mmfauna.detection.files import DetectFiles
from mmfauna.detection.results import (
    DetectedImage,
    DetectedImages,
    decode_detections,
    detections_as_coco,
    encode_detections,
)
from mmfauna.results.coco import write_coco_file
from mmfauna_data.cores import usable_cores
from mmfauna_data.errors import UserError
from mmfauna_data.frames import Frame, FrameSource, Inputs, as_paths
from mmfauna_data.images import write_image
from mmfauna_data.journal import Journal, job_key, open_journal
from mmfauna_data.outputs import writing_output
from mmfauna_data.progress import notice, progress
from mmfauna_runtime.devices import choose_device

_PIXELS_IN_FLIGHT = 32_000_000
"""No further image is started while those in progress have this many pixels. It bounds memory."""


def open_detector(*paths: str | Path, device: str | None = None) -> Detector:
    """Open detector files or voc-release5 models as one detector, with one pyramid for all.

    By default HOG runs on the CPU, without PyTorch, and a backbone on any GPU that works.
    """
    first, *others = map(load_detector, paths)
    models = first.models
    for path, other in zip(paths[1:], others, strict=True):
        if other.features != first.features:
            raise UserError(f"{path} has other features than {paths[0]}. Run them one by one.")
        if twice := {model.name for model in models} & set(other.names):
            raise UserError(f"{path} finds {min(twice)!r}, as an earlier model does. Drop one.")
        models += other.models
    if device in (None, "cpu") and not first.features.uses_torch:
        return Detector(first.features, models)
    device = str(choose_device(device))
    return Detector(first.features.to(device), models, device=device)


def detect(
    images: Inputs,
    detector: Detector | Inputs,
    *,
    out: str | Path | None = None,
    threshold: float | None = None,
    box_regression: bool = True,
    render: str | Path | None = None,
    draw_model: str | Path | None = None,
    device: str | None = None,
    threads: int | None = None,
) -> DetectedImages:
    """Give the detections of each image, in order. A damaged file is reported and left out.

    Args:
        images: Image files, folders of them, and videos.
        detector: From ``open_detector``, or the one or more files to open.
        out: A COCO file to write. If the call is interrupted, the same call goes on from the
            images that were finished.
        threshold: The lowest score to report, in place of each class's own.
        box_regression: False reports the root window.
        render: A folder to draw each image's detections in.
        draw_model: An image file to draw the detector's filters in.
        device: Where to run detector files, as in ``open_detector``.
        threads: Images worked on at once. By default one per core with HOG, and one with a
            backbone, which has threads of its own.
    """
    if threshold is not None and math.isnan(threshold):
        raise UserError("--threshold is not a number. Give one, or leave it out.")
    if threads is not None and threads < 1:
        raise UserError("--threads is below 1. Give more, or leave it out.")
    if isinstance(detector, Detector) and device is not None:
        raise UserError("The detector is open already. Give the device to open_detector.")
    models = [] if isinstance(detector, Detector) else as_paths(detector)
    files = DetectFiles(images, models, out=out, render=render, draw_model=draw_model)
    opened = detector if isinstance(detector, Detector) else open_detector(*models, device=device)
    threads = threads or (1 if opened.features.uses_torch else usable_cores())
    if files.draw_model:
        _write_picture(files.draw_model, drawing.draw_model(opened))

    def search(pixels: np.ndarray) -> list[Detection]:
        return opened.detect(pixels, threshold, box_regression, limit=None)

    settings: list[object] = [threshold, box_regression, opened.device]
    if files.out and not models:
        settings.append(hashlib.sha256(detector_to_bytes(opened)).hexdigest())
    job = job_key([settings, models], models)
    source = files.source
    results = DetectedImages(opened.names, source.problems)
    with (
        open_journal(files.out, job) if files.out else nullcontext() as journal,
        closing(_search_all(source, search, threads, journal)) as searched,
    ):
        for frame, detections in progress(searched, "Detecting", source.estimated_length()):
            picture = frame.picture
            size = picture.width, picture.height
            results.append(DetectedImage(picture.path, *size, detections, frame.number))
            if drawn := files.render_path(picture.path, frame.number):
                _write_picture(drawn, drawing.draw_detections(frame.pixels, detections))
        if not results:
            raise UserError(" ".join(["No image could be searched.", *source.problems[:1]]))
        if files.out:
            with writing_output(files.out) as partial:
                write_coco_file(partial, **detections_as_coco(results, results.names))
    return results


def _search_all(
    source: FrameSource,
    search: Callable[[np.ndarray], list[Detection]],
    threads: int,
    journal: Journal | None,
) -> Generator[tuple[Frame, list[Detection]], None, None]:
    """Yield each frame with its detections, in order, from the journal or else from a thread."""
    waiting: deque[tuple[Frame, str, Future[list[Detection]]]] = deque()

    def has_room(frame: Frame) -> bool:
        frames = [frame, *(other for other, _, _ in waiting)]
        pixels = sum(one.picture.width * one.picture.height for one in frames)
        return len(waiting) < 2 * threads and pixels <= _PIXELS_IN_FLIGHT

    def finish_oldest() -> Iterator[tuple[Frame, list[Detection]]]:
        frame, key, future = waiting.popleft()
        if isinstance(error := future.exception(), UserError):
            with source.surviving():
                raise UserError(f"{frame.picture.path}: {error}")
            return
        if journal is not None and key not in journal:
            journal[key] = encode_detections(future.result())
        yield frame, future.result()

    if journal:
        notice(f"Going on from the {len(journal)} images that an earlier run finished.")
    pool = ThreadPoolExecutor(threads)
    try:
        for frame in source.frames():
            while waiting and not has_room(frame):
                yield from finish_oldest()
            # The key changes with the file, so an image that was replaced is searched again.
            key = job_key(frame.picture.name, [frame.picture.path])
            if journal is not None and key in journal:
                waiting.append((frame, key, pool.submit(decode_detections, journal[key])))
            else:
                waiting.append((frame, key, pool.submit(search, frame.pixels)))
        while waiting:
            yield from finish_oldest()
    finally:
        pool.shutdown(cancel_futures=True)


def _write_picture(path: Path, pixels: np.ndarray) -> None:
    with writing_output(path) as partial:
        write_image(partial, pixels)
