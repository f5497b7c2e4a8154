"""What `predict` needs of a network: the poses in a block of frames."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, groupby, tee
from pathlib import Path
from typing import Protocol

from mmfauna.results import Pose, Prediction
from mmfauna_data.frames import Frame
from mmfauna_data.labels import Skeleton
from mmfauna_data.pictures import Picture, VideoFrame


class Estimator(Protocol):
    """Finds the animals in frames and places their keypoints.

    Attributes:
        skeletons: For each species that it can give, the keypoints that its poses have.
        block_length: The most frames in a block. A video's blocks start at multiples of this.
        fast: Whether it is a small network that opens in a moment, so that several processes
            may each run a copy.
    """

    skeletons: Mapping[str, Skeleton]
    block_length: int
    fast: bool

    def estimate(self, frames: Iterable[Frame]) -> Iterable[list[Pose]]:
        """The poses in each frame of one block, with no identities yet.

        A block is frames of one video in order, or unrelated pictures. The frames are decoded as
        they are taken. Nothing may be kept from one block to the next, so that a block gives the
        same poses in a run that was resumed, or shared among processes.
        """


class Combined:
    """The estimators of different species as one."""

    def __init__(self, estimators: Sequence[Estimator]) -> None:
        self.estimators = estimators
        self.skeletons: Mapping[str, Skeleton] = {
            species: skeleton for each in estimators for species, skeleton in each.skeletons.items()
        }
        self.block_length = min(each.block_length for each in estimators)
        self.fast = all(each.fast for each in estimators)

    def estimate(self, frames: Iterable[Frame]) -> Iterator[list[Pose]]:
        copies = tee(frames, len(self.estimators))
        streams = [each.estimate(copy) for each, copy in zip(self.estimators, copies, strict=True)]
        for poses in zip(*streams, strict=True):
            yield list(chain.from_iterable(poses))


def predictions(estimator: Estimator, frames: Iterable[Frame]) -> Iterator[Prediction]:
    """The prediction for each of `frames`, with no identities."""
    return chain.from_iterable(predicted_blocks(estimator, frames))


def predicted_blocks(estimator: Estimator, frames: Iterable[Frame]) -> Iterator[list[Prediction]]:
    """Cut `frames` into the estimator's blocks, and yield the predictions of each."""

    def block_of(entry: tuple[int, Frame]) -> tuple[Path | None, int]:
        place, picture = entry[0], entry[1].picture
        if isinstance(picture, VideoFrame):
            return picture.path, picture.frame // estimator.block_length
        return None, place // estimator.block_length

    for _, block in groupby(enumerate(frames), block_of):
        yield predict_block(estimator, (frame for _, frame in block))


def predict_block(estimator: Estimator, frames: Iterable[Frame]) -> list[Prediction]:
    """The predictions for the frames of one block."""
    pictures: list[Picture] = []

    def noted() -> Iterator[Frame]:
        for frame in frames:
            pictures.append(frame.picture)
            yield frame

    poses = list(estimator.estimate(noted()))
    return [Prediction(*pair) for pair in zip(pictures, poses, strict=True)]
