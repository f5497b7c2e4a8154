"""What `predict` gives."""

import pickle
import tempfile
import weakref
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mmfauna_data.drawing import MIN_SCORE
from mmfauna_data.labels import Picture, Skeleton


@dataclass(frozen=True, eq=False, kw_only=True)
class Found:
    """An animal in a frame, before its pose is known.

    Attributes:
        box: (4,) xmin, ymin, xmax, ymax.
        box_score: In the detector's own unit. None for a guess, which the pose must bear out.
        identity: From 1. It stays with the animal through a video, and is None in images.
        individual: The name of that identity, where the model's labels named its individuals.
        number: Its place in the label file that gave the box, from 0.
    """

    species: str
    box: NDArray[np.float32]
    box_score: float | None = 1.0
    identity: int | None = None
    individual: str | None = None
    number: int | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Pose(Found):
    """An animal with its (K, 2) `keypoints`, in pixels, and their (K,) `scores`, from 0 to 1.

    A keypoint that was never labelled on the animal's species scores zero.

    Attributes:
        appearance: (D,) what the animal looks like, for knowing it again. Unit length.
        likeness: For each individual that the labels named, the log-probability that it is this.
    """

    keypoints: NDArray[np.float32]
    scores: NDArray[np.float32]
    appearance: NDArray[np.float32] | None = None
    likeness: Mapping[str, float] | None = None

    @property
    def score(self) -> float:
        """The mean score of the keypoints that its species has."""
        return float(self.scores.sum() / max(np.count_nonzero(self.scores), 1))


@dataclass(frozen=True, eq=False)
class Prediction:
    """The animals of one image or one frame of a video. There may be none."""

    picture: Picture
    animals: list[Pose]


@dataclass(eq=False)
class Results:
    """Predictions in the order of their frames. They wait on disk, so any number fit.

    Attributes:
        min_score: Keypoints that score less are marked as doubtful.
        inputs: The files that the results came from, and that `save` never overwrites.
        from_labels: Whether a label file gave the pictures and the boxes.
        category_ids: COCO ids for the species, where a label file had them.
        problems: The files and frames that could not be read.
        frames: How many were read.
        animals: How many were found in all.
        empty: How many frames had none.
        crowd: The most animals in one frame.
        identities: The highest identity that was given.
    """

    skeleton: Skeleton
    min_score: float = MIN_SCORE
    inputs: list[Path] = field(default_factory=list, repr=False)
    from_labels: bool = False
    category_ids: Mapping[str, int] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    frames: int = field(default=0, init=False)
    animals: int = field(default=0, init=False)
    empty: int = field(default=0, init=False)
    crowd: int = field(default=0, init=False)
    identities: int = field(default=0, init=False)

    def __post_init__(self) -> None:
        # The file has no name, so nothing is unpickled but what `append` wrote.
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115
        self._end = 0
        weakref.finalize(self, self._spool.close)

    def append(self, prediction: Prediction) -> None:
        self._spool.seek(self._end)
        self._end += self._spool.write(pickle.dumps(prediction))
        self.frames += 1
        self.animals += len(prediction.animals)
        self.empty += not prediction.animals
        self.crowd = max(self.crowd, len(prediction.animals))
        self.identities = max([self.identities, *(a.identity or 0 for a in prediction.animals)])

    def __len__(self) -> int:
        return self.frames

    def __iter__(self) -> Iterator[Prediction]:
        place = 0
        while place < self._end:
            self._spool.seek(place)
            prediction = pickle.load(self._spool)
            place = self._spool.tell()
            yield prediction

    def save(self, path: str | Path) -> None:
        """Write COCO (`.json`), DeepLabCut (`.csv`) or SLEAP (`.slp`), as the suffix says."""
        from mmfauna.results.saving import save_results

        save_results(self, Path(path))
