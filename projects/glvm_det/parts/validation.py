"""Checking a part model from a file. The kernels check no bounds, so they rely on this."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from glvm_det.parts.model import MAX_PART_SIZE, Component, PartModel

MAX_VIEWS = 64
MAX_PARTS = 32
MAX_CELLS = 64
"""The most cells on a side of a root, and in a margin."""
MAX_RADIUS = 16
MAX_CHANNELS = 4096
MAX_WEIGHT = 1e9


def check_model(model: PartModel, channels: int | None) -> None:
    """Raise a ``ValueError`` that names the first thing wrong with ``model``.

    ``channels`` is the pyramid's count, or None if that is not known.
    """
    _require(model.components, "a class has no components")
    filtered = model.components[0].root.shape[-1]
    _require(0 < filtered <= MAX_CHANNELS, f"filters have not 1 to {MAX_CHANNELS} channels")
    if model.projection is not None:
        _numbers(model.projection, (channels or len(model.projection), filtered), "projection")
    if model.projection is not None or channels is None:
        channels = filtered
    _require(isinstance(model.name, str) and model.name, "a class has no name")
    _require(_whole([model.part_octave], 0, 1), "part_octave is neither 0 nor 1")
    _require(_whole([model.radius], 0, MAX_RADIUS), f"radius is not from 0 to {MAX_RADIUS}")
    _require(len(model.margin) == 2 and _whole(model.margin, 0, MAX_CELLS), "margin is too large")
    _require(model.suppression in ("cover", "iou"), "suppression is neither cover nor iou")
    _require(0 <= model.overlap <= 1, "overlap is not from 0 to 1")
    _numbers(model.threshold, (), "threshold")
    if model.calibration is not None:
        _numbers(model.calibration, (2,), "calibration")
        _require(model.calibration[0] > 0, "calibration does not rise with the score")
    if model.mirror is not None:
        is_permutation = np.array_equal(np.sort(model.mirror), np.arange(channels))
        _require(is_permutation and model.mirror.dtype.kind in "iu", "mirror is no permutation")
    count = len(model.components) + len(model.negative_components)
    _require(count <= MAX_VIEWS, f"there are over {MAX_VIEWS} components")
    for component in (*model.components, *model.negative_components):
        _check_component(component, channels)
    if model.box_regression is not None:
        _require(len(model.box_regression) == len(model.views), "box_regression lacks a view")
        for view, matrix in zip(model.views, model.box_regression, strict=True):
            _numbers(matrix, (2 * len(view.parts) + 3, 4), "box_regression")
    if model.box_filters is not None:
        _require(len(model.box_filters) == len(model.views), "box_filters lacks a view")
        for view, (filters, biases) in zip(model.views, model.box_filters, strict=True):
            _numbers(filters, (4, *view.root.shape), "box_filters")
            _numbers(biases, (4,), "box_filters")
    if model.box_refiner is not None:
        for weight in model.box_refiner.weights().values():
            _numbers(weight, weight.shape, "a refiner")


def _check_component(component: Component, channels: int) -> None:
    _require(_whole(component.shape, 1, MAX_CELLS), f"a root is not 1 to {MAX_CELLS} cells wide")
    _numbers(component.root, (*component.shape, channels), "a root")
    _numbers(component.bias, (), "a bias")
    _numbers(component.scale_prior, (max(len(component.scale_prior), 1),), "a scale prior")
    _require(len(component.parts) <= MAX_PARTS, f"a component has over {MAX_PARTS} parts")
    for part in component.parts:
        _require(_whole(part.shape, 1, MAX_PART_SIZE), f"a part is over {MAX_PART_SIZE} cells wide")
        _numbers(part.filter, (*part.shape, channels), "a part")
        _numbers(part.deformation, (4,), "a deformation")
        near = len(part.anchor) == 2 and _whole(part.anchor, -MAX_CELLS, 3 * MAX_CELLS)
        _require(near, "an anchor is far from its root")


def _require(holds: object, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def _whole(values: Iterable[Any], lowest: int, highest: int) -> bool:
    return all(isinstance(v, int | np.integer) and lowest <= v <= highest for v in values)


def _numbers(values: Any, shape: tuple[int, ...], name: str) -> None:
    _require(np.shape(values) == shape, f"{name} has shape {np.shape(values)}, not {shape}")
    _require(np.all(np.abs(values) < MAX_WEIGHT), f"{name} is huge or not finite")
