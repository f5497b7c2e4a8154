"""One HTML page that shows how a recording was tracked, and where to look twice."""

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from mmfauna.inference.doubts import DOUBTFUL, Reason, Stretch, Timeline, timelines, video_of
from mmfauna.inference.overlay import Overlay
from mmfauna.inference.thumbnails import Thumbnails
from mmfauna.results import Prediction, Results
from mmfauna_data.drawing import identity_colour
from mmfauna_data.errors import UserError
from mmfauna_data.outputs import writing_output

#: These bound the page's size: its time axis, the animals listed, and its cards of each kind.
_BINS, _MOST_ANIMALS, _MOST_STRETCHES, _MOST_SWAPS = 300, 30, 16, 6
#: A possible swap is shown this many frames before and after.
_AROUND_SWAP = 8
_REASONS = {
    Reason.LOW_SCORE: "Low confidence",
    Reason.JUMP: "Keypoints jump",
    Reason.MISSING: "Animal missing",
    Reason.SWAP: "Possible swap",
}


@dataclass
class _Animal:
    """`samples` has the place of each frame that shows it, its x and y there, and its score."""

    identity: int
    name: str
    samples: "array[float]" = field(default_factory=lambda: array("d"))

    @property
    def table(self) -> np.ndarray:
        return np.frombuffer(self.samples).reshape(-1, 4)


