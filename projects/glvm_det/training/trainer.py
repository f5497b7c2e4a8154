"""Training one class, in rounds of relabelling, mining and bound minimisation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from glvm_det.datasets.labelled import LabelledImage
from glvm_det.glvm.problem import Example, Objective
from glvm_det.glvm.solver import BoundMinimum, minimise
from glvm_det.parts.model import PartModel
from glvm_det.training.box_regression import fit_box_regression
from glvm_det.training.class_images import images_for_class, minable
from glvm_det.training.init_parts import lookalike_names, with_negatives, with_parts
from glvm_det.training.init_roots import aspect_groups, first_model
from glvm_det.training.mining import Miner, Window
from glvm_det.training.pyramids import Pyramids
from glvm_det.training.ranks import Ranks
from glvm_det.training.recipe import Recipe
from glvm_det.training.sharded_miner import ShardedMiner
from glvm_det.training.weight_layout import WeightLayout
from glvm_det.training.window_cache import Sample, WindowCache
from mmfauna_data.errors import UserError

_HIGHEST_THRESHOLD = -1.1
_MIN_MATCHED_BOXES = 2
_MERGED_ROOT_ROUNDS = 2
"""Components compete from this many rounds before the parts join, when their scores compare."""


@dataclass(frozen=True, eq=False)
class Snapshot:
    """All that a trainer needs to go on exactly as it would have. Features are cut again.

    Attributes:
        rounds: How many rounds are finished.
        model: The model after them.
        penalty_factors: Each component's factor in the regulariser.
        windows: ``(N, 6)`` cached windows, each followed by its box, or by -1 for background.
        duals: Each window's strategies and their dual variables.
    """

    rounds: int
    model: PartModel
    penalty_factors: np.ndarray
    windows: np.ndarray
    duals: list[list[tuple[np.ndarray, float]]]


@dataclass(eq=False)
class ClassInputs:
    """The arguments of ``ClassTrainer`` that a backbone may adapt to each class."""

    images: Sequence[LabelledImage]
    pyramids: Pyramids
    known: Sequence[PartModel]

    def finish(self, model: PartModel) -> PartModel:
        """Turn the trainer's result into the model to store."""
        return model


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
        self._recipe, self._ranks = recipe, ranks
        by_name = {model.name: model for model in known}
        self._lookalikes = [by_name[n] for n in lookalike_names(name, list(by_name), recipe)]
        own = self._images = images_for_class(name, images, pyramids.features.mirror is None)
        self._minable = np.random.default_rng(recipe.seed).permutation(minable(own, recipe))
        self._sharded = ShardedMiner(own, pyramids, ranks)

        self.rounds = snapshot.rounds if snapshot else 0
        self.model = snapshot.model if snapshot else first_model(name, own, pyramids, recipe)
        self._penalty_factors = (
            snapshot.penalty_factors if snapshot else np.ones(len(self.model.components))
        )
        self.cache = WindowCache(WeightLayout(self.model), recipe.cache_megabytes * 1e6)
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
        use_maximum = recipe.max_over_components and self._components_compete
        miner = Miner(self.model, self._images, recipe, best_view_only=use_maximum)
        cache.relabel(self._latent_positives(miner), recipe.object_weight)
        room = min(max(recipe.windows_per_round, 3 * len(cache.positives)), cache.capacity // 2)
        mined = self._sharded.negatives(
            miner, cache.layout, self._due_images(), cache.negatives, room
        )
        cache.add(mined)

        first, last = self._minimise(
            cache.examples_by_position() if use_maximum else cache.examples()
        )
        self.model = cache.layout.unpack(last.weights)
        self._penalty_factors = _balanced(self._penalty_factors, cache.layout.norms(last.weights))
        cache.prune(cache.margins(last.weights) if use_maximum else last.margins, room)
        self.rounds += 1
        return {
            "positives": len(cache.positives),
            "mined": len(mined),
            "negatives": len(cache.negatives),
            "objective_before": first.before,
            "objective": last.after,
        }

    def snapshot(self) -> Snapshot:
        """Record the state after the last round."""
        entries = self.cache.entries()
        windows = np.array([(*window, box) for window, box, _ in entries], np.int64)
        return Snapshot(
            self.rounds, self.model, self._penalty_factors, windows, [e.duals for *_, e in entries]
        )

    def result(self) -> PartModel:
        """Give the model, with a threshold that keeps 95% of its objects, and box regression."""
        model, positives = self.model, self.cache.positives
        weights = self.cache.layout.pack(model)
        scores = [example.score(weights, example.features) for _, example in positives.values()]
        model = replace(model, threshold=min(_HIGHEST_THRESHOLD, float(np.percentile(scores, 5))))
        if not self._recipe.box_regression:
            return model
        objects = [(window, box) for (_, box), (window, _) in positives.items()]
        placed_objects = self._sharded.placed_objects(model, objects)
        return replace(model, box_regression=fit_box_regression(model, placed_objects))

    @property
    def _components_compete(self) -> bool:
        """Whether the components are one mixture yet. Until then each has its aspect group."""
        return self.rounds >= len(self._recipe.root_rounds) - _MERGED_ROOT_ROUNDS

    def _grow(self) -> None:
        """Add the positive parts, or the negative ones, if this is their first round."""
        recipe, cache = self._recipe, self.cache
        if self.rounds == len(recipe.root_rounds):
            self.model = with_parts(self.model, recipe)
            cache.rescore(WeightLayout(self.model))
        due = self.rounds == len(recipe.root_rounds) + len(recipe.part_rounds)
        if due and (recipe.negative_parts or recipe.negative_components):
            self.model = with_negatives(self.model, cache, self._lookalikes, recipe)
            cache.rescore(WeightLayout(self.model))
            if self.model.negative_components:
                # Windows have grown, so fewer fit.
                cache.keep_hardest(cache.capacity // 2)
                features = self._sharded.features(cache.layout, (w for w, *_ in cache.entries()))
                for window, _, example in cache.entries():
                    example.features = features[window]

    def _latent_positives(self, miner: Miner) -> list[Sample]:
        groups = None
        if not self._components_compete:
            groups = aspect_groups(self._images, len(self.model.components))
        samples = self._sharded.positives(miner, self.cache.layout, groups)
        if len(samples) < _MIN_MATCHED_BOXES:
            raise UserError(
                f"Only {len(samples)} boxes of {self.model.name!r} match a detection window. "
                "The rest are too small or too thin: use larger images, or lower root_cells."
            )
        return samples

    def _due_images(self) -> list[int]:
        """Give the images to mine. Each round starts where the last one stopped."""
        total = len(self._minable)
        counts = [min(count or total, total) for count in self._recipe.rounds]
        start, count = sum(counts[: self.rounds]), counts[self.rounds]
        return self._minable.take(range(start, start + count), mode="wrap").tolist()

    def _minimise(self, examples: list[Example]) -> tuple[BoundMinimum, BoundMinimum]:
        """Minimise bounds on the cache, and give the first step and the last."""
        recipe, layout = self._recipe, self.cache.layout
        penalty = layout.penalty(recipe.deformation_penalty, self._penalty_factors)
        objective = Objective(recipe.C, recipe.loss, penalty, layout.floor())
        # Roots alone gain little over no model at all, so their bounds need more precision.
        tolerance = recipe.tolerance / (3 if self.rounds < len(recipe.root_rounds) else 1)
        weights = layout.pack(self.model)
        steps = list(minimise(examples, weights, objective, tolerance, recipe.bounds_per_round))
        # All ranks take the first one's result, as different processors may round differently.
        of_first_rank, *_ = self._ranks.all_gather((steps[0], steps[-1]))
        return of_first_rank

    def _refill(self, snapshot: Snapshot) -> None:
        places = [(Window(*row[:5]), row[5]) for row in snapshot.windows.tolist()]
        features = self._sharded.features(self.cache.layout, (window for window, _ in places))
        samples = [Sample(window, features[window], box) for window, box in places]
        self.cache.relabel(
            (sample for sample in samples if sample.box >= 0), self._recipe.object_weight
        )
        self.cache.add(sample for sample in samples if sample.box < 0)
        for example, duals in zip(self.cache.examples(), snapshot.duals, strict=True):
            example.duals = [dual for dual in duals if example.score.allows(dual[0])]


def _balanced(factors: np.ndarray, norms: np.ndarray) -> np.ndarray:
    """Give each component's next factor in the regulariser, from its filters' norm.

    Components with a larger norm are penalised more. Over the rounds this approaches
    voc-release5's penalty on the largest norm alone. With one factor for all, a component with
    few objects would score low, and lose those objects to the others.
    """
    factors = factors * (norms + 1e-6)
    return np.maximum(factors / factors.mean(), 0.2)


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
