"""Giving a trained model its parts, negative parts and negative components."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage
from scipy.cluster.hierarchy import fcluster, linkage

from glvm_det.parts.model import Component, Part, PartModel
from glvm_det.training.init_patches import discriminative_patches
from glvm_det.training.recipe import Recipe
from glvm_det.training.weight_layout import MIN_DEFORMATION
from glvm_det.training.window_cache import WindowCache
from mmfauna_data.errors import UserError

_PART_NORM = 0.25
"""The length of a new filter, as a share of its root's."""

_FALSE_POSITIVES = (30, 150)
"""A component's false positives are its hardest windows: as many as its objects, within these."""


def with_parts(model: PartModel, recipe: Recipe) -> PartModel:
    """Add positive parts where each root's positive weights are strongest."""
    components = tuple(
        replace(component, parts=_from_root(component.root, recipe.parts, False, recipe))
        for component in model.components
    )
    # The margin counts cells of the parts' level from now on.
    zoom = 2**model.part_octave if recipe.parts else 1
    rows, columns = model.margin
    return replace(model, components=components, margin=(zoom * rows, zoom * columns))


def with_negatives(
    model: PartModel, cache: WindowCache, lookalikes: Sequence[PartModel], recipe: Recipe
) -> PartModel:
    """Add negative parts and negative components, started as the recipe says."""
    components = tuple(
        replace(c, parts=c.parts + _negative_parts(c, index, cache, lookalikes, recipe))
        for index, c in enumerate(model.components)
    )
    if lookalikes:
        # Each look-alike's first component, then each one's second, and so on.
        ranked = [(i, c.root) for other in lookalikes for i, c in enumerate(other.components)]
        roots = [root for _, root in sorted(ranked, key=lambda entry: entry[0])]
    else:
        roots = _false_positive_roots(model, cache, recipe.negative_components)
    positive, negative = recipe.negative_component_parts
    rivals = []
    for root in roots[: recipe.negative_components]:
        root = _scaled(root, model.components[0].root)
        parts = _from_root(root, positive, False, recipe) + _from_root(root, negative, True, recipe)
        rivals.append(Component(root, parts))
    return replace(model, components=components, negative_components=tuple(rivals))


def lookalike_names(name: str, known: Sequence[str], recipe: Recipe) -> list[str]:
    """Give the known classes that the recipe starts ``name`` from. The first of all has none."""
    if recipe.negative_init != "lookalike":
        return []
    wanted = [other for other in recipe.lookalikes or known if other != name]
    if missing := [other for other in wanted if other not in known]:
        raise UserError(
            f"{name!r} starts from {missing[0]!r}, which is not known. Train that first, and name "
            "its detector in load_from."
        )
    return wanted


def strongest_anchors(energy: np.ndarray, count: int, size: int) -> list[tuple[int, int]]:
    """Place ``count`` squares so that together they cover most of a ``(rows, columns)`` map.

    Each is placed greedily, and then moved to its best place given the others, until none moves.
    """

    def best_given(others: Sequence[tuple[int, int]]) -> tuple[int, int]:
        # Covered cells keep 1% of their energy, which breaks ties once all cells are covered.
        left = energy.astype(float)
        for y, x in others:
            left[y : y + size, x : x + size] *= 0.01
        sums = sliding_window_view(left, (size, size)).sum(axis=(2, 3))
        return divmod(int(sums.argmax()), sums.shape[1])

    anchors: list[tuple[int, int]] = []
    for _ in range(count):
        anchors.append(best_given(anchors))
    for _ in range(10):
        before = list(anchors)
        for index in range(count):
            anchors[index] = best_given(anchors[:index] + anchors[index + 1 :])
        if anchors == before:
            break
    return anchors


def _negative_parts(
    component: Component,
    index: int,
    cache: WindowCache,
    lookalikes: Sequence[PartModel],
    recipe: Recipe,
) -> tuple[Part, ...]:
    """Start a component's negative parts as the recipe says. The root makes up any shortfall."""
    count, (objects, false_positives) = recipe.negative_parts, _windows(cache, index)
    parts: tuple[Part, ...] = ()
    if count and recipe.negative_init != "root" and min(len(objects), len(false_positives)) > 1:
        if lookalikes:
            parts = _from_lookalikes(component, index, cache, lookalikes, recipe)
        else:
            parts = _from_false_positives(component, index, cache, recipe)
    return parts + _from_root(component.root, count - len(parts), True, recipe)


