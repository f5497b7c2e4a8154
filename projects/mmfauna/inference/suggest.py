"""Choosing the frames of unlabelled video that are most worth labelling.

A footage network sees every frame. A photo network is slow, and sees only a shortlist of frames
that look different as thumbnails. `pick` then chooses among the frames that were seen.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from inc_animal_pose.selection import rbf_kdpp
from inc_animal_pose.storage.folder import ModelFolder
from mmfauna.inference.estimate import Combined, Estimator, predict_block, predictions
from mmfauna.inference.finders.search import NoFinderError, Search
from mmfauna.inference.identities import assign_identities
from mmfauna.inference.networks import model_record, open_estimator
from mmfauna.inference.photo import PhotoEstimator
from mmfauna.inference.picking import pick
from mmfauna.inference.top_down import boxes_of
from mmfauna.results import Prediction, Results
from mmfauna.results.to_label import open_target
from mmfauna_data.errors import UserError
from mmfauna_data.frames import Frame, FrameSource, Inputs
from mmfauna_data.pictures import Picture
from mmfauna_data.progress import notice, progress

_THUMBNAIL = 24
#: The shortlist's pool is thinned each time this many more frames have come.
_BLOCK = 2000


def suggest(
    inputs: Inputs,
    model: str | Path,
    k: int,
    *,
    out: str | Path | None = None,
    search: Search | None = None,
    candidates: int | None = None,
    device: str | None = None,
) -> Results:
    """Pick exactly `k` frames, and return them in their own order with the model's predictions.

    Args:
        inputs: Videos, images and folders of them.
        model: A model folder.
        out: A SLEAP `.slp` file, a DeepLabCut project, or a new folder, to save them in.
        search: How to find the animals.
        candidates: How many frames to pick among, and the most that a photo network sees.
            By default five times `k`, and 200 or more.
        device: As for `predict`.
    """
    search = search or Search()
    candidates = max(200, 5 * k) if candidates is None else candidates
    if not 1 <= k <= candidates:
        raise UserError("-k must be at least 1, and no more than --candidates.")
    recordings = FrameSource.find(inputs)
    target = open_target(Path(out), recordings) if out else None
    estimator = _estimator(model, search, device)

    def is_new(picture: Picture) -> bool:
        return not (target and target.has(picture))

    frames = progress(recordings.frames(), "Scanning", recordings.estimated_length())
    seen, embeddings = Results(estimator.skeletons), []
    if estimator.fast:
        unlinked = Results(estimator.skeletons)
        unlinked.extend(predictions(estimator, frames))
        seen.extend(assign_identities(unlinked, search.animals))
    else:
        shortlist = narrow(_thumbnails(frames, is_new), candidates)
        for frame in progress(recordings.pick(shortlist), "Predicting", len(shortlist)):
            (prediction,) = predict_block(estimator, [frame])
            seen.append(prediction)
            embeddings.append(_embedding(estimator, frame, prediction))

    results = Results(
        estimator.skeletons,
        inputs=recordings.paths,
        model=model_record(Path(model)),
        problems=recordings.problems,
    )
    results.extend(map(_unnumbered, pick(seen, k, candidates, is_new, embeddings)))
    if target:
        target.save(results, _learned_header(Path(model), results))
    return results


def narrow(thumbnails: Iterable[tuple[Picture, np.ndarray]], count: int) -> list[Picture]:
    """Keep `count` pictures that look different, in order, in memory that does not grow."""

    def thinned(pool: list[tuple[Picture, np.ndarray]]) -> list[tuple[Picture, np.ndarray]]:
        if len(pool) <= count:
            return pool
        rows = np.array([thumbnail.ravel() for _, thumbnail in pool], np.float32)
        # Flickering light is no reason to label a frame.
        rows -= rows.mean(axis=1, keepdims=True)
        return [pool[index] for index in np.sort(rbf_kdpp(rows, count))]

    pool: list[tuple[Picture, np.ndarray]] = []
    for entry in thumbnails:
        pool.append(entry)
        if len(pool) == count + _BLOCK:
            pool = thinned(pool)
    return [picture for picture, _ in thinned(pool)]


def _thumbnails(
    frames: Iterable[Frame], is_new: Callable[[Picture], bool]
) -> Iterator[tuple[Picture, np.ndarray]]:
    for frame in frames:
        if is_new(frame.picture):
            size = _THUMBNAIL, _THUMBNAIL
            yield frame.picture, cv2.resize(frame.grey, size, interpolation=cv2.INTER_AREA)


def _embedding(estimator: Estimator, frame: Frame, prediction: Prediction) -> np.ndarray:
    """The photo backbone's view of the animals, or of the whole frame where none was found."""
    parts = estimator.estimators if isinstance(estimator, Combined) else [estimator]
    photo = next(part for part in parts if isinstance(part, PhotoEstimator))
    boxes = boxes_of(prediction.animals) if prediction.animals else frame.box[None]
    (embedded,) = photo.predictor.embed([frame.pixels], [boxes])
    return np.mean(embedded, axis=0)


def _estimator(model: str | Path, search: Search, device: str | None) -> Estimator:
    try:
        return open_estimator(model, search, device)
    except NoFinderError as error:
        notice(f"warning: The frames are chosen by their look alone, with no predictions. {error}")
        whole = open_estimator(model, Search(detector="frame", species=search.species), device)
        assert isinstance(whole, PhotoEstimator)
        return PhotoEstimator(whole.predictor, lambda frames: [[] for _ in frames], whole.skeletons)


def _unnumbered(prediction: Prediction) -> Prediction:
    """A mere number would become an individual's name, once the frame is corrected and learned."""
    poses = [
        pose if pose.individual else replace(pose, identity=None) for pose in prediction.animals
    ]
    return Prediction(prediction.picture, poses)


def _learned_header(model: Path, results: Results) -> Mapping[str, Any] | None:
    """The header of the DeepLabCut project that the most found species was learned from."""
    networks = ModelFolder(model).networks().values()
    learned = {name: own for n in networks for name, own in n.description.species.items()}
    ranked = sorted(results.skeletons, key=lambda name: -results.counts[name])
    return next(filter(None, (learned[name].project for name in ranked if name in learned)), None)
