"""Poses in images and videos: find the animals, estimate, follow, draw."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

from mmfauna.inference.estimate import Posed, estimate, open_predictor
from mmfauna.inference.finders.search import Search, choose_finder
from mmfauna.inference.finders.simple import labelled
from mmfauna.inference.renderer import Renderer
from mmfauna.inference.tracker import Tracker
from mmfauna.results import Prediction, Results, check_destination
from mmfauna_data.drawing import MIN_SCORE
from mmfauna_data.errors import UserError
from mmfauna_data.frames import FrameSource, Inputs, as_paths
from mmfauna_data.labels import Labels, read_labels
from mmfauna_data.pictures import VideoFrame
from mmfauna_data.progress import notice, progress


def predict(
    inputs: Inputs,
    model: str | Path,
    *,
    out: str | Path | None = None,
    boxes: str | Path | None = None,
    search: Search | None = None,
    render: str | Path | None = None,
    min_score: float = MIN_SCORE,
    device: str | None = None,
) -> Results:
    """Estimate the pose of every animal. A file that can't be read is reported and passed over.

    Args:
        inputs: Images, videos and folders of them. With `boxes`, nothing or the images' folder.
        model: A model folder.
        out: A `.json`, `.csv` or `.slp` file to save the results in.
        boxes: A label file that gives the pictures and the boxes.
        search: How to find the animals otherwise.
        render: A folder, a video or an image to draw the poses into.
        min_score: Keypoints that score less are marked as doubtful.
        device: ``cpu`` or ``cuda``. By default a GPU is used if there is one.
    """
    search = search or Search()
    paths = as_paths(inputs)
    if not 0 <= min_score <= 1:
        raise UserError("--min-score must be from 0 to 1.")
    labels = _read_boxes(Path(boxes), paths, search) if boxes else None
    footage = FrameSource(labels.pictures) if labels else FrameSource.find(paths)
    used = [*footage.paths, *search.files, *Path(model).rglob("*")]
    used += labels.files if labels else []
    if out:
        check_destination(Path(out), used)
    renderer = Renderer(Path(render), footage, used) if render else None

    predictor = open_predictor(model, device)
    finder = labelled(labels) if labels else choose_finder(predictor, search)
    results = Results(predictor.skeleton, min_score, used, problems=footage.problems)
    posed = estimate(footage.frames(), predictor, finder)
    if labels:
        results.from_labels, results.category_ids = True, labels.category_ids
    else:
        posed = _tracked(posed, search.animals)
    with renderer or ExitStack():
        for frame, animals in progress(posed, "Predicting", footage.estimated_length()):
            results.append(Prediction(frame.picture, animals))
            if renderer:
                renderer.draw(frame, animals, predictor.skeleton, min_score)
        if not results.frames:
            raise UserError(f"Nothing could be read. {''.join(footage.problems[:1])}")
        if out:
            results.save(out)
    return results


def _read_boxes(path: Path, inputs: list[Path], search: Search) -> Labels:
    if search.detector or search.animals:
        raise UserError("--boxes gives every animal. Leave out --detector and --animals.")
    if len(inputs) > 1 or not all(folder.is_dir() for folder in inputs):
        raise UserError(f"{path} names the images. Beside --boxes, give only their folder, if any.")
    labels = read_labels(path, species=search.species, images=next(iter(inputs), None))
    for note in labels.notes:
        notice(note)
    if not labels.pictures:
        raise UserError(f"{path} names no images.")
    return labels


def _tracked(posed: Iterable[Posed], limit: int | None) -> Iterator[Posed]:
    """Give identities to the animals in videos, afresh for each."""
    tracker, video = None, None
    for frame, animals in posed:
        if isinstance(frame.picture, VideoFrame):
            if tracker is None or frame.picture.path != video:
                tracker, video = Tracker(limit), frame.picture.path
            animals = tracker.follow(animals)
        yield frame, animals
