"""A model folder as ONNX, and as an ordinary MMPose config and checkpoint."""

import io
from collections.abc import Callable
from functools import partial
from pathlib import Path
from pprint import pformat

import mmfauna_runtime.openmmlab  # noqa: F401

import torch

from inc_animal_pose.datasets.pipeline import dataset_meta
from inc_animal_pose.footage.found import THRESHOLD
from inc_animal_pose.footage.whole_graph import WholeGraph
from inc_animal_pose.predictor import PosePredictor
from inc_animal_pose.storage.folder import ModelFolder
from inc_animal_pose.storage.network import PHOTO, Network
from inc_animal_pose.storage.weights import load_estimator
from mmfauna.pose.onnx_graph import PoseGraph
from mmfauna_data.errors import UserError
from mmfauna_data.outputs import check_outputs, writing_output
from mmfauna_data.paths import safe_name
from mmfauna_runtime.backbones import HubBackbone
from mmfauna_runtime.onnx_export import to_onnx

_CONFIG_HEADER = "# Written by `mmfauna export`. Give it to MMPose's `init_model` with pose.pth.\n"
#: A footage graph looks at this many more places than any labelled frame had animals.
_SPARE_ROWS = 2


def export(model: str | Path, out: str | Path) -> list[Path]:
    """Write the model's networks into the folder `out`, and return the files' paths.

    The photo network becomes ``pose.py``, ``pose.pth`` and ``pose.onnx``, and each footage network
    ``SPECIES.footage.onnx``. Only an earlier export that nobody has changed is replaced.
    """
    out = Path(out)
    if out.is_file() or out.suffix == ".onnx":
        raise UserError(f"{out} names a file, and an export is several. Name a folder.")
    networks = ModelFolder(model).networks()
    files = _photo_files(networks[PHOTO]) if PHOTO in networks else {}
    for network in networks.values():
        if network.description.kind == "footage":
            (species,) = network.description.species
            files[f"{safe_name(species)}.footage.onnx"] = partial(_footage_onnx, network)
    paths = [out / name for name in files]
    check_outputs(paths)
    for path, content in zip(paths, files.values(), strict=True):
        with writing_output(path) as written:
            written.write_bytes(content())
    return paths


def _photo_files(network: Network) -> dict[str, Callable[[], bytes]]:
    """Each file's name, and a function that makes its content."""
    predictor = PosePredictor(network, "cpu")
    return {
        "pose.py": lambda: _config(predictor),
        "pose.pth": lambda: _checkpoint(predictor),
        "pose.onnx": lambda: _onnx(predictor),
    }


def _footage_onnx(network: Network) -> bytes:
    """A graph for frames of the last camera that the network learned."""
    estimator = load_estimator(network)
    ((name, species),) = network.description.species.items()
    camera = estimator.layout.cameras[-1]
    graph = WholeGraph(estimator, camera, animals=(species.most_animals or 1) + _SPARE_ROWS)
    image = torch.zeros(camera.height, camera.width, 3, dtype=torch.uint8)
    facts = network.description.skeleton.to_dict() | {"species": [name], "threshold": THRESHOLD}
    return to_onnx(graph, {"image": image}, ["keypoints", "scores", "animals"], metadata=facts)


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
    weights = predictor.estimator.state_dict()
    if isinstance(backbone := predictor.estimator.backbone, HubBackbone):
        for name in backbone.state_dict(prefix="backbone."):
            del weights[name]
        weights.update({f"backbone.model.{k}": v for k, v in backbone.published_weights().items()})
    file = io.BytesIO()
    meta = {"dataset_meta": dataset_meta(predictor.skeleton)}
    torch.save({"state_dict": weights, "meta": meta}, file)
    return file.getvalue()


def _onnx(predictor: PosePredictor) -> bytes:
    example = {
        "image": torch.zeros(48, 64, 3, dtype=torch.uint8),
        "boxes": torch.tensor([[4.0, 4, 40, 30]] * 2),
    }
    free_axes = {"image": {0: "height", 1: "width"}, "boxes": {0: "animals"}}
    # Each species' keypoints as its labels spell them, with their places in the outputs.
    outputs = {name: own.output_of for name, own in predictor.description.species.items()}
    metadata = predictor.skeleton.to_dict() | {"species": predictor.species, "outputs": outputs}
    return to_onnx(PoseGraph(predictor), example, ["keypoints", "scores"], free_axes, metadata)
