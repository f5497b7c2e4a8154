"""Importing the ``.mat`` models of voc-release5.

Such a model is a grammar with one-based indices. The start symbol has a rule for each component,
whose symbols are the root and the parts; each of those has one rule that deforms a filter.
SciPy gives every MATLAB value as an array of two or more dimensions, even a single number.
"""

import io
import zlib
from typing import Any

import numpy as np

from glvm_det.features.hog import HOG_MIRROR, HogFeatures
from glvm_det.parts.detector import Detector
from glvm_det.parts.model import Component, Part, PartModel, mirror_cells
from glvm_det.parts.validation import MAX_CELLS, MAX_PARTS, MAX_VIEWS


def read_release5(content: bytes, device: str = "cpu") -> Detector:
    """Read a mixture of star models. Mirror images stay separate components, in their order."""
    grammar = _variables(content)["model"].item()
    if grammar.type.item() != "M" or grammar.features.item().extra_octave.item():
        raise ValueError("only mixtures of star models without an extra octave are supported")
    rules = _entry(grammar.rules, grammar.start).ravel()
    if len(rules) > MAX_VIEWS or any(rule.rhs.size > 1 + MAX_PARTS for rule in rules):
        raise ValueError(f"it has over {MAX_VIEWS} components, or one with over {MAX_PARTS} parts")
    components = tuple(_component(grammar, rule) for rule in rules)
    regressors = [cell.item() for cell in np.ravel(getattr(grammar, "bboxpred", []))]
    regression = tuple(np.hstack([r.x1, r.y1, r.x2, r.y2]).astype(np.float32) for r in regressors)
    rows, columns = map(int, grammar.maxsize.flat)
    model = PartModel(
        name=getattr(grammar, "class").item(),
        components=components,
        part_octave=int(any(component.parts for component in components)),
        margin=(rows, columns),
        threshold=float(grammar.thresh.item()),
        box_regression=regression or None,
    )
    features = HogFeatures(int(grammar.sbin.item()), int(grammar.interval.item()))
    return Detector(features, (model,), device=device)


def _variables(content: bytes) -> dict[str, Any]:
    from scipy.io import matlab  # It takes a quarter of a second, which other files do not need.

    try:
        return matlab.loadmat(io.BytesIO(content), struct_as_record=False, variable_names=["model"])
    except NotImplementedError:
        raise ValueError("it was not saved with MATLAB's -v7 option") from None
    except (matlab.MatReadError, OSError, zlib.error, MemoryError, NameError):
        raise ValueError("it is damaged or cut short") from None


def _entry(entries: np.ndarray, number: Any) -> Any:
    """Look up a one-based index."""
    if number.item() < 1:
        raise ValueError("an index is below 1")
    return entries.flat[int(number.item()) - 1]


def _weights(grammar: Any, owner: Any) -> np.ndarray:
    block = _entry(grammar.blocks, owner.blocklabel)
    if block.shape.max() > MAX_CELLS:
        raise ValueError(f"a filter is over {MAX_CELLS} cells wide")
    weights = block.w.reshape(block.shape.astype(int).ravel(), order="F")
    return weights.astype(np.float32, order="C")


def _filter(grammar: Any, symbol: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give a symbol's ``(rows, columns, 32)`` filter and its ``(4,)`` deformation."""
    rule = _entry(grammar.rules, symbol).item()
    entry = _entry(grammar.filters, _entry(grammar.symbols, rule.rhs).filter)
    weights = _weights(grammar, entry)
    if entry.flip.item():
        weights = mirror_cells(weights, HOG_MIRROR)
    cost = getattr(rule, "def").item()
    deformation = _weights(grammar, cost).ravel()
    if cost.flip.item():
        deformation[1] *= -1
    return weights, deformation


def _component(grammar: Any, rule: Any) -> Component:
    root_symbol, *part_symbols = rule.rhs.flat
    parts = []
    for symbol, anchor in zip(part_symbols, rule.anchor.flat[1:], strict=True):
        x, y, octave = anchor.flat
        if octave != 1:
            raise ValueError("only parts one octave finer than the root are supported")
        weights, deformation = _filter(grammar, symbol)
        parts.append(Part(weights, (int(y), int(x)), deformation))
    bias = float(grammar.features.item().bias.item()) * _weights(grammar, rule.offset.item()).item()
    prior = _weights(grammar, rule.loc.item()).ravel()
    root, _ = _filter(grammar, root_symbol)
    # With parts, the prior's first octave holds no roots.
    return Component(root, tuple(parts), bias, prior[1:] if parts else prior)
