"""The windows that a model is trained on, within a limit on memory."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

import numpy as np

from glvm_det.glvm.problem import Example
from glvm_det.training.mining import Window
from glvm_det.training.weight_layout import WeightLayout

_KEPT_PER_SUPPORT = 2
"""How many background windows stay for each support vector. Mining can find the rest again."""


class Sample(NamedTuple):
    """A window, its features, and the index of the box in its image that it matches, or -1."""

    window: Window
    features: np.ndarray
    box: int = -1


class WindowCache:
    """One window for each object, and the hardest background windows.

    Attributes:
        layout: The model's shape, which the examples are cut and scored for.
        positives: The window and example of each (image, box).
        negatives: The example of each background window.
    """

    def __init__(self, layout: WeightLayout, max_bytes: float) -> None:
        self.layout = layout
        self.positives: dict[tuple[int, int], tuple[Window, Example]] = {}
        self.negatives: dict[Window, Example] = {}
        self._max_bytes = max_bytes

    @property
    def capacity(self) -> int:
        """How many background windows fit."""
        return max(int(self._max_bytes // self.layout.window_bytes), 2)

    def entries(self) -> list[tuple[Window, int, Example]]:
        """Give every window with its box, or -1, and its example. Positives come first."""
        positives = [(w, box, example) for (_, box), (w, example) in self.positives.items()]
        return positives + [(window, -1, example) for window, example in self.negatives.items()]

    def examples(self, component: int | None = None) -> list[Example]:
        """Give all examples, or one component's, in the order of ``entries``."""
        return [
            example
            for window, _, example in self.entries()
            if component in (None, self.layout.model.component_of(window.view))
        ]

    def examples_by_position(self) -> list[Example]:
        """Give the positives, then one example for each background position (equations 8 and 18).

        Where several views are cached at one position, the example's score is their maximum. Such
        an example is made anew for each round, so it starts without dual variables.
        """
        by_position = defaultdict(list)
        for window in self.negatives:
            by_position[window.image, window.level, window.y, window.x].append(window)
        examples = [example for _, example in self.positives.values()]
        for windows in map(sorted, by_position.values()):
            members = [self.negatives[window] for window in windows]
            if len(members) == 1:
                examples += members
                continue
            for member in members:
                member.duals = []
            score = self.layout.best_of([window.view for window in windows])
            examples.append(Example(score, np.concatenate([m.features for m in members]), -1))
        return examples

    def margins(self, weights: np.ndarray) -> np.ndarray:
        """Give ``label * score`` of each of ``examples()``."""
        return np.array([e.label * e.score(weights, e.features) for e in self.examples()])

    def relabel(self, samples: Iterable[Sample], weight: float) -> None:
        """Replace the positives. One that keeps its component keeps its dual variables."""
        earlier, self.positives = self.positives, {}
        # Mirror-tied models score a flipped image alike, so one window stands for both.
        weight *= 1 if self.layout.model.mirror is None else 2
        for sample in samples:
            key, example = (sample.window.image, sample.box), self._example(sample, 1, weight)
            if key in earlier and earlier[key][1].score is example.score:
                example.duals = earlier[key][1].duals
            self.positives[key] = sample.window, example

    def add(self, samples: Iterable[Sample]) -> None:
        """Add background windows."""
        self.negatives.update((sample.window, self._example(sample, -1, 1)) for sample in samples)

    def prune(self, margins: np.ndarray, room: int) -> None:
        """Drop easy background, and as much of the rest as leaves ``room`` for new windows.

        ``margins`` are those of ``examples()``. What remains is listed hardest first.
        """
        margins, windows = margins[len(self.positives) :], list(self.negatives)
        kept = [windows[index] for index in np.argsort(margins, kind="stable")]
        supporting = sum(bool(example.duals) for example in self.negatives.values())
        self.negatives = {window: self.negatives[window] for window in kept}
        self.keep_hardest(min(_KEPT_PER_SUPPORT * max(supporting, room), self.capacity - room))

    def keep_hardest(self, count: int) -> None:
        """Keep only the first background windows, as ``prune`` ranked them."""
        self.negatives = dict(islice(self.negatives.items(), count))

    def rescore(self, layout: WeightLayout) -> None:
        """Move to a model of another shape."""
        self.layout = layout
        for window, _, example in self.entries():
            example.score, example.duals = layout.score_of(window.view), []

    def _example(self, sample: Sample, label: int, weight: float) -> Example:
        return Example(self.layout.score_of(sample.window.view), sample.features, label, weight)
