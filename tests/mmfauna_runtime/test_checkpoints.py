import functools
import io
import os
import pickle
import threading
from collections import OrderedDict
from http.server import HTTPServer, SimpleHTTPRequestHandler

import mmfauna_runtime.openmmlab  # noqa: F401

import numpy as np
import pytest
import torch
from mmengine.logging import HistoryBuffer
from mmengine.registry import DefaultScope
from mmengine.runner import CheckpointLoader
from mmpose.registry import MODELS

import inc_animal_pose.plugin  # noqa: F401
from mmfauna_data.errors import UserError
from mmfauna_runtime.running import build_runner, load_config


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The URL of `tmp_path`, on a server of the test's own."""
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def model_config(tiny_config):
    return load_config(tiny_config).model


@pytest.fixture(scope="module")
def weights(model_config):
    with DefaultScope.overwrite_default_scope("mmpose"):
        state = MODELS.build(model_config).state_dict()
    return {k: torch.rand_like(v) if v.is_floating_point() else v for k, v in state.items()}


def publish(path, checkpoint):
    """As MMPose's publish_model.py did: torch's old format, with NumPy 1's names, from a GPU."""
    torch.save(checkpoint, file := io.BytesIO(), _use_new_zipfile_serialization=False)
    content = file.getvalue().replace(b"numpy._core", b"numpy.core")
    path.write_bytes(content.replace(b"X\x03\x00\x00\x00cpu", b"X\x06\x00\x00\x00cuda:0"))
    return str(path)


def renamed(weights, old, new):
    return OrderedDict((new + k.removeprefix(old), v) for k, v in weights.items() if old in k)


def zoo_1x(weights):
    facts = {"sigmas": np.full(17, 0.05, "f4"), "keypoint_colors": np.zeros((17, 3), "u1")}
    meta = {"dataset_meta": facts, "cfg": "model = dict()", "seed": np.int64(21), "epoch": 210}
    hub = {"log_scalars": OrderedDict(loss=HistoryBuffer([1.0], [1])), "runtime_info": {}}
    return {"meta": meta, "state_dict": OrderedDict(weights), "message_hub": hub}


def zoo_0x(weights):
    state = renamed(weights, "backbone.", "backbone.") | renamed(weights, "head.", "keypoint_head.")
    state = OrderedDict((k, v) for k, v in state.items() if "num_batches" not in k)
    return {"meta": {"mmcv_version": "1.0.2", "config": "", "iter": 1}, "state_dict": state}


def classifier(weights):
    return renamed(weights, "backbone.", "") | {"fc.weight": torch.ones(9, 16)}


def distributed(weights):
    return {"state_dict": renamed(weights, "", "module.")}


def initialised(model_config, checkpoint, prefix=None):
    init_cfg = dict(type="Pretrained", checkpoint=checkpoint, prefix=prefix)
    with DefaultScope.overwrite_default_scope("mmpose"):
        backbone = MODELS.build({**model_config.backbone, "init_cfg": init_cfg})
        backbone.init_weights()
    return backbone


@pytest.mark.parametrize(
    ("layout", "prefix"),
    [(zoo_1x, "backbone."), (zoo_0x, "backbone"), (distributed, "backbone."), (classifier, None)],
)
def test_each_layout_fills_the_backbone(model_config, weights, tmp_path, served, layout, prefix):
    path = publish(tmp_path / "res-04af38ce_20220923.pth", layout(weights))
    for source in (path, f"{served}/res-04af38ce_20220923.pth"):
        for name, weight in initialised(model_config, source, prefix).named_parameters():
            assert torch.equal(weight, weights[f"backbone.{name}"])
    assert (tmp_path / "torch/hub/checkpoints/res-04af38ce_20220923.pth").exists()


@pytest.mark.parametrize(
    ("change", "prefix", "words"),
    [
        (zoo_1x, None, "with prefix='backbone.'"),
        (classifier, "backbone.", "with no prefix"),
        (lambda w: {k: v for k, v in w.items() if "layer2" not in k}, "backbone.", "layer2"),
        (lambda w: w | {"backbone.conv1.weight": torch.ones(2)}, "backbone.", "another model"),
        (lambda w: list(w.values()), None, "no named weights"),
    ],
)
def test_an_unfilled_backbone_stops(model_config, weights, tmp_path, change, prefix, words):
    with pytest.raises(UserError, match=words):
        initialised(model_config, publish(tmp_path / "zoo.pth", change(weights)), prefix)


def test_load_from_needs_the_backbone_and_takes_an_old_head(weights, pose_config, tmp_path):
    runner = build_runner(pose_config(tmp_path, load_from=publish(tmp_path / "a", zoo_0x(weights))))
    with runner.active():
        assert runner.train_loop
        runner.load_or_resume()
    assert torch.equal(runner.model.head.project.weight, weights["head.project.weight"])

    config = pose_config(tmp_path, load_from=publish(tmp_path / "b", classifier(weights)))
    with pytest.raises(UserError, match=r"model\.backbone\.init_cfg"):
        build_runner(config).train()
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize("kind", ["call", "lookup"])
def test_a_checkpoint_runs_no_code(tmp_path, served, kind):
    class Trap:
        def __reduce__(self):
            if kind == "lookup":
                return getattr, (HistoryBuffer, "__init__")
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"meta": Trap()}, tmp_path / "trap.pth")
    for source in (str(tmp_path / "trap.pth"), f"{served}/trap.pth"):
        with pytest.raises(pickle.UnpicklingError):
            CheckpointLoader.load_checkpoint(source)
    assert not (tmp_path / "ran").exists()


def test_two_urls_with_one_file_name_are_two_checkpoints(tmp_path, served):
    for name in "ab":
        (tmp_path / name).mkdir()
        torch.save({"name": name}, tmp_path / name / "latest.pth")
        assert CheckpointLoader.load_checkpoint(f"{served}/{name}/latest.pth") == {"name": name}


def test_a_failed_download_is_explained_and_not_kept(model_config, weights, tmp_path, served):
    with pytest.raises(UserError, match="404"):
        initialised(model_config, f"{served}/zoo.pth")
    (tmp_path / "zoo.pth").write_text("<html>Sign in</html>")
    with pytest.raises(UserError, match="damaged"):
        initialised(model_config, f"{served}/zoo.pth")
    publish(tmp_path / "zoo.pth", classifier(weights))
    backbone = initialised(model_config, f"{served}/zoo.pth")
    assert torch.equal(backbone.conv1.weight, weights["backbone.conv1.weight"])
