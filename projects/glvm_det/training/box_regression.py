"""Learning to correct a window's edges from where its parts lie."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from glvm_det.features.pyramid import Pyramid
from glvm_det.parts.boxes import regression_inputs, regression_targets
from glvm_det.parts.evidence import explain
from glvm_det.parts.model import PartModel
from glvm_det.training.class_images import flip_boxes
from glvm_det.training.mining import Window

_RIDGE = 0.1
"""The ridge penalty. A view often has fewer objects than the fit has coefficients."""


class PlacedObject(NamedTuple):
    """A labelled object, and where a view placed its filters on it.

    ``boxes`` is ``(3 + parts, 4)``: the label, the clipped window, the root, then the parts.
    """

    view: int
    boxes: np.ndarray


def place_object(
    model: PartModel, pyramid: Pyramid, window: Window, box: np.ndarray
) -> PlacedObject:
    """Place the parts of the window that stands for a box."""
    ((evidence, _),) = explain(model, pyramid, np.array([window[1:]]))
    filters = [evidence.window, *(part.box for part in evidence.parts)]
    return PlacedObject(window.view, np.array([box, pyramid.clip(filters[0]), *filters]))


def fit_box_regression(
    model: PartModel, placed_objects: Sequence[PlacedObject]
) -> tuple[np.ndarray, ...]:
    """Give each view's matrix, by ridge regression. A view also learns from its mirror image."""
    if model.mirror is not None:
        # Views 2i and 2i + 1 mirror each other. Only offsets are used, so any axis will do.
        mirrored = [PlacedObject(view ^ 1, flip_boxes(boxes, 0)) for view, boxes in placed_objects]
        placed_objects = [*placed_objects, *mirrored]
    matrices = []
    for index, view in enumerate(model.views):
        own = [one.boxes for one in placed_objects if one.view == index]
        boxes = np.reshape(own, (len(own), 3 + len(view.parts), 4))
        inputs = regression_inputs(boxes[:, 1], boxes[:, 2:])
        targets = regression_targets(boxes[:, 1], boxes[:, 0])
        normal = inputs.T @ inputs + _RIDGE * np.eye(inputs.shape[1])
        matrices.append(np.linalg.solve(normal, inputs.T @ targets).astype(np.float32))
    return tuple(matrices)
