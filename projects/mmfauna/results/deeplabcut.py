"""Results as the table that DeepLabCut's own analysis writes."""

import csv
from collections.abc import Callable, Iterable, Iterator
from itertools import product
from pathlib import Path

from mmfauna.results.model import Pose, Results
from mmfauna_data.files import csv_text
from mmfauna_data.labels import Picture
from mmfauna_data.pictures import VideoFrame

_SCORER = "mmfauna"
_Row = tuple[str, list[Pose]]


def write_deeplabcut(
    results: Results, path: Path, name: Callable[[Picture], str] | None = None
) -> None:
    """Write a row for each frame, and x, y and likelihood for each animal and keypoint.

    Rows go by `name`. By default those of a single video are numbered, and others have the names
    of their pictures. There is an ``individuals`` row only if there are several animals.
    """
    individuals = max(results.crowd, results.identities, 1)
    width = 3 * len(results.skeleton)
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        table = csv.writer(file)
        table.writerows(_header(results.skeleton.keypoints, individuals))
        for title, animals in _rows(results, name):
            # pandas would take a first row of empty cells for part of the header.
            cells = ["NaN"] * (individuals * width)
            for place, animal in enumerate(animals, 1):
                start = ((animal.identity or place) - 1) * width
                cells[start : start + width] = _cells(animal)
            table.writerow([csv_text(title), *cells])


def _header(keypoints: Iterable[str], individuals: int) -> list[list[str]]:
    levels = {
        "scorer": [_SCORER],
        "individuals": [f"animal_{number + 1}" for number in range(individuals)],
        "bodyparts": [csv_text(name) for name in keypoints],
        "coords": ["x", "y", "likelihood"],
    }
    if individuals == 1:
        del levels["individuals"]
    rows = zip(*product(*levels.values()), strict=True)
    return [[title, *row] for title, row in zip(levels, rows, strict=True)]


def _rows(results: Results, name: Callable[[Picture], str] | None) -> Iterator[_Row]:
    if name or not _is_one_video(results):
        yield from ((name(p.picture) if name else p.picture.name, p.animals) for p in results)
        return
    expected = 0
    for prediction in results:
        assert isinstance(prediction.picture, VideoFrame)
        number = prediction.picture.frame
        yield from ((str(lost), []) for lost in range(expected, number))
        yield str(number), prediction.animals
        expected = number + 1


def _is_one_video(results: Results) -> bool:
    sources = {(type(p.picture), p.picture.path) for p in results}
    return not results.from_labels and [kind for kind, _ in sources] == [VideoFrame]


def _cells(animal: Pose) -> list[str]:
    points = zip(animal.keypoints.tolist(), animal.scores.tolist(), strict=True)
    return [cell for (x, y), score in points for cell in (f"{x:.3f}", f"{y:.3f}", f"{score:.4f}")]
