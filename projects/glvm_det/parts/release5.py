"""Importing the ``.mat`` models of voc-release5.

Such a model is a grammar with one-based indices. The start symbol has a rule for each component,
whose symbols are the root and the parts; each of those has one rule that deforms a filter.
"""

from typing import Any

import numpy as np

from glvm_det.features.hog import HOG_MIRROR, HogFeatures
from glvm_det.parts.checks import MAX_CELLS, MAX_PARTS, MAX_VIEWS
from glvm_det.parts.detector import Detector
from glvm_det.parts.matlab import read_variables
from glvm_det.parts.model import Component, Part, PartModel, mirror_cells

_Record = dict[str, Any]


def read_release5(content: bytes, device: str = "cpu") -> Detector:
    """Read a mixture of star models. Mirror images stay separate components, in their order."""
    (grammar,) = read_variables(content)["model"]
    if grammar["type"] != "M" or grammar["features"][0]["extra_octave"].item():
        raise ValueError("only mixtures of star models without an extra octave are supported")
    rules = _entry(grammar["rules"], grammar["start"])
    if len(rules) > MAX_VIEWS or any(rule["rhs"].size > 1 + MAX_PARTS for rule in rules):
        raise ValueError(f"it has over {MAX_VIEWS} components, or one with over {MAX_PARTS} parts")
    components = tuple(_component(grammar, rule) for rule in rules)
    regression = tuple(
        np.hstack([edges[edge] for edge in ("x1", "y1", "x2", "y2")]).astype(np.float32)
        for (edges,) in grammar.get("bboxpred", [])
    )
    rows, columns = map(int, grammar["maxsize"].flat)
    model = PartModel(
        name=grammar["class"],
        components=components,
        part_octave=int(any(component.parts for component in components)),
        margin=(rows, columns),
        threshold=grammar["thresh"].item(),
        box_regression=regression or None,
    )
    features = HogFeatures(int(grammar["sbin"].item()), int(grammar["interval"].item()))
    return Detector(features, (model,), device=device)


def _entry(entries: list[Any], number: np.ndarray) -> Any:
    if number.item() < 1:
        raise ValueError("an index is below 1")
    return entries[int(number.item()) - 1]


def _weights(grammar: _Record, owner: _Record) -> np.ndarray:
    block = _entry(grammar["blocks"], owner["blocklabel"])
    if block["shape"].max() > MAX_CELLS:
        raise ValueError(f"a filter is over {MAX_CELLS} cells wide")
    weights = block["w"].reshape(block["shape"].astype(int).ravel(), order="F")
    return weights.astype(np.float32, order="C")


def _filter(grammar: _Record, symbol: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the filter that a symbol deforms, and the cost of that."""
    (rule,) = _entry(grammar["rules"], symbol)
    entry = _entry(grammar["filters"], _entry(grammar["symbols"], rule["rhs"])["filter"])
    weights, (cost,) = _weights(grammar, entry), rule["def"]
    deformation = _weights(grammar, cost).ravel()
    if cost["flip"].item():
        deformation[1] *= -1
    return mirror_cells(weights, HOG_MIRROR) if entry["flip"].item() else weights, deformation


def _component(grammar: _Record, rule: _Record) -> Component:
    root, *symbols = rule["rhs"].flat
    parts = []
    for symbol, anchor in zip(symbols, rule["anchor"][1:], strict=True):
        x, y, octave = anchor.flat
        if octave != 1:
            raise ValueError("only parts one octave finer than the root are supported")
        weights, deformation = _filter(grammar, symbol)
        parts.append(Part(weights, (int(y), int(x)), deformation))
    bias = (grammar["features"][0]["bias"] * _weights(grammar, rule["offset"][0])).item()
    prior = _weights(grammar, rule["loc"][0]).ravel()
    # With parts, the prior's first octave holds no roots.
    return Component(_filter(grammar, root)[0], tuple(parts), bias, prior[1:] if parts else prior)
