"""Importing the ``.mat`` models of voc-release5.

Such a model is a grammar with one-based indices. The start symbol has a rule for each component,
whose symbols are the root and the parts; each of those has one rule that deforms a filter.
"""

import io
import struct
import zlib
from typing import Any

import numpy as np

from glvm_det.features.hog import HOG_MIRROR, HogFeatures
from glvm_det.parts.detector import Detector
from glvm_det.parts.model import Component, Part, PartModel, mirror_cells

MAX_BYTES = 16 << 20
"""The most that a model may unpack to. The release's take under 1 MiB."""
_HEADER_BYTES = 128
_COMPRESSED = 15


def read_release5(content: bytes, device: str = "cpu") -> Detector:
    """Read a mixture of star models. Mirror images stay separate components, in their order."""
    grammar = _grammar(content)
    if grammar["type"] != "M" or grammar["features"]["extra_octave"]:
        raise ValueError("only mixtures of star models without an extra octave are supported")
    rules = _listed(grammar["rules"][int(grammar["start"]) - 1])
    components = tuple(_component(grammar, rule) for rule in rules)
    regression = tuple(
        np.stack([_field(edges, edge) for edge in ("x1", "y1", "x2", "y2")], 1).astype(np.float32)
        for edges in _listed(grammar.get("bboxpred", []))
    )
    rows, columns = map(int, grammar["maxsize"])
    model = PartModel(
        name=str(grammar["class"]),
        components=components,
        part_octave=int(any(component.parts for component in components)),
        margin=(rows, columns),
        threshold=float(grammar["thresh"]),
        box_regression=regression or None,
    )
    features = HogFeatures(int(grammar["sbin"]), int(grammar["interval"]))
    return Detector(features, (model,), device=device)


def _grammar(content: bytes) -> dict[str, Any]:
    from scipy.io.matlab import MatReadError, loadmat

    try:
        _check_archive(content)
        return loadmat(io.BytesIO(content), simplify_cells=True, variable_names=["model"])["model"]
    except (MatReadError, OSError, MemoryError, struct.error, zlib.error) as error:
        raise ValueError(error) from None


def _check_archive(content: bytes) -> None:
    """Verify sizes and checksums first: SciPy parses as it unpacks, and trusts what it finds."""
    if content[_HEADER_BYTES - 4 : _HEADER_BYTES] != b"\x00\x01IM":
        raise ValueError("it is not in MATLAB's -v7 format")
    start, unpacked = _HEADER_BYTES, 0
    while start < len(content):
        kind, size = struct.unpack_from("<II", content, start)
        variable = content[start + 8 : start + 8 + size]
        whole = len(variable) == size
        if kind == _COMPRESSED:
            stream = zlib.decompressobj()
            variable = stream.decompress(variable, MAX_BYTES + 1)
            whole = stream.eof
        start, unpacked = start + 8 + size, unpacked + len(variable)
        if unpacked > MAX_BYTES:
            raise ValueError(f"it unpacks to over {MAX_BYTES >> 20} MiB")
        if not whole:
            raise ValueError("it is cut short")


def _listed(value: Any) -> list[Any]:
    """Undo SciPy's unwrapping of arrays with one element."""
    return list(value) if isinstance(value, list | np.ndarray) else [value]


def _field(record: Any, *names: str) -> Any:
    """Follow fields through structures, which SciPy gives as dictionaries or as objects."""
    for name in names:
        record = record[name] if isinstance(record, dict) else getattr(record, name)
    return record


def _weights(grammar: dict[str, Any], owner: Any) -> np.ndarray:
    block = grammar["blocks"][int(_field(owner, "blocklabel")) - 1]
    return np.array(block["w"], np.float32).reshape(block["shape"], order="F")


def _filter(grammar: dict[str, Any], symbol: int) -> tuple[np.ndarray, np.ndarray]:
    """Give the filter that a symbol deforms, and the cost of that."""
    (rule,) = _listed(grammar["rules"][int(symbol) - 1])
    terminal = grammar["symbols"][int(_field(rule, "rhs")) - 1]
    entry = grammar["filters"][int(terminal["filter"]) - 1]
    weights = np.ascontiguousarray(_weights(grammar, entry))
    deformation = _weights(grammar, _field(rule, "def")).ravel()
    if _field(rule, "def", "flip"):
        deformation[1] *= -1
    return mirror_cells(weights, HOG_MIRROR) if entry["flip"] else weights, deformation


def _component(grammar: dict[str, Any], rule: Any) -> Component:
    root, *symbols = _listed(_field(rule, "rhs"))
    anchors = _field(rule, "anchor")[1:] if symbols else []
    parts = []
    for symbol, (x, y, octave) in zip(symbols, anchors, strict=True):
        if octave != 1:
            raise ValueError("only parts one octave finer than the root are supported")
        weights, deformation = _filter(grammar, symbol)
        parts.append(Part(weights, (int(y), int(x)), deformation))
    bias = grammar["features"]["bias"] * _weights(grammar, _field(rule, "offset")).item()
    prior = _weights(grammar, _field(rule, "loc")).ravel()
    # With parts, the prior's first octave holds no roots.
    return Component(_filter(grammar, root)[0], tuple(parts), bias, prior[1:] if parts else prior)
