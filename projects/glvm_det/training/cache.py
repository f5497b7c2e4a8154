"""The windows that a model is trained on, within a limit on memory."""

from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

import numpy as np

from glvm_det.glvm.problem import Example
from glvm_det.training.layout import Layout
from glvm_det.training.mining import Window

_KEPT_PER_SUPPORT = 2
"""Background kept for each window that supports the solution. Mining can find the rest again."""


class Cut(NamedTuple):
    """A window with its features and, if it stands for one, the index of a box in its scene."""

    window: Window
    features: np.ndarray
    box: int = -1


class Cache:
    """One window for each object, and the hardest background windows.

    Attributes:
        layout: The model's shape, which the examples are cut and scored for.
        positives: The window and example of each (scene, box).
        negatives: The example of each background window.
    """

    def __init__(self, layout: Layout, max_bytes: float) -> None:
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
            if component in (None, self.layout.component_of(window.view))
        ]

    def relabel(self, cuts: Iterable[Cut], weight: float) -> None:
        """Replace the positives. One that keeps its component keeps its dual variables."""
        earlier, self.positives = self.positives, {}
        # Mirror-tied models score a flipped image alike, so one window stands for both.
        weight *= 1 if self.layout.model.mirror is None else 2
        for cut in cuts:
            key, example = (cut.window.scene, cut.box), self._example(cut, 1, weight)
            if key in earlier and earlier[key][1].score is example.score:
                example.duals = earlier[key][1].duals
            self.positives[key] = cut.window, example

    def add(self, cuts: Iterable[Cut]) -> None:
        """Add background windows."""
        self.negatives.update((cut.window, self._example(cut, -1, 1)) for cut in cuts)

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

    def rescore(self, layout: Layout) -> None:
        """Move to a model of another shape."""
        self.layout = layout
        for window, _, example in self.entries():
            example.score, example.duals = layout.scores[layout.component_of(window.view)], []

    def _example(self, cut: Cut, label: int, weight: float) -> Example:
        score = self.layout.scores[self.layout.component_of(cut.window.view)]
        return Example(score, cut.features, label, weight)
