"""Opening a stored footage network with ONNX Runtime, which starts far sooner than torch."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from inc_animal_pose.footage.inference import Inference, as_inference
from inc_animal_pose.footage.layout import Layout
from inc_animal_pose.footage.predictor import FootagePredictor
from mmfauna_data.cores import usable_cores
from mmfauna_data.files import read_bytes

LAYOUT_FILE, LOCATOR_FILE, POSE_FILE = "layout.json", "locator.onnx", "pose.onnx"
#: Crops that go through the pose network together. More would overflow a core's cache.
_CROPS_A_BATCH = 4


def open_predictor(files: Mapping[str, Path]) -> FootagePredictor:
    """From the files of a stored network, by name."""
    layout = Layout.from_json(read_bytes(files[LAYOUT_FILE]))
    locator = None if layout.locator_length is None else _open(files[LOCATOR_FILE], 1)
    return FootagePredictor(layout, locator, _open(files[POSE_FILE], _CROPS_A_BATCH))


def _open(path: Path, batch_size: int) -> Inference:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = min(usable_cores(), 4)  # More only get in each other's way.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.log_severity_level = 3
    # Given bytes, ONNX Runtime has no folder in which to look for other files that a model names.
    session = onnxruntime.InferenceSession(read_bytes(path), options, ["CPUExecutionProvider"])
    takes_one = session.get_inputs()[0].shape[0] == 1
    return as_inference(
        lambda images: session.run(None, {"images": images.astype(np.float32)}),
        1 if takes_one else batch_size,
    )
