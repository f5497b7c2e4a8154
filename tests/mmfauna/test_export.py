import json

import mmfauna_runtime.openmmlab  # noqa: F401

import numpy as np
import onnxruntime
import pytest
import torch
from mmpose.apis import init_model

import mmfauna
from inc_animal_pose.predictor import PosePredictor
from mmfauna import UserError


@pytest.fixture
def no_onnx(monkeypatch):
    """Tracing is slow, so one test does it."""
    monkeypatch.setattr("mmfauna.pose.export._onnx", lambda predictor: b"graph")


def test_the_onnx_file_predicts_as_the_model_does(tiny_model, quadrupeds, tmp_path):
    *_, graph = mmfauna.export(tiny_model, tmp_path)
    session, predictor = onnxruntime.InferenceSession(graph), PosePredictor(tiny_model, "cpu")
    animal = mmfauna.read_labels(quadrupeds / "val.json").animals[0]
    image, boxes = animal.picture.read(), np.float32([animal.box])
    _, scores = session.run(None, {"image": image, "boxes": boxes})
    np.testing.assert_allclose(scores, predictor.predict([image], [boxes])[0].scores, atol=2e-3)
    outputs = json.loads(session.get_modelmeta().custom_metadata_map["outputs"])
    assert outputs == {"fox": predictor.description.species["fox"].output_of}


def test_an_export_replaces_only_an_unchanged_export(no_onnx, tiny_model, tmp_path):
    paths = mmfauna.export(tiny_model, tmp_path)
    assert mmfauna.export(tiny_model, tmp_path) == paths
    (tmp_path / "pose.pth").write_bytes(b"someone's checkpoint")
    (tmp_path / "pose.py").unlink()
    with pytest.raises(UserError, match=r"pose\.pth"):
        mmfauna.export(tiny_model, tmp_path)
    assert (tmp_path / "pose.pth").read_bytes() == b"someone's checkpoint"
    assert not (tmp_path / "pose.py").exists()


def test_a_hub_backbone_is_exported_whole_under_its_published_names(
    no_onnx, quadrupeds, tiny_config, tmp_path
):
    shape = dict(model_type="dinov2", hidden_size=16, num_attention_heads=1, patch_size=8)
    shape["num_hidden_layers"] = 1
    backbone = dict(_delete_=True, type="HubBackbone", layers=[1], architecture=shape)
    config = tmp_path / "hub.py"
    config.write_text(f"_base_ = [{str(tiny_config)!r}]\nmodel = dict(backbone={backbone})")
    val = quadrupeds / "val.json"
    mmfauna.learn(val, tmp_path / "model", species=["fox"], val=val, config=config)
    config, weights, _ = map(str, mmfauna.export(tmp_path / "model", tmp_path / "out"))
    expected = PosePredictor(tmp_path / "model", "cpu").estimator.state_dict()
    torch.testing.assert_close(init_model(config, weights, "cpu").state_dict(), expected)

    checkpoint = torch.load(weights)
    del checkpoint["state_dict"]["backbone.model.encoder.layer.0.attention.attention.key.weight"]
    torch.save(checkpoint, weights)
    with pytest.raises(UserError, match="lacks 1 of the backbone's weights"):
        init_model(config, weights, "cpu")
