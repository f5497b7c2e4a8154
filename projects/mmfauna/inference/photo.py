"""The photo network as an `Estimator`: a finder gives boxes, and it gives their poses."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from mmfauna.inference.finders.simple import Finder
from mmfauna.inference.top_down import PRESENT, add_poses, keypoints_of
from mmfauna.results import Pose
from mmfauna_data.frames import Frame, in_batches
from mmfauna_data.labels import UNNAMED, Skeleton

if TYPE_CHECKING:
    from inc_animal_pose.predictor import PosePredictor


class PhotoEstimator:
    """Poses in the boxes of `finder`, which names its animals as one of `species` or not at all."""

    block_length = 32
    fast = False

    def __init__(self, predictor: "PosePredictor", finder: Finder, species: Iterable[str]) -> None:
        self.predictor = predictor
        self._finder = finder
        self.skeletons: Mapping[str, Skeleton] = {
            name: keypoints_of(predictor.description, name)[0] for name in [*species, UNNAMED]
        }

    def estimate(self, frames: Iterable[Frame]) -> Iterator[list[Pose]]:
        for batch in in_batches(frames):
            yield from map(_believed, add_poses(self.predictor, batch, self._finder(batch)))


def _believed(animals: list[Pose]) -> list[Pose]:
    """A guessed box counts only if its pose is sure, and surer than any that a detector found.

    It then stands alone: everyday detectors take a mouse for a cat or a bird.
    """
    best = max(animals, key=lambda animal: animal.score, default=None)
    if best and best.box_score is None and best.score >= PRESENT:
        return [best]
    return [animal for animal in animals if animal.box_score is not None]
