"""The first model: a root for each aspect group, learned from warped boxes and random windows."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from glvm_det.features.pyramid import Pyramid
from glvm_det.glvm.problem import Example, Objective
from glvm_det.glvm.score import Score
from glvm_det.glvm.solver import minimise_bound
from glvm_det.glvm.tree import Leaf
from glvm_det.parts.model import Component, PartModel, mirror_cells
from glvm_det.training.layout import BIAS_PENALTY
from glvm_det.training.mining import is_background
from glvm_det.training.pyramids import Pyramids
from glvm_det.training.recipe import Recipe
from glvm_det.training.scenes import Scene, minable
from mmfauna_data.errors import UserError
from mmfauna_data.progress import progress

_RANDOM_SCENES, _RANDOM_WINDOWS = 40, 30
_SCALE_PRIORS = 2  # the finest octave of roots, and all coarser ones

Shape = tuple[int, int]


def first_model(
    name: str, scenes: Sequence[Scene], pyramids: Pyramids, recipe: Recipe
) -> PartModel:
    """Group the boxes by aspect ratio, and train each group's root as a linear SVM."""
    random, mirror = np.random.default_rng(recipe.seed), pyramids.features.mirror
    boxes = np.concatenate([scene.boxes for scene in scenes])
    copies = 2 if mirror is None else 1
    count = int(np.clip(len(boxes) // copies // recipe.boxes_per_group, 1, recipe.groups))
    groups = scene_groups(scenes, count)
    positives = [scene for scene in scenes if len(scene.boxes)]
    cell_area = _finest_cell_area(name, positives, pyramids, recipe)
    shapes = [
        root_shape(boxes[np.concatenate(groups) == g], cell_area, recipe) for g in range(count)
    ]

    warped: list[list[np.ndarray]] = [[] for _ in shapes]
    labelled = [(scene, own) for scene, own in zip(scenes, groups, strict=True) if len(own)]
    for scene, own in progress(labelled, f"{name}: features"):
        pyramid = pyramids[scene]
        for box, group in zip(scene.boxes, own, strict=True):
            if pyramid.levels:
                warped[group].append(warp(pyramid, box, shapes[group]))

    background: list[list[np.ndarray]] = [[] for _ in shapes]
    for index in random.permutation(minable(scenes, recipe))[:_RANDOM_SCENES]:
        pyramid = pyramids[scenes[index]]
        for windows, shape in zip(background, shapes, strict=True):
            windows += _random_windows(pyramid, scenes[index], shape, recipe, random)
    if not all(background):
        raise UserError(
            f"There is no background to tell {name!r} from. Add images without it, or in which it "
            "is smaller, or set the recipe's negative_overlap."
        )

    components = tuple(
        _linear_svm(
            cells if mirror is None else face_one_way(np.array(cells), mirror, random),
            windows,
            2 / copies * recipe.object_weight,
            recipe,
        )
        for cells, windows in zip(warped, background, strict=True)
        if cells
    )
    rows, columns = np.ceil(recipe.overhang * np.max(shapes, axis=0)).astype(int).tolist()
    return PartModel(
        name,
        components,
        mirror=mirror,
        part_octave=recipe.part_octave,
        radius=recipe.radius,
        margin=(rows, columns),
    )


def scene_groups(scenes: Sequence[Scene], count: int) -> list[np.ndarray]:
    """Number each scene's boxes by their quantile of height over width among all boxes."""
    boxes = np.concatenate([scene.boxes for scene in scenes])
    width, height = (boxes[:, 2:] - boxes[:, :2]).T
    rank = np.argsort(np.argsort(height / width, kind="stable"))
    ends = np.cumsum([len(scene.boxes) for scene in scenes])
    return np.split(rank * count // len(boxes), ends[:-1])


def root_shape(boxes: np.ndarray, cell_area: float, recipe: Recipe) -> Shape:
    """Give a root with the boxes' commonest aspect, small enough for four fifths of them."""
    width, height = (boxes[:, 2:] - boxes[:, :2]).T
    counts, edges = np.histogram(np.log(height / width).clip(-2, 2), 200, (-2, 2))
    aspect = np.exp(edges[ndimage.gaussian_filter1d(counts.astype(float), 14).argmax()] + 0.01)
    cells = np.clip(np.percentile(width * height, 20) / cell_area, *recipe.root_cells)
    least = -(-recipe.part_size >> recipe.part_octave)
    return max(round(np.sqrt(cells * aspect)), least), max(round(np.sqrt(cells / aspect)), least)


def warp(pyramid: Pyramid, box: np.ndarray, shape: Shape) -> np.ndarray:
    """Resample the features under a box to ``shape``, from the level nearest to that size."""
    corner, size = box[1::-1], box[:1:-1] - box[1::-1]
    steps = size / shape / pyramid.strides
    level = int(np.abs(np.log(steps).sum(axis=1)).argmin())
    first = corner / pyramid.strides[level] + steps[level] / 2 - 0.5
    cells = pyramid.levels[level]
    return ndimage.affine_transform(
        cells, [*steps[level], 1], [*first, 0], (*shape, cells.shape[2]), order=1, mode="nearest"
    )


def face_one_way(cells: np.ndarray, mirror: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Flip some of the ``(N, rows, columns, channels)`` examples so that they vary least.

    This is two-means with each example and its mirror image in opposite clusters. It amounts to
    choosing the signs that make the sum of their differences longest.
    """
    flipped = mirror_cells(cells, mirror)
    differences = (cells - flipped).reshape(len(cells), -1).astype(float)
    agreement = differences @ differences.T
    np.fill_diagonal(agreement, 0)

    def ascend(seed: int) -> np.ndarray:
        signs = np.where(differences @ differences[seed] >= 0, 1.0, -1.0)
        pull = agreement @ signs
        while (signs * pull).min() < -1e-9:
            worst = (signs * pull).argmin()
            signs[worst] *= -1
            pull += 2 * signs[worst] * agreement[worst]
        return signs

    best = max(map(ascend, random.permutation(len(cells))[:25]), key=lambda s: s @ agreement @ s)
    return np.where(best[:, None, None, None] > 0, cells, flipped)


def _finest_cell_area(
    name: str, scenes: Sequence[Scene], pyramids: Pyramids, recipe: Recipe
) -> float:
    """Give the pixels in a cell of the finest level that holds roots."""
    for scene in scenes:
        pyramid = pyramids[scene]
        finest = recipe.part_octave * pyramid.interval
        if finest < len(pyramid.levels):
            return float(pyramid.strides[finest].prod())
    raise UserError(f"The images of {name!r} are too small to have features. Scale them up.")


def _random_windows(
    pyramid: Pyramid, scene: Scene, shape: Shape, recipe: Recipe, random: np.random.Generator
) -> list[np.ndarray]:
    finest = recipe.part_octave * pyramid.interval
    if finest >= len(pyramid.levels):
        return []
    levels = random.integers(finest, len(pyramid.levels), _RANDOM_WINDOWS)
    room = np.array([pyramid.levels[level].shape[:2] for level in levels]) - shape
    corners = random.integers(np.minimum(room, 0), np.maximum(room, 0) + 1)
    kept = is_background(pyramid.boxes(levels, corners, shape), pyramid, scene, recipe)
    return [pyramid.window(level, y, x, shape) for level, y, x in np.c_[levels, corners][kept]]


def _linear_svm(
    objects: Sequence[np.ndarray] | np.ndarray,
    background: Sequence[np.ndarray],
    object_weight: float,
    recipe: Recipe,
) -> Component:
    size = objects[0].size + 1
    score = Score(Leaf(0, 0, size))
    examples = [
        Example(score, np.append(cells, np.float32(1)), label, weight)
        for group, label, weight in [(objects, 1, object_weight), (background, -1, 1.0)]
        for cells in group
    ]
    objective = Objective(recipe.C, recipe.loss, np.append(np.ones(size - 1), BIAS_PENALTY))
    weights = minimise_bound(examples, np.zeros(size), objective, recipe.tolerance).weights
    root = weights[:-1].reshape(objects[0].shape)
    return Component(root, (), float(weights[-1]), np.zeros(_SCALE_PRIORS, np.float32))
