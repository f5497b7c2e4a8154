"""Learning to correct a window's edges from where its parts lie."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from glvm_det.features.pyramid import Pyramid
from glvm_det.parts.boxes import clip, regression_inputs, regression_targets
from glvm_det.parts.evidence import explain
from glvm_det.parts.model import PartModel
from glvm_det.training.mining import Window
from glvm_det.training.scenes import flip_boxes

_RIDGE = 0.1
"""Pulls towards no correction. A view often has fewer objects than the fit has coefficients."""


class Sighting(NamedTuple):
    """An object as one view saw it: its box, the clipped window, then each filter's box."""

    view: int
    boxes: np.ndarray


def sighting(model: PartModel, pyramid: Pyramid, window: Window, box: np.ndarray) -> Sighting:
    """Place the parts of the window that stands for a box."""
    ((evidence, _),) = explain(model, pyramid, np.array([window[1:]]))
    filters = [evidence.window, *(part.box for part in evidence.parts)]
    return Sighting(window.view, np.array([box, clip(filters[0], pyramid.image_size), *filters]))


def fit_box_regression(model: PartModel, sightings: Sequence[Sighting]) -> tuple[np.ndarray, ...]:
    """Give each view's matrix, by ridge regression. A view also learns from its mirror image."""
    if model.mirror is not None:
        sightings = [*sightings, *(Sighting(s.view ^ 1, flip_boxes(s.boxes, 0)) for s in sightings)]
    matrices = []
    for index, view in enumerate(model.views):
        own = [one.boxes for one in sightings if one.view == index]
        boxes = np.reshape(own, (len(own), 3 + len(view.parts), 4))
        inputs = regression_inputs(boxes[:, 1], boxes[:, 2:])
        targets = regression_targets(boxes[:, 1], boxes[:, 0])
        normal = inputs.T @ inputs + _RIDGE * np.eye(inputs.shape[1])
        matrices.append(np.linalg.solve(normal, inputs.T @ targets).astype(np.float32))
    return tuple(matrices)
