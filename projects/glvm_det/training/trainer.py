"""Training one class, in rounds of relabelling, mining and bound minimisation."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from glvm_det.datasets.labelled import LabelledImage
from glvm_det.glvm.problem import Objective
from glvm_det.glvm.solver import minimise
from glvm_det.parts.model import PartModel
from glvm_det.training.cache import Cache, Cut
from glvm_det.training.growth import lookalike_names, with_negatives, with_parts
from glvm_det.training.layout import Layout
from glvm_det.training.mining import HARD, Miner, Window
from glvm_det.training.pyramids import Pyramids
from glvm_det.training.ranks import Ranks
from glvm_det.training.recipe import Recipe
from glvm_det.training.regression import fit_box_regression, sighting
from glvm_det.training.roots import first_model, scene_groups
from glvm_det.training.scenes import MIN_BOXES, class_scenes
from mmfauna_runtime.errors import UserError
from mmfauna_runtime.progress import progress

_HIGHEST_THRESHOLD = -1.1
_MERGED_ROOT_ROUNDS = 2


@dataclass(frozen=True, eq=False)
class Snapshot:
    """All that a trainer needs to go on exactly as it would have. Features are cut again.

    Attributes:
        rounds: How many rounds are finished.
        model: The model after them.
        strictness: Each component's factor in the regulariser.
        windows: ``(N, 6)`` cached windows, each followed by its box, or by -1 for background.
        duals: Each window's strategies and their dual variables.
    """

    rounds: int
    model: PartModel
    strictness: np.ndarray
    windows: np.ndarray
    duals: list[list[tuple[np.ndarray, float]]]


class ClassTrainer:
    """Trains the detector of one class. The result does not depend on the number of ranks.

    Args:
        name: The class.
        images: The training images, with the class or without.
        pyramids: Their features.
        recipe: The settings.
        known: Finished classes on the same features, which negative parts may start from.
        ranks: The processes that share the images.
        snapshot: Where an earlier trainer with the same arguments had got to.
    """

    def __init__(
        self,
        name: str,
        images: Sequence[LabelledImage],
        pyramids: Pyramids,
        recipe: Recipe,
        known: Sequence[PartModel] = (),
        ranks: Ranks = Ranks(),  # noqa: B008 (frozen)
        snapshot: Snapshot | None = None,
    ) -> None:
        self._pyramids, self._recipe, self._ranks = pyramids, recipe, ranks
        by_name = {model.name: model for model in known}
        self._lookalikes = [by_name[n] for n in lookalike_names(name, list(by_name), recipe)]
        self._scenes = scenes = class_scenes(name, images, pyramids.features.mirror is None)
        self._with_boxes = [index for index, scene in enumerate(scenes) if len(scene.boxes)]
        anywhere = recipe.negative_overlap is not None
        minable = [
            index for index, scene in enumerate(scenes) if anywhere or not len(scene.occupied)
        ]
        self._minable = np.random.default_rng(recipe.seed).permutation(minable)
        pyramids.favour(scenes[index] for index in ranks.share(self._with_boxes))

        self.rounds = snapshot.rounds if snapshot else 0
        self.model = snapshot.model if snapshot else first_model(name, scenes, pyramids, recipe)
        self._strictness = snapshot.strictness if snapshot else np.ones(len(self.model.components))
        self.cache = Cache(Layout(self.model), recipe.cache_megabytes * 1e6)
        if snapshot:
            self._refill(snapshot)

    @property
    def finished(self) -> bool:
        """Whether all of the recipe's rounds have run."""
        return self.rounds == len(self._recipe.rounds)

    def run_round(self) -> dict[str, float]:
        """Grow the model if it is time to, refresh the cache, and learn. Give figures to log."""
        recipe, cache = self._recipe, self.cache
        self._grow()
        miner = Miner(self.model, self._scenes, recipe)
        cache.relabel(self._latent_positives(miner), recipe.object_weight)
        room = min(max(recipe.windows_per_round, 3 * len(cache.positives)), cache.capacity // 2)
        mined = self._hard_negatives(miner, room)
        cache.add(mined)

        layout = cache.layout
        penalty = layout.penalty(recipe.deformation_penalty, self._strictness)
        objective = Objective(recipe.C, recipe.loss, penalty, layout.floor())
        examples, weights = cache.examples(), layout.pack(self.model)
        steps = list(
            minimise(examples, weights, objective, recipe.tolerance, recipe.bounds_per_round)
        )
        # Unlike processors may round differently, and the ranks must not drift apart.
        last = self._ranks.all_gather(steps[-1])[0]
        self.model = layout.unpack(last.weights)
        cache.prune(last.margins, room)
        if recipe.balance:
            self._strictness = _balanced(self._strictness, layout.lengths(last.weights))
        self.rounds += 1
        return {
            "positives": len(cache.positives),
            "mined": len(mined),
            "negatives": len(cache.negatives),
            "objective_before": steps[0].before,
            "objective": last.after,
        }

    def snapshot(self) -> Snapshot:
        """Record the state after the last round."""
        entries = self.cache.entries()
        windows = np.array([(*window, box) for window, box, _ in entries], np.int64)
        return Snapshot(
            self.rounds, self.model, self._strictness, windows, [e.duals for *_, e in entries]
        )

    def result(self) -> PartModel:
        """Give the model, with a threshold that keeps 95% of its objects, and box regression."""
        model, positives = self.model, self.cache.positives
        weights = self.cache.layout.pack(model)
        scores = [example.score(weights, example.features) for _, example in positives.values()]
        model = replace(model, threshold=min(_HIGHEST_THRESHOLD, float(np.percentile(scores, 5))))
        if not self._recipe.box_regression:
            return model
        own = set(self._ranks.share(self._with_boxes))
        seen = [
            ((index, box), sighting(model, self._pyramids[scene], window, scene.boxes[box]))
            for (index, box), (window, _) in positives.items()
            if index in own
            for scene in [self._scenes[index]]
        ]
        sightings = [one for _, one in sorted(self._ranks.pool(seen), key=lambda entry: entry[0])]
        return replace(model, box_regression=fit_box_regression(model, sightings))

    def _grow(self) -> None:
        recipe, cache = self._recipe, self.cache
        if self.rounds == len(recipe.root_rounds):
            self.model = with_parts(self.model, recipe)
            cache.rescore(Layout(self.model))
        due = self.rounds == len(recipe.root_rounds) + len(recipe.part_rounds)
        if due and (recipe.negative_parts or recipe.negative_components):
            self.model = with_negatives(self.model, cache, self._lookalikes, recipe)
            cache.rescore(Layout(self.model))
            if self.model.negative_components:
                # Windows have grown, so fewer fit.
                cache.keep_hardest(cache.capacity // 2)
                features = self._cut(window for window, *_ in cache.entries())
                for window, _, example in cache.entries():
                    example.features = features[window]

    def _latent_positives(self, miner: Miner) -> list[Cut]:
        # Components compete for the objects only once mining has made their scores comparable.
        apart = self.rounds < len(self._recipe.root_rounds) - _MERGED_ROOT_ROUNDS
        groups = scene_groups(self._scenes, len(self.model.components))
        cuts = []
        for scene in progress(self._ranks.share(self._with_boxes), f"{self.model.name}: objects"):
            pyramid = self._pyramids[self._scenes[scene]]
            for box, window in miner.positives(scene, pyramid, groups[scene] if apart else None):
                cuts.append(Cut(window, self.cache.layout.cut(pyramid, *window[1:]), box))
        cuts = sorted(self._ranks.pool(cuts), key=lambda cut: (cut.window.scene, cut.box))
        if len(cuts) < MIN_BOXES // 2:
            raise UserError(
                f"Only {len(cuts)} boxes of {self.model.name!r} match a detection window: the rest "
                "are too small or too thin. Use larger images, or lower the recipe's root_cells."
            )
        return cuts

    def _hard_negatives(self, miner: Miner, room: int) -> list[Cut]:
        """Mine this round's scenes, and keep each component's hardest new windows of them all."""
        total = len(self._minable)
        counts = [min(count or total, total) for count in self._recipe.rounds]
        start, count = sum(counts[: self.rounds]), counts[self.rounds]
        scenes = np.roll(self._minable, -start)[:count].tolist()
        # Neither one component nor one image may fill the round by itself.
        quota = max(room // len(self.model.components), 1)
        per_scene = max(3 * quota // count, 5)
        cached = _by_scene(self.cache.negatives)
        heaps: list[list[tuple[float, Window, np.ndarray]]] = [[] for _ in self.model.components]
        for scene in progress(self._ranks.share(scenes), f"{self.model.name}: background"):
            pyramid = self._pyramids[self._scenes[scene]]
            floors = [heap[0][0] if len(heap) == quota else HARD for heap in heaps]
            found = miner.negatives(scene, pyramid, set(cached[scene]), per_scene, floors)
            for component, score, window in found:
                push = heapq.heappushpop if len(heaps[component]) == quota else heapq.heappush
                push(heaps[component], (score, window, self.cache.layout.cut(pyramid, *window[1:])))
        hardest = (heapq.nlargest(quota, self._ranks.pool(heap)) for heap in heaps)
        return [Cut(*entry[1:]) for entries in hardest for entry in entries]

    def _cut(self, windows: Iterable[Window]) -> dict[Window, np.ndarray]:
        by_scene, cuts = _by_scene(windows), []
        for scene in progress(self._ranks.share(by_scene), f"{self.model.name}: cache"):
            pyramid = self._pyramids[self._scenes[scene]]
            cuts += [(w, self.cache.layout.cut(pyramid, *w[1:])) for w in by_scene[scene]]
        return dict(self._ranks.pool(cuts))

    def _refill(self, snapshot: Snapshot) -> None:
        places = [(Window(*row[:5]), row[5]) for row in snapshot.windows.tolist()]
        features = self._cut(window for window, _ in places)
        cuts = [Cut(window, features[window], box) for window, box in places]
        self.cache.relabel((cut for cut in cuts if cut.box >= 0), self._recipe.object_weight)
        self.cache.add(cut for cut in cuts if cut.box < 0)
        for example, duals in zip(self.cache.examples(), snapshot.duals, strict=True):
            example.duals = duals


def _by_scene(windows: Iterable[Window]) -> dict[int, list[Window]]:
    groups = defaultdict(list)
    for window in windows:
        groups[window.scene].append(window)
    return groups


def _balanced(strictness: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Regularise the longer components more, which tends to penalising only the longest.

    With one penalty for all, a component with few objects scores low, loses them and dies out.
    """
    strictness = strictness * (lengths + 1e-6)
    return np.maximum(strictness / strictness.mean(), 0.2)


def train_class(
    name: str,
    images: Sequence[LabelledImage],
    pyramids: Pyramids,
    recipe: Recipe,
    known: Sequence[PartModel] = (),
) -> PartModel:
    """Train one class from start to end in this process. See :class:`ClassTrainer`."""
    trainer = ClassTrainer(name, images, pyramids, recipe, known)
    while not trainer.finished:
        trainer.run_round()
    return trainer.result()
