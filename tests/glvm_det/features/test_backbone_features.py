import json

import mmfauna_runtime.openmmlab  # noqa: F401

import numpy as np
import pytest
import torch

from glvm_det.features.backbone import BackboneFeatures, Preprocessing
from glvm_det.features.resampling import resampled_pyramid
from glvm_det.models.backbones import BackbonePyramid
from mmfauna_data.errors import UserError

VIT = dict(
    model_type="dinov2",
    num_hidden_layers=1,
    hidden_size=12,
    num_attention_heads=2,
    patch_size=8,
    image_size=32,
)
NETWORKS = {
    "hub": dict(type="HubBackbone", architecture=VIT, layers=[1]),
    "mmdet": dict(
        type="mmdet.ResNet", depth=18, base_channels=4, stem_channels=4, out_indices=(1, 2)
    ),
    "mmpose": dict(type="mmpose.ResNet", depth=18, base_channels=4, stem_channels=4),
}
PREPROCESSING = Preprocessing(cells=60, cell_size=8)
IMAGE = np.random.default_rng(0).integers(0, 256, (70, 110, 3), np.uint8)


def features(kind="hub", device="cpu"):
    torch.manual_seed(0)
    return BackboneFeatures.pretrained(NETWORKS[kind], PREPROCESSING, device)


def test_each_cell_of_each_level_lies_where_its_stride_says():
    y, x = np.mgrid[:24, :32] + 0.5
    pyramid = resampled_pyramid(np.dstack([y * 10, x * 12]).astype(np.float32), (240, 384))
    assert np.allclose(pyramid.strides[3], 2 * pyramid.strides[1])
    for level, stride in zip(pyramid.levels, pyramid.strides, strict=True):
        centres = (np.dstack(np.indices(level.shape[:2])) + 0.5) * stride
        assert np.abs(level - centres)[1:-1, 1:-1].max(initial=0) < 0.15 * stride.min()


@pytest.mark.parametrize("kind", NETWORKS)
def test_stored_features_are_the_same_features(kind):
    before = features(kind)
    settings, tensors = before.state()
    after = BackboneFeatures.from_state(json.loads(json.dumps(settings)), tensors)
    assert np.array_equal(after.cells(IMAGE), before.cells(IMAGE))
    assert after.fingerprint == before.fingerprint
    assert before.cells(IMAGE).shape[:2] == (6, 10)


@pytest.mark.parametrize("size", [(1, 1), (9, 9), (1, 5000), (3000, 2000)])
def test_any_image_takes_bounded_work(size):
    levels = features().pyramid(np.zeros((*size, 3), np.uint8)).levels
    assert all(level[..., 0].size <= 2.5 * PREPROCESSING.cells for level in levels)


@pytest.mark.parametrize(
    "change",
    [
        dict(type="os.system"),
        dict(name="someone/else"),
        dict(init_cfg=dict(type="Pretrained", checkpoint="other.pth")),
        dict(architecture=VIT | dict(hidden_size=24)),
    ],
)
def test_stored_settings_reach_nothing_outside_the_file(change):
    settings, tensors = features().state()
    with pytest.raises((UserError, ValueError)):
        BackboneFeatures.from_state(settings | {"network": settings["network"] | change}, tensors)


@pytest.mark.cuda
def test_a_gpu_gives_the_same_features():
    assert np.allclose(features(device="cuda").cells(IMAGE), features().cells(IMAGE), atol=5e-3)


def test_a_changed_image_or_backbone_misses_the_cache(tmp_path):
    def backbone(seed):
        torch.manual_seed(seed)
        built = BackbonePyramid(NETWORKS["hub"], cache_dir=tmp_path, cells=60, cell_size=8)
        return built, built.features

    for seed, image in [(0, IMAGE), (0, IMAGE), (0, 255 - IMAGE), (1, IMAGE)]:
        cached, direct = backbone(seed)
        assert np.array_equal(cached.cells(image), direct.cells(image))
    assert len(list(tmp_path.iterdir())) == 3
