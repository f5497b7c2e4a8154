"""A model folder as ONNX, and as an ordinary MMPose config and checkpoint."""

import io
import json
import logging
from pathlib import Path
from pprint import pformat

import mmfauna_runtime.openmmlab  # noqa: F401

import torch

from inc_animal_pose.datasets.pipeline import dataset_meta
from inc_animal_pose.predictor import PosePredictor
from mmfauna.pose.onnx_graph import PoseGraph
from mmfauna_data.errors import UserError
from mmfauna_data.files import replacing
from mmfauna_runtime.backbones import HubBackbone

_CONFIG_HEADER = "# Written by `mmfauna export`. Give it to MMPose's `init_model` with pose.pth.\n"


def export(model: str | Path, out: str | Path) -> list[Path]:
    """Write ``pose.py``, ``pose.pth`` and ``pose.onnx`` into the folder `out`, and return them."""
    out = Path(out)
    if out.is_file() or out.suffix == ".onnx":
        raise UserError(f"{out} names a file, and the export is three. Name a folder.")
    predictor = PosePredictor(model, "cpu")
    writers = {"pose.py": _config, "pose.pth": _checkpoint, "pose.onnx": _onnx}
    for name, content in writers.items():
        with replacing(out / name) as partial:
            partial.write_bytes(content(predictor))
    return [out / name for name in writers]


def _config(predictor: PosePredictor) -> bytes:
    """A config that names no other file, so that the pair can be moved."""
    stored = predictor.config.to_dict()
    if isinstance(backbone := predictor.estimator.backbone, HubBackbone):
        stored["model"]["backbone"] |= {"name": None, "architecture": backbone.architecture()}
    settings = {
        "custom_imports": {"imports": ["inc_animal_pose.plugin"]},
        "default_scope": "mmpose",
        "model": stored["model"],
        "test_dataloader": {
            "dataset": {"pipeline": stored["test_dataloader"]["dataset"]["pipeline"]}
        },
    }
    lines = (f"{key} = {pformat(value, sort_dicts=False)}\n" for key, value in settings.items())
    return "".join([_CONFIG_HEADER, *lines]).encode()


def _checkpoint(predictor: PosePredictor) -> bytes:
    meta = {"dataset_meta": dataset_meta(predictor.skeleton)}
    torch.save({"state_dict": predictor.estimator.state_dict(), "meta": meta}, file := io.BytesIO())
    return file.getvalue()


def _onnx(predictor: PosePredictor) -> bytes:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    example = torch.zeros(48, 64, 3, dtype=torch.uint8), torch.tensor([[4.0, 4, 40, 30]] * 2)
    program = torch.onnx.export(
        PoseGraph(predictor).eval(),
        example,
        input_names=["image", "boxes"],
        output_names=["keypoints", "scores"],
        dynamic_shapes=({0: "height", 1: "width"}, {0: "animals"}),
        dynamo=True,
        verbose=False,
    )
    assert program is not None
    for node in program.model.graph:
        node.metadata_props.clear()  # These are stack traces, with this computer's paths.
    facts = predictor.skeleton.to_dict() | {"species": predictor.species}
    program.model.metadata_props.update({key: json.dumps(value) for key, value in facts.items()})
    return program.model_proto.SerializeToString()