def _from_root(root: np.ndarray, count: int, negative: bool, recipe: Recipe) -> tuple[Part, ...]:
    """Cut parts from the root, where its positive or its negative weights are strongest."""
    zoom = 2**recipe.part_octave
    fine = ndimage.zoom(root, (zoom, zoom, 1), mode="nearest", grid_mode=True)
    weights, size = -fine if negative else fine, recipe.part_size
    energy = np.square(weights.clip(0)).sum(axis=2)
    return tuple(
        _part(weights[y : y + size, x : x + size], (y, x), root, negative, recipe)
        for y, x in strongest_anchors(energy, count, size)
    )


def _from_false_positives(
    component: Component, index: int, cache: WindowCache, recipe: Recipe
) -> tuple[Part, ...]:
    objects, false_positives = (
        np.array([cache.layout.part_cells(index, features) for features in windows])
        for windows in _windows(cache, index)
    )
    patches = discriminative_patches(
        objects,
        false_positives,
        recipe.negative_parts,
        recipe.part_size,
        recipe.radius,
        recipe.seed,
    )
    # These filters already match their patches, so they start with the lowest cost of moving.
    loose = replace(recipe, deformation=MIN_DEFORMATION)
    return tuple(_part(*patch, component.root, True, loose) for patch in patches)


def _from_lookalikes(
    component: Component,
    index: int,
    cache: WindowCache,
    lookalikes: Sequence[PartModel],
    recipe: Recipe,
) -> tuple[Part, ...]:
    """Copy the look-alikes' parts that best separate the false positives from the objects."""
    extent = np.array(component.shape) * 2**recipe.part_octave
    candidates = []
    for other in lookalikes:
        for view in other.views:
            scale = extent / (np.array(view.shape) * 2**other.part_octave)
            for part in view.parts:
                if not part.negative and (extent >= part.shape).all():
                    half = np.array(part.shape) / 2
                    corner = np.rint((part.anchor + half) * scale - half).astype(int)
                    y, x = corner.clip(0, extent - part.shape).tolist()
                    candidates.append(_part(part.filter, (y, x), component.root, True, recipe))

    objects, false_positives = _windows(cache, index)

    def separation(part: Part) -> float:
        low, high = (
            cache.layout.best_responses(index, part, f) for f in (objects, false_positives)
        )
        return (high.mean() - low.mean()) / np.sqrt(high.var() + low.var() + 1e-12)

    return tuple(sorted(candidates, key=separation, reverse=True)[: recipe.negative_parts])


def _false_positive_roots(model: PartModel, cache: WindowCache, count: int) -> list[np.ndarray]:
    """Make roots of the false positives of the component that has most objects."""
    index = max(range(len(model.components)), key=lambda index: len(_windows(cache, index)[0]))
    objects, false_positives = (
        np.array([cache.layout.root_cells(index, features) for features in windows])
        for windows in _windows(cache, index)
    )
    return _contrasts(objects, false_positives, count) if count and len(false_positives) > 1 else []


def _windows(cache: WindowCache, index: int) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Give the features of a component's objects, and of its false positives."""
    examples = cache.examples(index)
    false_positives = [example.features for example in examples if example.label < 0]
    objects = [example.features for example in examples if example.label > 0]
    least, most = _FALSE_POSITIVES
    return objects[:most], false_positives[: min(max(len(objects), least), most)]


def _contrasts(objects: np.ndarray, false_positives: np.ndarray, count: int) -> list[np.ndarray]:
    """Cluster the false positives, and give how each cluster's mean differs from the objects'."""
    clusters = fcluster(
        linkage(false_positives.reshape(len(false_positives), -1), "ward"), count, "maxclust"
    )
    return [
        false_positives[clusters == c].mean(axis=0) - objects.mean(axis=0) for c in set(clusters)
    ]


def _part(
    weights: np.ndarray, anchor: tuple[int, int], root: np.ndarray, negative: bool, recipe: Recipe
) -> Part:
    deformation = np.array([recipe.deformation, 0, recipe.deformation, 0], np.float32)
    return Part(_scaled(weights, root), anchor, deformation, negative)


def _scaled(weights: np.ndarray, root: np.ndarray) -> np.ndarray:
    factor = _PART_NORM * np.linalg.norm(root) / max(float(np.linalg.norm(weights)), 1e-12)
    return (weights * factor).astype(np.float32)
