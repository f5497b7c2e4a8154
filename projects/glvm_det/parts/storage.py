"""The detector file: safetensors, with the structure as JSON in its metadata.

The JSON has ``version``, the ``features`` settings and the ``classes``, which are the fields of
each ``PartModel``. An array's place holds ``{"tensor": name}``. Nothing in the file is run.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from glvm_det.features.hog import HogFeatures
from glvm_det.features.pyramid import Features
from glvm_det.parts.detector import Detector
from glvm_det.parts.model import Component, Part, PartModel
from glvm_det.parts.release5 import read_release5
from glvm_det.parts.validation import check_model
from mmfauna_data.errors import UserError
from mmfauna_data.files import read_bytes, replacing

VERSION = 2
"""Version 1 had no refiners."""
_KEY = "mmfauna_detector"
_FEATURES = "features."


def save_detector(detector: Detector, path: str | Path) -> None:
    """Write a detector file, replacing any at ``path`` only once it is whole."""
    try:
        content = detector_to_bytes(detector)
    except ValueError as error:
        raise UserError(f"{path} was not written, because {error}. Train again.") from None
    with replacing(path) as partial:
        partial.write_bytes(content)


def load_detector(path: str | Path, device: str = "cpu") -> Detector:
    """Open a detector file or a voc-release5 model, whatever its name ends in."""
    content = read_bytes(path)
    if not content.startswith(b"MATLAB"):
        return detector_from_bytes(content, path, device)
    with _as_user_error(path, "voc-release5 model"):
        return _checked(read_release5(content, device))


def is_detector_file(path: str | Path) -> bool:
    """Tell whether ``path`` is a whole safetensors file that holds a detector."""
    return _KEY in (_metadata(path) or {})


def holds_other_tensors(path: str | Path) -> bool:
    """Tell whether ``path`` is a whole safetensors file of something other than a detector."""
    metadata = _metadata(path)
    return metadata is not None and _KEY not in metadata


def detector_to_bytes(detector: Detector) -> bytes:
    """Give the content of a detector's file."""
    settings, feature_tensors = _checked(detector).features.state()
    classes, tensors = models_to_plain(detector.models)
    tensors |= {_FEATURES + name: np.array(t, order="C") for name, t in feature_tensors.items()}
    header = {"version": VERSION, "features": settings, "classes": classes}
    return safetensors.numpy.save(tensors, {_KEY: json.dumps(header)})


def detector_from_bytes(content: bytes, source: object, device: str = "cpu") -> Detector:
    """Undo ``detector_to_bytes``. ``source`` is what an error calls the content."""
    with _as_user_error(source, "detector file"):
        tensors = safetensors.numpy.load(content)
        # safetensors gives the metadata of files only, so read the header that it just accepted.
        length = int.from_bytes(content[:8], "little")
        header = json.loads(json.loads(content[8 : 8 + length])["__metadata__"][_KEY])
        if header["version"] not in (1, VERSION):
            raise UserError(f"{source} has format version {header['version']}. Upgrade MMFauna.")
        models = models_from_plain(header["classes"], tensors)
        rest = {n.removeprefix(_FEATURES): t for n, t in tensors.items() if n.startswith(_FEATURES)}
        return _checked(
            Detector(_features(header["features"], rest, device), models, device=device)
        )


def models_to_plain(models: Sequence[PartModel]) -> tuple[Any, dict[str, np.ndarray]]:
    """Give models as JSON data, and the tensors that it names. Their names start with "classes"."""
    tensors: dict[str, np.ndarray] = {}
    return _to_plain(tuple(models), "classes", tensors), tensors


def models_from_plain(data: Any, tensors: dict[str, np.ndarray]) -> tuple[PartModel, ...]:
    """Undo ``models_to_plain``, without checking the models."""
    return tuple(_model(**entry) for entry in _from_plain(data, dict(tensors)))


def _metadata(path: str | Path) -> dict[str, str] | None:
    try:
        with safe_open(path, "numpy") as file:
            return file.metadata() or {}
    except (SafetensorError, OSError):
        return None


@contextmanager
def _as_user_error(source: object, kind: str) -> Iterator[None]:
    """Turn any error from parsing a file into a message that names the file."""
    faults = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)
    try:
        yield
    except (*faults, SafetensorError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise UserError(f"{source} is not a usable {kind} ({reason}). Get a new copy.") from None


def _checked(detector: Detector) -> Detector:
    if not detector.models or len(set(detector.names)) < len(detector.names):
        raise ValueError("it has no classes, or one twice")
    for model in detector.models:
        check_model(model, detector.features.channels)
    return detector


def _features(settings: dict[str, Any], tensors: dict[str, np.ndarray], device: str) -> Features:
    if settings["kind"] == "hog":
        return HogFeatures(int(settings["cell_size"]), int(settings["interval"]))
    if settings["kind"] == "backbone":
        from glvm_det.features.backbone import BackboneFeatures  # Only now is PyTorch needed.

        return BackboneFeatures.from_state(settings, tensors, device)
    raise ValueError(f"its features are of the unknown kind {settings['kind']!r}")


def _to_plain(value: Any, name: str, tensors: dict[str, np.ndarray]) -> Any:
    """Give ``value`` as JSON data, moving its arrays into ``tensors``."""
    if isinstance(value, np.ndarray):
        tensors[name] = np.array(value, order="C")
        return {"tensor": name}
    if is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, dict):
        return {key: _to_plain(item, f"{name}.{key}", tensors) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [_to_plain(item, f"{name}.{index}", tensors) for index, item in enumerate(value)]
    return value.item() if isinstance(value, np.generic) else value


def _from_plain(value: Any, tensors: dict[str, np.ndarray]) -> Any:
    """Put arrays back. Each is used once, so that a small file cannot describe a huge model."""
    if isinstance(value, list):
        return tuple(_from_plain(item, tensors) for item in value)
    if not isinstance(value, dict):
        return value
    if "tensor" in value:
        return tensors.pop(value["tensor"])
    return {key: _from_plain(item, tensors) for key, item in value.items()}


def _component(parts: tuple[dict[str, Any], ...], **rest: Any) -> Component:
    return Component(parts=tuple(Part(**part) for part in parts), **rest)


def _model(components: Any, negative_components: Any, **rest: Any) -> PartModel:
    return PartModel(
        components=tuple(_component(**entry) for entry in components),
        negative_components=tuple(_component(**entry) for entry in negative_components),
        **rest,
    )
