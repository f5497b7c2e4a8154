import numpy as np
import pytest
import torch
from mmengine.registry import DefaultScope
from mmpose.registry import MODELS
from mmpose.structures import PoseDataSample
from torch.nn import functional

import inc_animal_pose.plugin  # noqa: F401
from inc_animal_pose.models.codec import SoftmaxHeatmap
from inc_animal_pose.models.frozen import CachedBackbone
from inc_animal_pose.models.head import PooledBlock
from inc_animal_pose.models.losses import (
    DistillationLoss,
    SoftmaxDistillationLoss,
    SoftmaxHeatmapLoss,
)
from inc_animal_pose.models.resize_head import fit_to_skeleton
from mmfauna_data.labels import Skeleton
from mmfauna_runtime.backbones import HubBackbone
from mmfauna_runtime.running import load_config

CODEC = SoftmaxHeatmap((120, 96), (30, 24), sigma=3.0, bandwidth=3.0)


def test_decoding_recovers_points_between_the_cells():
    points = np.random.default_rng(0).uniform(10, 85, (1, 50, 2))
    decoded, scores = CODEC.decode(np.log(CODEC.encode(points)["heatmaps"]))
    assert np.abs(decoded - points).max() < 0.4
    assert scores.min() > 0.85


def test_decoding_takes_the_heavier_mode_and_its_share():
    maps = CODEC.encode(np.array([[[30.0, 30.0], [90.0, 60.0]]]))["heatmaps"]
    decoded, scores = CODEC.decode(np.log(0.4 * maps[:1] + 0.6 * maps[1:]))
    assert np.abs(decoded[0, 0] - (90, 60)).max() < 0.4
    assert scores[0, 0] == pytest.approx(0.6, abs=0.06)
    assert CODEC.decode(np.zeros((1, 24, 30), np.float32))[1] < 0.03


def test_losses_equal_those_of_torch():
    torch.manual_seed(0)
    ours, theirs = torch.randn(2, 4, 3, 5, 6)
    rows, known = (ours.view(12, 30), theirs.view(12, 30)), torch.tensor([True, True, False])
    targets = rows[1].softmax(1)
    assert SoftmaxHeatmapLoss()(ours, targets.view_as(ours), torch.ones(4, 3)) == pytest.approx(
        functional.cross_entropy(rows[0], targets)
    )
    assert DistillationLoss(3)((ours,), (theirs,), known) == pytest.approx(
        2 * functional.mse_loss(ours[:, :2], theirs[:, :2])
    )
    assert SoftmaxDistillationLoss()((ours,), (theirs,), torch.ones(3)) == pytest.approx(
        functional.kl_div(rows[0].log_softmax(1), targets, reduction="batchmean")
    )


@pytest.mark.parametrize("head", ["PixelShuffleHead", "PixelShuffleEnsemble"])
def test_new_keypoints_leave_the_old_heatmaps_alone(tiny_config, head):
    config = load_config(tiny_config, {"model.head.type": head}).model
    images = torch.randn(2, 3, 64, 64)
    with DefaultScope.overwrite_default_scope("mmpose"):
        estimator = MODELS.build(config).eval()
        before = estimator(images, None)
        fit_to_skeleton(estimator, config, Skeleton(tuple(f"point {n}" for n in range(21))))
    after = estimator.eval()(images, None)
    assert after.shape[1] == 21
    torch.testing.assert_close(after[:, :17], before)


@pytest.mark.parametrize("size", [1, 2, 7])
def test_an_ensemble_trains_each_sample_on_one_member_and_predicts_with_all(tiny_config, size):
    options = {"model.head.type": "PixelShuffleEnsemble", "model.head.dropout": 0}
    with DefaultScope.overwrite_default_scope("mmpose"):
        head = MODELS.build(load_config(tiny_config, options).model.head)
    maps = (torch.randn(size, 16, 8, 8),)
    each = torch.stack([member(maps) for member in head.members])
    torch.testing.assert_close(head.eval()(maps), each.mean(0))

    logits = head.train()(maps)
    answered = (each - logits).flatten(2).abs().amax(2) < 1e-4
    assert answered.sum(0).tolist() == [1] * size
    assert answered.sum(1).max() - answered.sum(1).min() <= 1
    logits.sum().backward()  # Distributed training needs a gradient for every weight.
    assert all(w.grad is not None and w.grad.isfinite().all() for w in head.parameters())


