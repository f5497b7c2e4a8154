"""Choosing the frames of unlabelled video that are most worth labelling.

A first pass keeps a few hundred candidates that look different as thumbnails. The model then
sees only those, and the k-DPP picks among its features, favouring the frames it is unsure of.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from inc_animal_pose.selection import rbf_kdpp
from mmfauna.inference.estimate import Estimator
from mmfauna.inference.finders.search import NoFinderError, Search
from mmfauna.inference.networks import open_estimator
from mmfauna.inference.photo import PhotoEstimator
from mmfauna.inference.top_down import boxes_of
from mmfauna.results import Pose, Prediction, Results
from mmfauna.results.to_label import check_target, save_for_labelling
from mmfauna_data import video
from mmfauna_data.errors import UserError
from mmfauna_data.frames import Frame, FrameSource, Inputs
from mmfauna_data.labels import Picture
from mmfauna_data.progress import notice, progress

if TYPE_CHECKING:
    from inc_animal_pose.predictor import PosePredictor

_THUMBNAIL = 24
#: The first pass thins its pool each time this many more frames have come.
_BLOCK = 2000
#: A frame's quality is this plus the model's doubt, which runs from 0 to 1.
_BASE_QUALITY = 0.25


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
        out: A SLEAP `.slp` file, or a DeepLabCut project's folder, to save them in.
        search: How to find the animals.
        candidates: How many frames the model sees. By default five times `k`, and 200 or more.
        device: ``cpu`` or ``cuda``. By default a GPU is used if there is one.
    """
    search = search or Search()
    candidates = max(200, 5 * k) if candidates is None else candidates
    if not 1 <= k <= candidates:
        raise UserError("-k must be at least 1, and no more than --candidates.")
    footage = FrameSource.find(inputs)
    if out:
        check_target(Path(out))
    estimator = _estimator(model, search, device)
    assert isinstance(estimator, PhotoEstimator)
    predictor = estimator.predictor

    thumbnails = progress(_thumbnails(footage), "Scanning", footage.estimated_length())
    shortlist = narrow(thumbnails, candidates)
    predictions, features = [], []
    posed = ((frame, *estimator.estimate([frame])) for frame in footage.pick(shortlist))
    for frame, animals in progress(posed, "Predicting", len(shortlist)):
        predictions.append(Prediction(frame.picture, animals))
        features.append(_features(predictor, frame, animals))
    if len(predictions) < k:
        raise UserError(f"Only {len(predictions)} frames could be read. Give a smaller -k.")

    quality = [_BASE_QUALITY + _doubt(prediction.animals) for prediction in predictions]
    results = Results(estimator.skeletons, inputs=footage.paths, problems=footage.problems)
    for index in np.sort(rbf_kdpp(np.array(features), k, quality=quality)):
        results.append(predictions[index])
    if out:
        save_for_labelling(results, footage, Path(out))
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


def _thumbnails(footage: FrameSource) -> Iterator[tuple[Picture, np.ndarray]]:
    shrink = video.shrinker(_THUMBNAIL)
    for source in footage.sources:
        with footage.surviving():
            if isinstance(source, Picture):
                grey = cv2.cvtColor(source.read(), cv2.COLOR_RGB2GRAY)
                yield source, cv2.resize(grey, (_THUMBNAIL,) * 2, interpolation=cv2.INTER_AREA)
            else:
                yield from ((picture, shrink(frame)) for picture, frame in footage.decode(source))


def _estimator(model: str | Path, search: Search, device: str | None) -> Estimator:
    try:
        return open_estimator(model, search, device)
    except NoFinderError as error:
        notice(f"warning: The frames are chosen by their look alone, with no predictions. {error}")
        whole = open_estimator(model, Search(detector="frame"), device)
        assert isinstance(whole, PhotoEstimator)
        return PhotoEstimator(whole.predictor, lambda frames: [[] for _ in frames], whole.skeletons)


def _features(predictor: "PosePredictor", frame: Frame, animals: list[Pose]) -> np.ndarray:
    """The backbone's view of the animals, or of the whole frame where none was found."""
    boxes = boxes_of(animals) if animals else frame.box[None]
    (embedded,) = predictor.embed([frame.pixels], [boxes])
    return np.mean(embedded, axis=0)


def _doubt(animals: list[Pose]) -> float:
    """That of the least sure animal. A frame with none is more often empty than a miss."""
    return max((1 - animal.score for animal in animals), default=0.0)
