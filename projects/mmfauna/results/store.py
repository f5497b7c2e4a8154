"""Any number of predictions in flat memory, with what the writers need to know of them."""

import pickle
import tempfile
import weakref
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mmfauna.results.model import Pose, Prediction, software_version
from mmfauna.results.packing import pack_poses, unpack_poses
from mmfauna_data.drawing import MIN_SCORE
from mmfauna_data.labels import Skeleton

_FRAMES_AT_ONCE = 64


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
        crowd: The most animals in one frame.
        identities: The highest identity that was given.
        counts: The number of poses of each species that was found.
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
    crowd: int = field(default=0, init=False)
    identities: int = field(default=0, init=False)
    counts: Counter[str] = field(default_factory=Counter, init=False)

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

    def name_of(self, species: str, number: int) -> str:
        """The name of an animal that has only a number, from 1."""
        return f"{species if len(self.counts) > 1 else 'animal'}_{number}"

    def track_of(self, pose: Pose) -> str | None:
        """The name of the pose's identity, if it has one."""
        if pose.individual is not None or pose.identity is None:
            return pose.individual
        return self.name_of(pose.species, pose.identity)

    def append(self, prediction: Prediction) -> None:
        self.frames += 1
        self.empty += not prediction.animals
        self.crowd = max(self.crowd, len(prediction.animals))
        for pose in prediction.animals:
            self.counts[pose.species] += 1
            self.identities = max(self.identities, pose.identity or 0)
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
        place = 0
        while place < self._end:
            self._spool.seek(place)
            pictures, poses = pickle.load(self._spool)
            place = self._spool.tell()
            yield from map(Prediction, pictures, unpack_poses(poses))
        yield from self._waiting
