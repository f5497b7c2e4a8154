"""Any number of predictions in flat memory, with what the writers need to know of them."""

import pickle
import tempfile
import weakref
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from mmfauna.results.model import Pose, Prediction, software_version
from mmfauna.results.packing import pack_poses, unpack_poses
from mmfauna_data.drawing import MIN_SCORE
from mmfauna_data.labels import Skeleton
from mmfauna_data.pictures import Picture

_FRAMES_AT_ONCE = 64


class ResultTrack(NamedTuple):
    """An animal of one video. In a still `video` is None, and the animals are just counted.

    Attributes:
        number: Its identity, or in a still its place among those of its species. From 1.
        individual: Its name, if the labels gave it one.
    """

    video: Path | None
    species: str
    number: int
    individual: str | None = None


def tracks_in(prediction: Prediction) -> list[ResultTrack]:
    """The track of each of a frame's poses."""
    tracks = []
    counts: dict[str, int] = {}
    for pose in prediction.animals:
        if pose.identity is None:
            counts[pose.species] = counts.get(pose.species, 0) + 1
            tracks.append(ResultTrack(None, pose.species, counts[pose.species]))
        else:
            video = prediction.picture.path
            tracks.append(ResultTrack(video, pose.species, pose.identity, pose.individual))
    return tracks


@dataclass(eq=False)
class PredictionStore:
    """Predictions in the order of their frames. They wait on disk, so any number fit.

    Attributes:
        skeletons: For each species, the keypoints that its poses have.
        min_score: Keypoints that score less are marked as doubtful.
        inputs: The files that the results came from, which are never overwritten.
        model: The name, step and checksum of the model that made them.
        first_frame: The number of the first frame that was asked for.
        from_labels: Whether a label file gave the pictures and the boxes.
        category_ids: COCO ids for the species, where a label file had them.
        problems: The files and frames that could not be read.
        frames: How many were read.
        empty: How many frames had no animal.
        most_animals: The most animals in one frame.
        counts: The number of poses of each species that was found.
        spans: The first and last place of each track among the frames, in order of appearance.
    """

    skeletons: Mapping[str, Skeleton]
    min_score: float = MIN_SCORE
    inputs: list[Path] = field(default_factory=list, repr=False)
    model: Mapping[str, Any] = field(default_factory=dict)
    first_frame: int = 0
    from_labels: bool = False
    category_ids: Mapping[str, int] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    frames: int = field(default=0, init=False)
    empty: int = field(default=0, init=False)
    most_animals: int = field(default=0, init=False)
    counts: Counter[str] = field(default_factory=Counter, init=False)
    spans: dict[ResultTrack, tuple[int, int]] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        # The file has no name, so nothing is unpickled but what `append` wrote.
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115
        self._end = 0
        self._waiting: list[Prediction] = []
        weakref.finalize(self, self._spool.close)

    @property
    def animals(self) -> int:
        """How many poses there are in all."""
        return self.counts.total()

    @property
    def identities(self) -> int:
        """The highest identity that was given."""
        return max((track.number for track in self.spans if track.video), default=0)

    @property
    def species(self) -> list[str]:
        """Those that were found, or the first that was looked for if none was."""
        return [name for name in self.skeletons if name in self.counts] or [*self.skeletons][:1]

    @property
    def provenance(self) -> dict[str, Any]:
        """What a result file records of how it was made."""
        return {
            "software": "mmfauna",
            "version": software_version(),
            "model": dict(self.model),
            "min_score": self.min_score,
            "problems": self.problems,
        }

    def name_of(self, track: ResultTrack) -> str:
        """What the files call a track: "female", "animal_2", or "mouse_2" among several species."""
        kind = track.species if len(self.counts) > 1 else "animal"
        return track.individual or f"{kind}_{track.number}"

    def track_of(self, pose: Pose) -> str | None:
        """The name of the pose's track, if it has an identity."""
        if pose.identity is None:
            return None
        return self.name_of(ResultTrack(None, pose.species, pose.identity, pose.individual))

    def append(self, prediction: Prediction) -> None:
        for track in tracks_in(prediction):
            self.counts[track.species] += 1
            first = self.spans[track][0] if track in self.spans else self.frames
            self.spans[track] = first, self.frames
        self.frames += 1
        self.empty += not prediction.animals
        self.most_animals = max(self.most_animals, len(prediction.animals))
        self._waiting.append(prediction)
        if len(self._waiting) == _FRAMES_AT_ONCE:
            pictures = [waiting.picture for waiting in self._waiting]
            poses = pack_poses([waiting.animals for waiting in self._waiting])
            self._spool.seek(self._end)
            self._end += self._spool.write(pickle.dumps((pictures, poses)))
            self._waiting = []

    def extend(self, predictions: Iterable[Prediction]) -> None:
        for prediction in predictions:
            self.append(prediction)

    def __len__(self) -> int:
        return self.frames

    def __iter__(self) -> Iterator[Prediction]:
        for pictures, poses in self._spooled():
            yield from map(Prediction, pictures, unpack_poses(poses))
        yield from self._waiting

    def pictures(self) -> Iterator[Picture]:
        """Each prediction's picture, for less than it costs to read its poses too."""
        for pictures, _ in self._spooled():
            yield from pictures
        yield from (prediction.picture for prediction in self._waiting)

    def _spooled(self) -> Iterator[tuple[list[Picture], bytes]]:
        place = 0
        while place < self._end:
            self._spool.seek(place)
            chunk = pickle.load(self._spool)
            place = self._spool.tell()
            yield chunk
