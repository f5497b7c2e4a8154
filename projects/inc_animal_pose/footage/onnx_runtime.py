"""Opening a stored footage network with ONNX Runtime, which starts far sooner than torch."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from inc_animal_pose.footage.layout import Layout
from inc_animal_pose.footage.predictor import FootagePredictor, Inference
from mmfauna_data.cores import usable_cores
from mmfauna_data.files import read_bytes

LAYOUT_FILE, LOCATOR_FILE, POSE_FILE = "layout.json", "locator.onnx", "pose.onnx"
_REMEMBERED_CROPS = 128


def open_predictor(files: Mapping[str, Path]) -> FootagePredictor:
    """From the files of a stored network, by name."""
    layout = Layout.from_json(read_bytes(files[LAYOUT_FILE]))
    locator = None if layout.locator_length is None else _open(files[LOCATOR_FILE])
    return FootagePredictor(layout, locator, _remembering(_open(files[POSE_FILE])))


def _remembering(network: Inference) -> Inference:
    """Compressed video repeats the pixels of a resting animal exactly, and so its crop."""

    @lru_cache(_REMEMBERED_CROPS)
    def run(pixels: bytes, shape: tuple[int, ...]) -> Sequence[np.ndarray]:
        return network(np.frombuffer(pixels, np.uint8).reshape(shape))

    return lambda images: run(images.tobytes(), images.shape)


def _open(path: Path) -> Inference:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = min(usable_cores(), 4)  # More only get in each other's way.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.log_severity_level = 3
    # Given bytes, ONNX Runtime has no folder in which to look for other files that a model names.
    session = onnxruntime.InferenceSession(read_bytes(path), options, ["CPUExecutionProvider"])
    return lambda images: session.run(None, {"images": images.astype(np.float32)})
