"""A part model as a GLVM: one weight vector, and a score tree for each component.

A window's features are the cells under its root, and the whole patch of cells that its parts can
reach. Every placement of every part is a leaf that reads that one patch. So a cached window's
score is exact at any weights, and its free latent variables are really free while a bound is
minimised. A mirrored view's window is flipped as it is cut, and uses its component's tree.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from math import prod

import numpy as np

from glvm_det.features.pyramid import Pyramid
from glvm_det.glvm.score import Score
from glvm_det.glvm.tree import Leaf, Max, Node, Sum
from glvm_det.parts.model import Component, Part, PartModel, mirror_cells

BIAS_PENALTY = 0.01
MIN_DEFORMATION = 0.001


class WeightLayout:
    """Where a model's weights and a window's features lie in their vectors.

    A component's weights are its bias, scale prior and root, then each part's filter and
    deformation. A window's features are each displacement's deformation terms, then a *section*
    for its component and one for each negative view. A section is a 1 for the bias, the scale
    prior's indicator, the root's cells and the parts' patch.

    Attributes:
        model: Gives the shapes. Its weights are not used.
        scores: The score of a window of each component (equation 18).
    """

    def __init__(self, model: PartModel) -> None:
        self.model = model
        self._components = (*model.components, *model.negative_components)
        self._starts = np.cumsum([0, *(len(_packed(c)) for c in self._components)]).tolist()
        steps = range(model.radius, -model.radius - 1, -1)
        terms = [(dx * dx, dx, dy * dy, dy) for dy, dx in product(steps, steps)]
        self._displacements = -np.array(terms, np.float32).ravel()
        self.scores = [Score(self._tree(index)) for index in range(len(model.components))]
        self._maxima: dict[tuple[int, ...], Score] = {}

    @property
    def window_bytes(self) -> int:
        """The memory that the largest window's features take."""
        return 4 * max(map(self._window_size, self.model.components))

    def score_of(self, view: int) -> Score:
        """Give the score of a window of this view."""
        return self.scores[self.model.component_of(view)]

    def best_of(self, views: Sequence[int]) -> Score:
        """Give the maximum of several views' scores, on their windows' features joined in order."""
        components = tuple(map(self.model.component_of, views))
        if components not in self._maxima:
            trees, start = [], 0
            for index in components:
                trees.append(self._tree(index, start))
                start += self._window_size(self.model.components[index])
            self._maxima[components] = Score(Max(trees))
        return self._maxima[components]

    def pack(self, model: PartModel) -> np.ndarray:
        """Give the weight vector of a model of this shape."""
        return np.concatenate([_packed(c) for c in (*model.components, *model.negative_components)])

    def unpack(self, weights: np.ndarray) -> PartModel:
        """Give the model that has these weights."""
        blocks = np.split(weights.astype(np.float32), self._starts[1:-1])
        found = tuple(map(_unpacked, self._components, blocks))
        count = len(self.model.components)
        return replace(self.model, components=found[:count], negative_components=found[count:])

    def penalty(self, deformation: float, component_factors: np.ndarray) -> np.ndarray:
        """Give each weight's regularisation factor, from each component's. Biases get little."""
        factors = np.r_[component_factors, np.ones(len(self.model.negative_components))]
        by_component = np.repeat(factors, np.diff(self._starts)).astype(np.float32)
        return by_component * self._by_role(BIAS_PENALTY, 1, (deformation,) * 4)

    def norms(self, weights: np.ndarray) -> np.ndarray:
        """Give the norm of each component's filters."""
        squares = np.add.reduceat(self._by_role(0, 1, (0,) * 4) * weights**2, self._starts[:-1])
        return np.sqrt(squares[: len(self.model.components)])

    def floor(self) -> np.ndarray:
        """Give each weight's lowest value, which keeps every deformation cost convex."""
        return self._by_role(-np.inf, -np.inf, (MIN_DEFORMATION, -np.inf) * 2)

    def cut(self, pyramid: Pyramid, view: int, level: int, y: int, x: int) -> np.ndarray:
        """Copy the features of one window."""
        model = self.model
        pieces = [self._displacements, *self._section(pyramid, model.views, view, level, y, x)]
        for index, rival in enumerate(model.negative_views):
            dy, dx = model.views[view].centred(rival)
            pieces += self._section(pyramid, model.negative_views, index, level, y + dy, x + dx)
        return np.concatenate(pieces, axis=None, dtype=np.float32)

    def root_cells(self, index: int, features: np.ndarray) -> np.ndarray:
        """Give the cells under the root of a window of component ``index``."""
        component = self.model.components[index]
        start = len(self._displacements) + 1 + len(component.scale_prior)
        return features[start : start + component.root.size].reshape(component.root.shape)

    def part_cells(self, index: int, features: np.ndarray) -> np.ndarray:
        """Give the cells under that root on the parts' level."""
        component, radius = self.model.components[index], self.model.radius
        shape = self._patch_shape(component)
        start = len(self._displacements) + _head_size(component)
        patch = features[start : start + prod(shape)].reshape(shape)
        return patch[radius : shape[0] - radius, radius : shape[1] - radius]

    def best_responses(self, index: int, part: Part, windows: Sequence[np.ndarray]) -> np.ndarray:
        """Give the score of the best placement of any part in windows of component ``index``."""
        component = self.model.components[index]
        patch = len(self._displacements) + _head_size(component)
        score = Score(self._placements(component, part, 0, patch, 0))
        weights = np.concatenate([part.filter, part.deformation], axis=None, dtype=np.float32)
        return np.array([score(weights, features) for features in windows])

    def _section(
        self, pyramid: Pyramid, views: Sequence[Component], index: int, level: int, y: int, x: int
    ) -> list[np.ndarray]:
        model, view = self.model, views[index]
        constants = np.zeros(1 + len(view.scale_prior))
        constants[[0, 1 + model.prior_index(view, level, pyramid.interval)]] = 1
        top, left = (y << model.part_octave) - model.radius, (x << model.part_octave) - model.radius
        part_level = model.part_level(level, pyramid.interval)
        cells = [
            pyramid.window(level, y, x, view.shape),
            pyramid.window(part_level, top, left, self._patch_shape(view)[:2]),
        ]
        if model.mirror is not None and index % 2:
            cells = [mirror_cells(block, model.mirror) for block in cells]
        return [constants, *cells]

    def _window_size(self, component: Component) -> int:
        sections = map(self._section_size, (component, *self.model.negative_views))
        return len(self._displacements) + sum(sections)

    def _section_size(self, component: Component) -> int:
        return _head_size(component) + prod(self._patch_shape(component))

    def _patch_shape(self, component: Component) -> tuple[int, int, int]:
        rows, columns, channels = component.root.shape
        octave, border = self.model.part_octave, 2 * self.model.radius
        return (rows << octave) + border, (columns << octave) + border, channels

    def _tree(self, index: int, start: int = 0) -> Node:
        """Build the score of component ``index``, on a window whose features begin at ``start``."""
        model = self.model
        negative_views = np.arange(len(model.negative_views))
        rivals = (len(model.components) + model.component_of(negative_views)).tolist()
        trees, section = [], start + len(self._displacements)
        for member in (index, *rivals):
            component = self._components[member]
            trees.append(Sum(self._terms(component, self._starts[member], section, start)))
            section += self._section_size(component)
        return Sum([trees[0], -Max(trees[1:])]) if rivals else trees[0]

    def _terms(
        self, component: Component, weights: int, section: int, start: int
    ) -> Iterator[Node]:
        head = _head_size(component)
        yield Leaf(weights, section, head)
        weights += head
        for part in component.parts:
            best = self._placements(component, part, weights, section + head, start)
            yield -best if part.negative else best
            weights += part.filter.size + 4

    def _placements(
        self, component: Component, part: Part, weights: int, patch: int, start: int
    ) -> Max:
        """Build a part's best placement, from the offsets of its weights, patch and window."""
        _, width, channels = self._patch_shape(component)
        (top, left), (rows, columns) = map(int, part.anchor), part.shape
        side = range(2 * self.model.radius + 1)
        corners = [
            patch + ((top + i) * width + left + j) * channels for i, j in product(side, side)
        ]
        return Max(
            Sum(
                [
                    Leaf(weights, corner, columns * channels, rows, width * channels),
                    Leaf(weights + part.filter.size, start + 4 * displacement, 4),
                ]
            )
            for displacement, corner in enumerate(corners)
        )

    def _by_role(self, bias: float, other: float, deformation: Sequence[float]) -> np.ndarray:
        """Give a value for each weight, by whether it is a bias, a deformation or any other."""
        values = np.full(self._starts[-1], other, np.float32)
        for component, start in zip(self._components, self._starts, strict=False):
            values[start] = bias
            start += _head_size(component)
            for part in component.parts:
                start += part.filter.size + 4
                values[start - 4 : start] = deformation
        return values


def _head_size(component: Component) -> int:
    """The number of weights in the bias, the scale prior and the root."""
    return 1 + len(component.scale_prior) + component.root.size


def _packed(component: Component) -> np.ndarray:
    parts = [block for part in component.parts for block in (part.filter, part.deformation)]
    blocks = [np.array(component.bias), component.scale_prior, component.root, *parts]
    return np.concatenate(blocks, axis=None, dtype=np.float32)


def _unpacked(like: Component, weights: np.ndarray) -> Component:
    sizes = [1, len(like.scale_prior), like.root.size]
    sizes += [size for part in like.parts for size in (part.filter.size, 4)]
    bias, prior, root, *blocks = np.split(weights, np.cumsum(sizes)[:-1])
    parts = tuple(
        replace(part, filter=values.reshape(part.filter.shape), deformation=deformation)
        for part, values, deformation in zip(like.parts, blocks[::2], blocks[1::2], strict=True)
    )
    return Component(root.reshape(like.root.shape), parts, float(bias[0]), prior)
