"""The animals that `predict` finds in a frame."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mmfauna_data.pictures import Picture, VideoFrame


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

    The keypoints are those of its species' skeleton, in that order.

    Attributes:
        appearance: (D,) what the animal looks like, for knowing it again. Unit length.
        likeness: For each individual that the labels named, the log-probability that it is this.
        identity_score: From 0 to 1, how sure it is that its identity's pose before was of it too.
    """

    keypoints: NDArray[np.float32]
    scores: NDArray[np.float32]
    appearance: NDArray[np.float32] | None = None
    likeness: Mapping[str, float] | None = None
    identity_score: float = 1.0

    @property
    def score(self) -> float:
        """The mean score of its keypoints."""
        return float(self.scores.sum()) / max(len(self.scores), 1)


@dataclass(frozen=True, eq=False)
class Prediction:
    """The animals of one image or one frame of a video. There may be none."""

    picture: Picture
    animals: list[Pose]


def seconds_of(picture: Picture) -> float:
    """A frame's time in its video, or NaN if it has none."""
    return picture.time if isinstance(picture, VideoFrame) and picture.time is not None else np.nan


def software_version() -> str:
    """The installed release of MMFauna, for the record in a result."""
    from importlib.metadata import PackageNotFoundError, version

    try:
        return version("mmfauna")
    except PackageNotFoundError:  # Run from a checkout.
        return "unknown"
