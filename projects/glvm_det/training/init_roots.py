"""The first model: a root for each aspect group, learned from warped boxes and random windows."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from glvm_det.features.pyramid import Pyramid
from glvm_det.glvm.problem import Example, Objective
from glvm_det.glvm.score import Score
from glvm_det.glvm.solver import minimise_bound
from glvm_det.glvm.tree import Leaf
from glvm_det.parts.model import Component, PartModel, mirror_cells
from glvm_det.training.class_images import ClassImage, minable
from glvm_det.training.mining import is_background
from glvm_det.training.pyramids import Pyramids
from glvm_det.training.recipe import Recipe
from glvm_det.training.weight_layout import BIAS_PENALTY
from mmfauna_data.errors import UserError
from mmfauna_data.progress import progress

_RANDOM_IMAGES, _RANDOM_WINDOWS = 40, 30
_RESTARTS = 25
_SCALE_PRIORS = 2  # the finest octave of roots, and all coarser ones

Shape = tuple[int, int]


def first_model(
    name: str, images: Sequence[ClassImage], pyramids: Pyramids, recipe: Recipe
) -> PartModel:
    """Group the boxes by aspect ratio, and train each group's root as a linear SVM."""
    random, mirror = np.random.default_rng(recipe.seed), pyramids.features.mirror
    boxes = np.concatenate([image.boxes for image in images])
    copies = 2 if mirror is None else 1  # Without mirror-tied filters, each box is there flipped.
    count = int(np.clip(len(boxes) // copies // recipe.boxes_per_group, 1, recipe.groups))
    groups = aspect_groups(images, count)
    positives = [image for image in images if len(image.boxes)]
    cell_area = _finest_cell_area(name, positives, pyramids, recipe)
    shapes = [
        root_shape(boxes[np.concatenate(groups) == g], cell_area, recipe) for g in range(count)
    ]

    warped: list[list[np.ndarray]] = [[] for _ in shapes]
    labelled = [(image, own) for image, own in zip(images, groups, strict=True) if len(own)]
    for image, own in progress(labelled, f"{name}: features"):
        pyramid = pyramids[image]
        for box, group in zip(image.boxes, own, strict=True):
            if pyramid.levels:
                warped[group].append(warp(pyramid, box, shapes[group]))

    background: list[list[np.ndarray]] = [[] for _ in shapes]
    for index in random.permutation(minable(images, recipe))[:_RANDOM_IMAGES]:
        pyramid = pyramids[images[index]]
        for windows, shape in zip(background, shapes, strict=True):
            windows += _random_windows(pyramid, images[index], shape, recipe, random)
    if not all(background):
        raise UserError(
            f"There is no background to tell {name!r} from. Add images without it, or in which it "
            "is smaller, or set the recipe's negative_overlap."
        )

    components = tuple(
        _linear_svm(
            cells if mirror is None else align_left_right(np.array(cells), mirror, random),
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


def aspect_groups(images: Sequence[ClassImage], count: int) -> list[np.ndarray]:
    """Number each image's boxes by their quantile of height over width among all boxes."""
    boxes = np.concatenate([image.boxes for image in images])
    width, height = (boxes[:, 2:] - boxes[:, :2]).T
    rank = np.argsort(np.argsort(height / width, kind="stable"))
    ends = np.cumsum([len(image.boxes) for image in images])
    return np.split(rank * count // len(boxes), ends[:-1])


def root_shape(boxes: np.ndarray, cell_area: float, recipe: Recipe) -> Shape:
    """Give a root with the boxes' commonest aspect, small enough for four fifths of them."""
    width, height = (boxes[:, 2:] - boxes[:, :2]).T
    counts, edges = np.histogram(np.log(height / width).clip(-2, 2), 200, (-2, 2))
    commonest = ndimage.gaussian_filter1d(counts.astype(float), 14).argmax()
    aspect = np.exp(edges[commonest] + 0.01)  # the middle of that bin
    cells = np.clip(np.percentile(width * height, 20) / cell_area, *recipe.root_cells)
    least = math.ceil(recipe.part_size / 2**recipe.part_octave)  # A part must fit inside.
    return max(round(np.sqrt(cells * aspect)), least), max(round(np.sqrt(cells / aspect)), least)


def warp(pyramid: Pyramid, box: np.ndarray, shape: Shape) -> np.ndarray:
    """Resample the features under a box to ``shape``, from the level nearest to that size."""
    left, top, right, bottom = box
    corner, size = np.array([top, left]), np.array([bottom - top, right - left])
    steps = size / shape / pyramid.strides
    level = int(np.abs(np.log(steps).sum(axis=1)).argmin())
    first = corner / pyramid.strides[level] + steps[level] / 2 - 0.5
    cells = pyramid.levels[level]
    return ndimage.affine_transform(
        cells, [*steps[level], 1], [*first, 0], (*shape, cells.shape[2]), order=1, mode="nearest"
    )


def align_left_right(
    cells: np.ndarray, mirror: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Flip some of the ``(N, rows, columns, channels)`` examples so that they vary least.

    This is two-means with each example and its mirror image in opposite clusters. It amounts to
    choosing a sign for each example's difference from its mirror image, so that their sum is
    longest. Each restart changes the sign that gains most, until none gains. The restarts run
    side by side, one in each row, in memory that is linear in N.
    """
    flipped = mirror_cells(cells, mirror)
    differences = (cells - flipped).reshape(len(cells), -1).astype(float)
    squares = np.einsum("nd,nd->n", differences, differences)
    seeds = random.permutation(len(cells))[:_RESTARTS]
    signs = np.where(differences[seeds] @ differences.T >= 0, 1.0, -1.0)
    sums = signs @ differences

    active = np.arange(len(seeds))
    while len(active):
        # How well each signed difference agrees with the sum of all the others.
        agreement = signs[active] * (sums[active] @ differences.T) - squares
        improvable = agreement.min(axis=1) < -1e-9
        active, worst = active[improvable], agreement.argmin(axis=1)[improvable]
        signs[active, worst] *= -1
        sums[active] += 2 * signs[active, worst, None] * differences[worst]

    # Restarts often end in the same clustering or its opposite. The first of them is taken.
    lengths = np.linalg.norm(sums, axis=1)
    best = signs[np.isclose(lengths, lengths.max(), rtol=1e-12, atol=0).argmax()]
    return np.where(best[:, None, None, None] > 0, cells, flipped)


def _finest_cell_area(
    name: str, images: Sequence[ClassImage], pyramids: Pyramids, recipe: Recipe
) -> float:
    """Give the pixels in a cell of the finest level that holds roots."""
    for image in images:
        pyramid = pyramids[image]
        finest = recipe.part_octave * pyramid.interval
        if finest < len(pyramid.levels):
            return float(pyramid.strides[finest].prod())
    raise UserError(f"The images of {name!r} are too small to have features. Scale them up.")


def _random_windows(
    pyramid: Pyramid, image: ClassImage, shape: Shape, recipe: Recipe, random: np.random.Generator
) -> list[np.ndarray]:
    finest = recipe.part_octave * pyramid.interval
    if finest >= len(pyramid.levels):
        return []
    levels = random.integers(finest, len(pyramid.levels), _RANDOM_WINDOWS)
    room = np.array([pyramid.levels[level].shape[:2] for level in levels]) - shape
    corners = random.integers(np.minimum(room, 0), np.maximum(room, 0) + 1)
    kept = is_background(pyramid.boxes(levels, corners, shape), pyramid, image, recipe)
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
