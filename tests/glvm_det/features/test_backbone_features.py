import errno
import json

import mmfauna_runtime.openmmlab  # noqa: F401

import numpy as np
import pytest
import torch

from glvm_det.features.backbone import BackboneFeatures, Framing
from glvm_det.features.cache import ArrayCache, digest
from glvm_det.features.resampling import resampled_pyramid
from glvm_det.models.backbone_pyramid import BackbonePyramid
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
FRAMING = Framing(cells=60, cell_size=8)
IMAGE = np.random.default_rng(0).integers(0, 256, (70, 110, 3), np.uint8)


def features(kind="hub", device="cpu"):
    torch.manual_seed(0)
    return BackboneFeatures.pretrained(NETWORKS[kind], FRAMING, device)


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
    assert all(level[..., 0].size <= 2.5 * FRAMING.cells for level in levels)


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


def test_an_entry_is_computed_once_unless_it_is_damaged(tmp_path):
    cache, array, calls = ArrayCache(tmp_path, 1e6), np.arange(500.0), []

    def get():
        return cache.get(digest("key"), lambda: calls.append(1) or array)

    get(), get()
    assert len(calls) == 1
    (path,) = tmp_path.iterdir()
    whole = path.read_bytes()
    for damaged in (b"", whole[:2000], whole[:2000] + b"x" + whole[2001:]):
        path.write_bytes(damaged)
        assert np.array_equal(get(), array)
    assert len(calls) == 4


def test_the_cache_stays_in_its_bound_and_deletes_only_its_own(tmp_path):
    (tmp_path / "notes.npz").write_text("mine")
    cache = ArrayCache(tmp_path, 50_000)
    for index in range(30):
        cache.get(str(index), lambda: np.zeros(1000))
        assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 50_000
    assert (tmp_path / "notes.npz").exists()
    assert cache.get("29", lambda: None) is not None


def test_a_full_disk_only_turns_the_cache_off(tmp_path, monkeypatch, capsys):
    def full(*args, **kwargs):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(np, "savez", full)
    cache = ArrayCache(tmp_path, 1e6)
    assert [cache.get(key, lambda: np.ones(1))[0] for key in "ab"] == [1, 1]
    assert capsys.readouterr().err.count("No space left") == 1
    assert not list(tmp_path.iterdir())
