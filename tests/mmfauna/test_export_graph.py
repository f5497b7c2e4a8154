import mmfauna_runtime.openmmlab  # noqa: F401

import numpy as np
import pytest
import torch

from inc_animal_pose.datasets.pipeline import WARPS
from inc_animal_pose.predictor import PosePredictor
from mmfauna import learn
from mmfauna.pose.onnx_graph import PoseGraph
from mmfauna_data.labels import read_labels

MSRA_WITH_FLIPS = """
codec = dict(type="MSRAHeatmap", input_size=(48, 64), heatmap_size=(12, 16), sigma=2)
model = dict(
    head=dict(
        _delete_=True, type="HeatmapHead", in_channels=16, out_channels=17, decoder=codec,
        deconv_out_channels=(8,), deconv_kernel_sizes=(4,),
    ),
    test_cfg=dict(flip_test=True, shift_heatmap=True),
)
crop = [dict(type="GetBBoxCenterScale"), dict(type="WARP", input_size=(48, 64))]
target, pack = dict(type="GenerateTarget", encoder=codec), dict(type="PackPoseInputs")
train_dataloader = dict(dataset=dict(pipeline=[*crop, target, pack]))
val_dataloader = test_dataloader = dict(dataset=dict(pipeline=[*crop, pack]))
"""
MIRRORING_ENSEMBLE = """
model = dict(head=dict(type="PixelShuffleEnsemble", members=2), test_cfg=dict(mirror_features=True))
"""


@pytest.mark.parametrize(
    "settings",
    [*(MSRA_WITH_FLIPS.replace("WARP", warp) for warp in WARPS), MIRRORING_ENSEMBLE],
    ids=[*WARPS, "ensemble"],
)
def test_the_graph_follows_each_head_warp_and_flip(quadrupeds, tiny_config, tmp_path, settings):
    (config := tmp_path / "other.py").write_text(f"_base_ = [{str(tiny_config)!r}]{settings}")
    learn(quadrupeds / "train.json", tmp_path / "model", species=["fox"], config=config)
    predictor = PosePredictor(tmp_path / "model", "cpu")
    animal = read_labels(quadrupeds / "val.json").animals[0]
    image = animal.picture.read()
    boxes = animal.box + np.random.default_rng(0).uniform(-20, 20, (8, 4)).astype(np.float32)
    (expected,) = predictor.predict([image], [boxes])
    with torch.no_grad():
        keypoints, scores = PoseGraph(predictor)(torch.from_numpy(image), torch.from_numpy(boxes))
    # A peak can tie with its neighbour, to rounding.
    assert np.mean(np.abs(keypoints.numpy() - expected.keypoints) < 0.01) > 0.95
    np.testing.assert_allclose(scores, expected.scores, atol=1e-3)
    assert expected.scores.any()
