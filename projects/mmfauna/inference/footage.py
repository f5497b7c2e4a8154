"""A footage network as an `Estimator`."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from inc_animal_pose.footage.found import THRESHOLD, FoundPose, Wanted
from inc_animal_pose.footage.geometry import Image, to_xy
from inc_animal_pose.footage.onnx_runtime import open_predictor
from inc_animal_pose.footage.predictor import SURE
from inc_animal_pose.storage.network import Network
from mmfauna.inference.finders.search import Search
from mmfauna.inference.finders.simple import Finder
from mmfauna.results import Found, Pose
from mmfauna_data.frames import Frame
from mmfauna_data.labels import Skeleton

_ZOOM_INTERVAL = 10


class FootagePoses:
    """The poses of one species: in the boxes of `finder`, or wherever the network finds them."""

    block_length = 250
    fast = True

    def __init__(
        self, network: Network, species: str, search: Search, finder: Finder | None = None
    ) -> None:
        with network.reading():
            self.predictor = open_predictor(network.files)
            (self._learned,) = network.description.species.values()
        self.skeletons: Mapping[str, Skeleton] = {species: self._learned.skeleton}
        self._species, self._finder = species, finder
        threshold = THRESHOLD if search.threshold is None else search.threshold
        self._wanted = Wanted(self._learned.most_animals or 1, search.animals, threshold)
        self._outputs = list(self._learned.outputs)

    def estimate(self, frames: Iterable[Frame]) -> Iterator[list[Pose]]:
        # Where the camera's zoom is in doubt, it is sought now and then until an animal is sure.
        length, is_settled = 0.0, False
        for count, frame in enumerate(frames):
            image = frame.pixels if self.predictor.layout.colour else frame.grey
            if self._finder:
                yield self._in_boxes(image, self._finder([frame])[0])
                continue
            if frame.number is None or not (is_settled or count % _ZOOM_INTERVAL):
                found, length = self.predictor.find_at_any_zoom(image, self._wanted)
                is_settled = bool(found) and found[0].fit >= SURE
            else:
                found = self.predictor.find(image, length, self._wanted)
            yield [
                self._pose(pose, species=self._species, box=pose.box, box_score=pose.score)
                for pose in found
            ]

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