def write_report(results: Results, path: Path) -> None:
    """Write a page that needs no other file, with a section for each video in `results`."""
    overlay = Overlay(results)
    videos = [line for line in timelines(results, results.min_score) if line.video]
    if not videos:
        raise UserError("--report is for videos, and there is none. For images, use --render.")
    runs = (run for video, run in groupby(results, video_of) if video)
    recordings = [
        _Recording(timeline, run, overlay, results, len(videos))
        for timeline, run in zip(videos, runs, strict=False)
    ]
    templates = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(
        loader=templates, autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["percent"] = lambda share: f"{100 * share:.1f}%".replace(".0%", "%")
    page = environment.get_template("report.html").render(
        recordings=[recording.section() for recording in recordings],
        provenance=results.provenance,
    )
    with writing_output(path) as partial:
        partial.write_text(page, encoding="utf-8", errors="replace")


class _Recording:
    """Gathers what the page shows of one video, in one pass over its predictions."""

    def __init__(
        self,
        timeline: Timeline,
        predictions: Iterable[Prediction],
        overlay: Overlay,
        results: Results,
        sharing: int,
    ) -> None:
        """`sharing` is the number of videos that share the page's cards."""
        self._timeline, self._overlay, self._results = timeline, overlay, results
        self._length = len(timeline.frames)
        self._bins = min(_BINS, self._length)
        self._stretches = timeline.stretches(Reason.LOW_SCORE, Reason.JUMP, Reason.MISSING)
        self._swaps = timeline.stretches(Reason.SWAP)
        self._shown = sorted(self._stretches[: max(1, _MOST_STRETCHES // sharing)])
        self._shown += sorted(self._swaps[: max(1, _MOST_SWAPS // sharing)])
        wanted = {0} | {place for stretch in self._shown for place in self._places(stretch)}

        self._kept: dict[int, Prediction] = {}
        self._animals: dict[int, _Animal] = {}
        self._times = array("d")
        self._poses: Counter[str] = Counter()
        self._sure: dict[str, Any] = dict.fromkeys(results.skeletons, 0)
        for place, prediction in enumerate(predictions):
            self._add(place, prediction)
            if place in wanted:
                self._kept[place] = prediction

    def section(self) -> dict[str, Any]:
        """The values that the template takes."""
        timeline, video = self._timeline, self._timeline.video
        assert video is not None
        places = {stretch: self._places(stretch) for stretch in self._shown}
        pictures = Thumbnails(video, self._overlay, self._kept, places)
        longest = sorted(self._animals.values(), key=lambda animal: -len(animal.samples))
        listed = sorted(longest[:_MOST_ANIMALS], key=lambda animal: animal.identity)
        everyone = np.vstack([np.empty((0, 4)), *(animal.table for animal in longest)])
        keypoints = list(self._keypoints())
        cards = [self._card(stretch, pictures.cards[stretch]) for stretch in self._shown]
        return {
            "name": video.name,
            "size": self._kept[0].picture.stated_size,
            "frames": self._length,
            "span": (self._moment(0), self._moment(self._length - 1)),
            "identities": len(self._animals),
            "sure": np.mean([keypoint["sure"] for keypoint in keypoints] or 0),
            "doubtful": np.mean(timeline.doubts.max(axis=1) >= DOUBTFUL),
            "paths": pictures.paths({a.identity: a.table[:, :3] for a in longest}),
            "animals": [self._animal(animal) for animal in listed],
            "keypoints": keypoints,
            "bins": self._bins,
            "scores": self._binned(everyone),
            "doubtful_bins": self._bins_of(self._stretches),
            "swap_bins": self._bins_of(self._swaps),
            "ticks": [self._moment(place) for place in self._ticks()],
            "stretches": [card for card in cards if not card["is_swap"]],
            "swaps": [card for card in cards if card["is_swap"]],
            "stretch_count": len(self._stretches),
            "swap_count": len(self._swaps),
        }

    def _add(self, place: int, prediction: Prediction) -> None:
        time = getattr(prediction.picture, "time", None)
        self._times.append(np.nan if time is None else time)
        for pose in prediction.animals:
            identity = pose.identity or 0
            if identity not in self._animals:
                self._animals[identity] = _Animal(identity, self._overlay.name_of(pose))
            left, top, right, bottom = pose.box.tolist()
            sample = place, (left + right) / 2, (top + bottom) / 2, pose.score
            self._animals[identity].samples.extend(sample)
            self._poses[pose.species] += 1
            self._sure[pose.species] += pose.scores >= self._results.min_score

    def _places(self, stretch: Stretch) -> list[int]:
        """The frames on a stretch's card."""
        if stretch.reason != Reason.SWAP:
            return [stretch.worst]
        after = min(stretch.last + _AROUND_SWAP, self._length - 1)
        return [max(stretch.first - _AROUND_SWAP, 0), stretch.worst, after]

    def _card(self, stretch: Stretch, images: list[str]) -> dict[str, Any]:
        animal = self._animals.get(stretch.identity)
        return {
            "is_swap": stretch.reason == Reason.SWAP,
            "reason": _REASONS[stretch.reason],
            "animal": animal.name if animal else "",
            "first": self._moment(stretch.first),
            "last": self._moment(stretch.last),
            "share": (stretch.last + 1 - stretch.first) / self._length,
            "images": list(zip(map(self._moment, self._places(stretch)), images, strict=False)),
        }

    def _animal(self, animal: _Animal) -> dict[str, Any]:
        places, xs, ys, scores = animal.table.T
        steps = np.hypot(np.diff(xs), np.diff(ys))[np.diff(places) == 1]
        return {
            "name": animal.name,
            "colour": identity_colour(animal.identity),
            "seen": len(places) / self._length,
            "score": scores.mean(),
            "distance": steps.sum(),
            "scores": self._binned(animal.table),
        }

    def _keypoints(self) -> Iterator[dict[str, Any]]:
        for species, poses in self._poses.items():
            names = self._results.skeletons[species].keypoints
            colours = self._overlay.painters[species].colours
            for name, colour, sure in zip(names, colours, self._sure[species], strict=True):
                title = f"{species} {name}" if len(self._poses) > 1 else name
                yield {"name": title, "colour": colour, "sure": sure / poses}

    def _binned(self, table: np.ndarray) -> list[tuple[int, float, float]]:
        """Each bin of the time axis that has a pose, with their mean and least score."""
        bins, scores = table[:, 0].astype(int) * self._bins // self._length, table[:, 3]
        counts, sums = np.bincount(bins), np.bincount(bins, scores)
        least = np.ones(self._bins)
        np.minimum.at(least, bins, scores)
        used = np.flatnonzero(counts).tolist()
        return [(n, round(sums[n] / counts[n], 2), round(least[n], 2)) for n in used]

    def _bins_of(self, stretches: list[Stretch]) -> list[int]:
        ends = np.reshape([stretch[:2] for stretch in stretches], (-1, 2)).astype(int)
        spans = (ends * self._bins // self._length).tolist()
        return sorted({n for first, last in spans for n in range(first, last + 1)})

    def _ticks(self) -> list[int]:
        return sorted({round(step * (self._length - 1) / 5) for step in range(6)})

    def _moment(self, place: int) -> dict[str, Any]:
        """A frame's number, its time as h:mm:ss if it has one, and how far along it is."""
        time, clock = self._times[place], ""
        if np.isfinite(time):
            minutes, seconds = divmod(round(time, 1), 60)
            hours, minutes = divmod(int(minutes), 60)
            clock = f"{hours}:{minutes:02}" if hours else str(minutes)
            clock += f":{seconds:04.1f}"
        frame = int(self._timeline.frames[place])
        return {"frame": frame, "clock": clock, "along": place / self._length}