@pytest.mark.parametrize("pairs", [(("a", "b"),), None], ids=["paired", "unknown pairs"])
def test_mirrored_features_give_the_mirrored_pose_where_pairs_are_known(tiny_config, pairs):
    options = {"model.head.type": "PixelShuffleEnsemble", "model.test_cfg.mirror_features": True}
    config = load_config(tiny_config, options).model
    with DefaultScope.overwrite_default_scope("mmpose"):
        estimator = MODELS.build(config)
        fit_to_skeleton(estimator, config, Skeleton(("a", "b", "c"), flip_pairs=pairs))
    head, maps = estimator.head.eval(), torch.randn(1, 16, 8, 8)
    for weight in head.parameters():
        torch.nn.init.normal_(weight, std=0.3)
    samples = [PoseDataSample(metainfo={"flip_indices": [1, 0, 2]})]
    plain, mirrored = (
        head.predict([one], samples, estimator.test_cfg)[0].keypoints[0]
        for one in (maps, maps.flip(3))
    )
    expected = plain[[1, 0, 2]] * (-1, 1) + (63, 0)
    assert np.allclose(mirrored, expected, atol=1e-3) == (pairs is not None)


def test_pooling_cells_that_are_alike_is_attention_to_a_smaller_map():
    """Against attention that is written out with complex numbers."""
    torch.manual_seed(0)
    block, squares = PooledBlock(32), torch.randn(2, 3, 32)
    cells = squares.repeat_interleave(2, 0).repeat_interleave(2, 1)

    def turns(height, width):
        places = [
            ((x + 0.5) * 2 / width - 1, (y + 0.5) * 2 / height - 1)
            for y in range(height)
            for x in range(width)
        ]
        angles = torch.tensor(places)[..., None] * 0.6 * 1.6 ** torch.arange(8)
        return torch.exp(1j * angles.flatten(1))

    def turned(maps):
        return torch.complex(*maps.flatten(0, 1).chunk(2, 1)) * turns(*maps.shape[:2])

    queries = turned(block.queries(block.norm(cells)))
    keys, values = map(turned, block.keys_and_values(block.norm(squares)).chunk(2, 2))
    weights = ((queries @ keys.conj().T).real / 32**0.5).softmax(1)
    attended = weights.to(values) @ values / turns(4, 6)
    expected = cells + block.out(torch.cat([attended.real, attended.imag], 1)).view_as(cells)
    torch.testing.assert_close(block(cells[None])[0], expected)
    assert block(torch.randn(1, 5, 3, 32)).shape == (1, 5, 3, 32)


class Counting(torch.nn.Conv2d):
    calls = 0

    def forward(self, images):
        self.calls += 1
        return (super().forward(images),)


def test_features_are_computed_once_whatever_the_batch():
    backbone, images = Counting(3, 4, 3), torch.randn(5, 3, 8, 8)
    cache = CachedBackbone(backbone)
    (together,) = cache(images)
    assert torch.equal(cache(images[[3, 1]])[0], together[[3, 1]])
    assert backbone.calls == 5
    torch.testing.assert_close(together, backbone(images)[0], atol=2e-3, rtol=2e-3)


def test_a_stale_or_damaged_cache_is_not_used(tmp_path):
    backbone, images = Counting(3, 4, 3), torch.randn(1, 3, 8, 8)

    def cached():
        return CachedBackbone(backbone, megabytes=0, folder=tmp_path)(images)[0]

    first = cached()
    assert torch.equal(cached(), first) and backbone.calls == 1
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:-9])
    assert torch.equal(cached(), first) and backbone.calls == 2
    for changed in (images, backbone.weight.data):
        changed += 1
        torch.testing.assert_close(cached(), backbone(images)[0], atol=2e-3, rtol=2e-3)


def test_other_layers_of_one_network_have_other_features(tmp_path):
    shape = dict(model_type="dinov2", hidden_size=16, num_attention_heads=2, num_hidden_layers=3)
    images = torch.randn(1, 3, 28, 28)
    for layers in ([1, 3], [2, 3]):
        torch.manual_seed(0)
        backbone = HubBackbone(layers=layers, architecture=shape)
        cached = CachedBackbone(backbone, folder=tmp_path, exact=True)
        for _ in range(2):
            torch.testing.assert_close(cached(images), backbone(images), atol=0, rtol=0)
