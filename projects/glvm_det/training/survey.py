"""Going through one class's images for windows, with the images shared out among the ranks."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from glvm_det.features.pyramid import Pyramid
from glvm_det.parts.model import PartModel
from glvm_det.training.cache import Cut
from glvm_det.training.layout import Layout
from glvm_det.training.mining import HARD, Miner, Window
from glvm_det.training.pyramids import Pyramids
from glvm_det.training.ranks import Ranks
from glvm_det.training.regression import Sighting, sighting
from glvm_det.training.scenes import Scene
from mmfauna_data.progress import progress


class Survey:
    """Every rank calls each method, and gets the same result as a lone process would."""

    def __init__(self, scenes: Sequence[Scene], pyramids: Pyramids, ranks: Ranks) -> None:
        self._scenes, self._pyramids, self._ranks = scenes, pyramids, ranks
        self._with_boxes = [index for index, scene in enumerate(scenes) if len(scene.boxes)]
        pyramids.favour(scenes[index] for index in ranks.share(self._with_boxes))

    def positives(
        self, miner: Miner, layout: Layout, groups: Sequence[np.ndarray] | None
    ) -> list[Cut]:
        """Find each box's best window, in the component that ``groups`` gives it or in any."""
        cuts = [
            Cut(window, layout.cut(pyramid, *window[1:]), box)
            for scene, pyramid in self._visit(self._with_boxes, "Finding objects")
            for box, window in miner.positives(scene, pyramid, groups[scene] if groups else None)
        ]
        return sorted(self._ranks.pool(cuts), key=lambda cut: (cut.window.scene, cut.box))

    def negatives(
        self, miner: Miner, layout: Layout, scenes: list[int], cached: Iterable[Window], room: int
    ) -> list[Cut]:
        """Find up to ``room`` of the hardest background windows in ``scenes`` that are new.

        Neither one component nor one image may fill the room by itself. A component that got no
        windows would score too high next, and the rounds would swing from one to another.
        """
        heaps: list[list[tuple[float, Window, np.ndarray]]] = [[] for _ in layout.scores]
        quota = max(room // len(heaps), 1)
        per_scene, known = max(3 * quota // len(scenes), 5), _by_scene(cached)
        for scene, pyramid in self._visit(scenes, "Mining background"):
            floors = [heap[0][0] if len(heap) == quota else HARD for heap in heaps]
            found = miner.negatives(scene, pyramid, set(known[scene]), per_scene, floors)
            for component, score, window in found:
                push = heapq.heappushpop if len(heaps[component]) == quota else heapq.heappush
                push(heaps[component], (score, window, layout.cut(pyramid, *window[1:])))
        hardest = (heapq.nlargest(quota, self._ranks.pool(heap)) for heap in heaps)
        return [Cut(*entry[1:]) for entries in hardest for entry in entries]

    def features(self, layout: Layout, windows: Iterable[Window]) -> dict[Window, np.ndarray]:
        """Cut the features of windows that are already chosen."""
        by_scene = _by_scene(windows)
        cuts = [
            (window, layout.cut(pyramid, *window[1:]))
            for scene, pyramid in self._visit(by_scene, "Filling the cache")
            for window in by_scene[scene]
        ]
        return dict(self._ranks.pool(cuts))

    def sightings(self, model: PartModel, objects: Iterable[tuple[Window, int]]) -> list[Sighting]:
        """Place the parts in each window, beside the box of its scene that it stands for."""
        by_scene = defaultdict(list)
        for window, box in objects:
            by_scene[window.scene].append((window, box))
        seen = [
            (scene, box, sighting(model, pyramid, window, self._scenes[scene].boxes[box]))
            for scene, pyramid in self._visit(by_scene, "Fitting boxes")
            for window, box in by_scene[scene]
        ]
        return [one for _, _, one in sorted(self._ranks.pool(seen))]

    def _visit(self, scenes: Iterable[int], task: str) -> Iterator[tuple[int, Pyramid]]:
        for scene in progress(self._ranks.share(scenes), task):
            yield scene, self._pyramids[self._scenes[scene]]


def _by_scene(windows: Iterable[Window]) -> dict[int, list[Window]]:
    groups = defaultdict(list)
    for window in windows:
        groups[window.scene].append(window)
    return groups
