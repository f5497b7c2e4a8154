"""Poses in images and videos: find the animals, estimate, follow, draw."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from inc_animal_pose.labels import Labels, read_labels
from inc_animal_pose.labels.drawing import MIN_SCORE
from inc_animal_pose.labels.pictures import VideoFrame
from mmfauna.finders.choosing import Search, choose_finder
from mmfauna.finders.simple import Finder, labelled
from mmfauna.footage import Footage, Frame, in_batches
from mmfauna.rendering import Renderer
from mmfauna.results import Found, Pose, Prediction, Results, check_destination
from mmfauna.tracking import Tracker
from mmfauna_runtime.errors import UserError
from mmfauna_runtime.progress import notice, progress

if TYPE_CHECKING:
    from inc_animal_pose.predictor import PosePredictor

#: Where the model's own guess at an animal has a lower mean score, the frame is empty.
_PRESENT = 0.2

_Posed = tuple[Frame, list[Pose]]


def predict(
    inputs: str | Path | Iterable[str | Path],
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
    footage = Footage(labels.pictures) if labels else Footage.find(paths)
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


def as_paths(inputs: str | Path | Iterable[str | Path]) -> list[Path]:
    """One path or many, as a list."""
    return [Path(inputs)] if isinstance(inputs, str | Path) else [Path(path) for path in inputs]


def open_predictor(model: str | Path, device: str | None) -> "PosePredictor":
    """Load the model, and torch with it: that takes seconds, so check the arguments first."""
    from inc_animal_pose.predictor import PosePredictor

    return PosePredictor(Path(model), device)


def estimate(
    frames: Iterable[Frame], predictor: "PosePredictor", finder: Finder
) -> Iterator[_Posed]:
    """Yield each frame with its poses. The crops of many frames go through the model together."""
    known = {
        species: np.isin(predictor.skeleton.keypoints, list(names))
        for species, names in predictor.keypoints_of.items()
    }
    for batch in in_batches(frames):
        found = finder(batch)
        estimates = predictor.predict([frame.pixels for frame in batch], [*map(boxes_of, found)])
        for frame, animals, poses in zip(batch, found, estimates, strict=True):
            each = zip(animals, poses.keypoints, poses.scores, strict=True)
            posed = [
                Pose(**vars(animal), keypoints=points, scores=scores * known.get(animal.species, 1))
                for animal, points, scores in each
            ]
            yield frame, _believed(posed)


def _believed(animals: list[Pose]) -> list[Pose]:
    """A guessed box counts only if its pose is sure, and surer than any that a detector found.

    It then stands alone: everyday detectors take a mouse for a cat or a bird.
    """
    best = max(animals, key=lambda animal: animal.score, default=None)
    if best and best.box_score is None and best.score >= _PRESENT:
        return [best]
    return [animal for animal in animals if animal.box_score is not None]


def boxes_of(animals: Sequence[Found]) -> np.ndarray:
    """The animals' boxes, (N, 4)."""
    return np.array([animal.box for animal in animals], np.float32).reshape(-1, 4)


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


def _tracked(posed: Iterable[_Posed], limit: int | None) -> Iterator[_Posed]:
    """Give identities to the animals in videos, afresh for each."""
    tracker, video = None, None
    for frame, animals in posed:
        if isinstance(frame.picture, VideoFrame):
            if tracker is None or frame.picture.path != video:
                tracker, video = Tracker(limit), frame.picture.path
            animals = tracker.follow(animals)
        yield frame, animals
