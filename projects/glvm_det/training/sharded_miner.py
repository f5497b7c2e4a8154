"""Mining all of a class's images, which are shared out among the ranks of a distributed run."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from glvm_det.features.pyramid import Pyramid
from glvm_det.parts.model import PartModel
from glvm_det.training.box_regression import PlacedObject, place_object
from glvm_det.training.class_images import ClassImage
from glvm_det.training.mining import HARD, Miner, Window
from glvm_det.training.pyramids import Pyramids
from glvm_det.training.ranks import Ranks
from glvm_det.training.weight_layout import WeightLayout
from glvm_det.training.window_cache import Sample
from mmfauna_data.progress import progress


class ShardedMiner:
    """Every rank calls each method, and gets the same result as a lone process would."""

    def __init__(self, images: Sequence[ClassImage], pyramids: Pyramids, ranks: Ranks) -> None:
        self._images, self._pyramids, self._ranks = images, pyramids, ranks
        self._with_boxes = [index for index, image in enumerate(images) if len(image.boxes)]
        pyramids.favour(images[index] for index in ranks.share(self._with_boxes))

    def positives(
        self, miner: Miner, layout: WeightLayout, groups: Sequence[np.ndarray] | None
    ) -> list[Sample]:
        """Find each box's best window, in the component that ``groups`` gives it or in any."""
        samples = [
            Sample(window, layout.cut(pyramid, *window[1:]), box)
            for image, pyramid in self._visit(self._with_boxes, "Finding objects")
            for box, window in miner.positives(image, pyramid, groups[image] if groups else None)
        ]
        return sorted(
            self._ranks.pool(samples), key=lambda sample: (sample.window.image, sample.box)
        )

    def negatives(
        self,
        miner: Miner,
        layout: WeightLayout,
        images: list[int],
        cached: Iterable[Window],
        room: int,
    ) -> list[Sample]:
        """Find up to ``room`` of the hardest background windows in ``images`` that are new.

        Neither one component nor one image may fill the room by itself. A component that got no
        windows would score too high in the next round, and training would oscillate.
        """
        heaps: list[list[tuple[float, Window, np.ndarray]]] = [[] for _ in layout.scores]
        quota = max(room // len(heaps), 1)
        per_image, known = max(3 * quota // len(images), 5), _by_image(cached)
        for image, pyramid in self._visit(images, "Mining background"):
            floors = [heap[0][0] if len(heap) == quota else HARD for heap in heaps]
            found = miner.negatives(image, pyramid, set(known[image]), per_image, floors)
            for component, score, window in found:
                push = heapq.heappushpop if len(heaps[component]) == quota else heapq.heappush
                push(heaps[component], (score, window, layout.cut(pyramid, *window[1:])))
        hardest = (heapq.nlargest(quota, self._ranks.pool(heap)) for heap in heaps)
        return [Sample(window, features) for entries in hardest for _, window, features in entries]

    def features(self, layout: WeightLayout, windows: Iterable[Window]) -> dict[Window, np.ndarray]:
        """Cut the features of windows that are already chosen."""
        by_image = _by_image(windows)
        samples = [
            (window, layout.cut(pyramid, *window[1:]))
            for image, pyramid in self._visit(by_image, "Filling the cache")
            for window in by_image[image]
        ]
        return dict(self._ranks.pool(samples))

    def placed_objects(
        self, model: PartModel, objects: Iterable[tuple[Window, int]]
    ) -> list[PlacedObject]:
        """Place the parts in each positive window. ``objects`` pairs windows with box indices."""
        by_image = defaultdict(list)
        for window, box in objects:
            by_image[window.image].append((window, box))
        seen = [
            (image, box, place_object(model, pyramid, window, self._images[image].boxes[box]))
            for image, pyramid in self._visit(by_image, "Fitting boxes")
            for window, box in by_image[image]
        ]
        return [one for _, _, one in sorted(self._ranks.pool(seen))]

    def _visit(self, images: Iterable[int], task: str) -> Iterator[tuple[int, Pyramid]]:
        for image in progress(self._ranks.share(images), task):
            yield image, self._pyramids[self._images[image]]


def _by_image(windows: Iterable[Window]) -> dict[int, list[Window]]:
    groups = defaultdict(list)
    for window in windows:
        groups[window.image].append(window)
    return groups
