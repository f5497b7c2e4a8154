"""A footage network as an `Estimator`."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, groupby, islice
from typing import Any

import numpy as np

from inc_animal_pose.footage.found import THRESHOLD, FoundPose, Wanted
from inc_animal_pose.footage.geometry import Image, Size, to_xy
from inc_animal_pose.footage.onnx_runtime import open_predictor
from inc_animal_pose.footage.predictor import SURE, FootagePredictor
from inc_animal_pose.storage.network import Network
from mmfauna.inference.finders.search import Search
from mmfauna.inference.finders.simple import Finder
from mmfauna.results import Found, Pose
from mmfauna_data.frames import Frame
from mmfauna_data.labels import Skeleton

#: The most frames, and pixels, that are held to go through the networks together.
_BATCH_FRAMES, _BATCH_PIXELS = 50, 32_000_000
#: While the camera's zoom is in doubt, it is sought once in this many frames.
_ZOOM_INTERVAL = 10


class FootagePoses:
    """The poses of one species: in the boxes of `finder`, or wherever the network finds them.

    Args:
        device: A GPU to run on, with torch. By default, the CPU, with ONNX Runtime.
        live: Whether each frame's poses are wanted before the next frame exists.
    """

    block_length = 250
    fast = True

    def __init__(
        self,
        network: Network,
        species: str,
        search: Search,
        finder: Finder | None = None,
        device: str | None = None,
        live: bool = False,
    ) -> None:
        with network.reading():
            self.predictor = _open_on(device, network)
            (self._learned,) = network.description.species.values()
        self.skeletons: Mapping[str, Skeleton] = {species: self._learned.skeleton}
        self._species, self._finder = species, finder
        threshold = THRESHOLD if search.threshold is None else search.threshold
        self._wanted = Wanted(self._learned.most_animals or 1, search.animals, threshold)
        self._outputs = np.array(self._learned.outputs)
        self._batch_frames = 1 if live else _BATCH_FRAMES

    def estimate(self, frames: Iterable[Frame]) -> Iterator[list[Pose]]:
        if finder := self._finder:
            yield from (self._in_boxes(self._image(frame), finder([frame])[0]) for frame in frames)
            return
        for size, alike in groupby(frames, lambda f: (f.picture.width, f.picture.height)):
            for found in self._find(alike, size):
                yield [
                    self._pose(pose, species=self._species, box=pose.box, box_score=pose.score)
                    for pose in found
                ]

    def _find(self, frames: Iterator[Frame], size: Size) -> Iterator[list[FoundPose]]:
        """The animals in frames of one size. A video's zoom is sought until an animal is sure."""
        length, *other_lengths = self.predictor.layout.animal_lengths(size)
        for frame in frames if other_lengths else ():
            found, length = self.predictor.find_at_any_zoom(self._image(frame), self._wanted)
            yield found
            if frame.number is None:
                continue
            if found and found[0].fit >= SURE:
                break
            yield from self._find_at(length, islice(frames, _ZOOM_INTERVAL - 1), size)
        yield from self._find_at(length, frames, size)

    def _find_at(
        self, length: float, frames: Iterator[Frame], size: Size
    ) -> Iterator[list[FoundPose]]:
        count = max(min(self._batch_frames, _BATCH_PIXELS // (size[0] * size[1])), 1)
        for first in frames:
            # Each frame is converted and shrunk as it is decoded, while it is in the CPU's cache.
            images = map(self._image, chain([first], islice(frames, count - 1)))
            yield from self.predictor.find(images, length, self._wanted)

    def _image(self, frame: Frame) -> Image:
        return frame.pixels if self.predictor.layout.colour else frame.grey

    def _in_boxes(self, image: Image, given: list[Found]) -> list[Pose]:
        if not given:
            return []
        poses = self.predictor.in_boxes(image, np.array([animal.box for animal in given]))
        return [self._pose(pose, **vars(animal)) for pose, animal in zip(poses, given, strict=True)]

    def _pose(self, found: FoundPose, **facts: Any) -> Pose:
        names = self.predictor.layout.individuals
        return Pose(
            **facts,
            keypoints=to_xy(found.points)[self._outputs],
            scores=found.scores[self._outputs],
            appearance=found.appearance.copy(),
            likeness=dict(zip(names, found.likeness.tolist(), strict=True)) if names else None,
        )


def _open_on(device: str | None, network: Network) -> FootagePredictor:
    if device in (None, "cpu"):
        return open_predictor(network.files)
    from inc_animal_pose.storage.weights import load_estimator
    from mmfauna_runtime.devices import choose_device

    chosen = choose_device(device)
    return load_estimator(network).to(chosen).predictor()
