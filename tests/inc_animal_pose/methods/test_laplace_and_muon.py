from types import SimpleNamespace

import pytest
import torch

import inc_animal_pose.plugin  # noqa: F401
from inc_animal_pose.methods.laplace import KroneckerLaplace
from inc_animal_pose.models.losses import SoftmaxHeatmapLoss
from mmfauna_data.errors import UserError
from mmfauna_runtime.muon import MuonAdamW, orthogonalised
from mmfauna_runtime.running import build_runner


def test_the_penalty_is_the_divergence_from_the_old_model():
    """With one layer and one input, the Fisher information is exactly a Kronecker product."""
    torch.manual_seed(0)
    layer, inputs, count = torch.nn.Linear(3, 10), torch.randn(1, 3), 100_000
    head = torch.nn.Sequential(layer)
    head.loss_module = SoftmaxHeatmapLoss()
    animals = [SimpleNamespace(species="cat", scene=None)] * count
    batch = SimpleNamespace(samples=animals, weights=torch.ones(count, 2), device=inputs.device)
    batch.supervised = lambda: 0

    def batches(crops, size):
        batch.outputs = (layer(inputs.expand(count, 3)).view(count, 2, 5),)
        yield batch

    def move(loss):
        before = layer(inputs).view(2, 5).log_softmax(1).detach()
        for weight in layer.parameters():
            weight.data += 0.02 * torch.randn_like(weight)
        after = layer(inputs).view(2, 5).log_softmax(1)
        divergence = (before.exp() * (before - after)).sum(1).mean()
        penalty = loss(batch)["loss_laplace"]
        assert penalty.item() == pytest.approx(3 * divergence.item(), rel=0.05)
        [ours], [exact] = (torch.autograd.grad(x, layer.weight) for x in (penalty, divergence))
        assert (ours - 3 * exact).norm() < 0.1 * ours.norm()
        moves.append(divergence)

    moves, method = [], KroneckerLaplace(strength=3)
    model = torch.nn.ModuleDict({"head": head})
    step = SimpleNamespace(model=model, new=animals, state={}, trainable=dict)
    step.batches, step.fit = batches, move
    method.remember(step)
    method.train(step)
    assert len(moves) == 1


def test_what_it_keeps_does_not_grow(tmp_path, pose_config):
    options = {"train_cfg.method.type": "KroneckerLaplace"}
    sizes = []
    for steps in (["fox"], ["fox", "zebra", "giraffe"]):
        runner = build_runner(pose_config(tmp_path, **options, **{"train_cfg.steps": steps}))
        runner.train()
        sizes.append(runner.train_loop.learned.nbytes["method"])
    assert sizes[0] == sizes[1] > 0


def test_only_what_the_penalty_covers_learns_after_the_base_step(tmp_path, pose_config):
    options = {"train_cfg.method.type": "KroneckerLaplace", "model.backbone.frozen_stages": -1}
    model = build_runner(pose_config(tmp_path, **options)).train()
    base, last = (torch.load(tmp_path / f"step_{n}.pth")["state_dict"] for n in (0, 1))
    changed = {name for name in base if not torch.equal(base[name], last[name])}
    linear = [name for name, m in model.named_modules() if isinstance(m, torch.nn.Linear)]
    assert changed == {f"{name}.{part}" for name in linear for part in ("weight", "bias")}
    assert all(weight.requires_grad for weight in model.parameters())


def test_another_head_is_refused_before_any_training(tmp_path, pose_config):
    options = {
        "train_cfg.method.type": "KroneckerLaplace",
        "model.head.loss.type": "KeypointMSELoss",
    }
    runner = build_runner(pose_config(tmp_path, **options))
    with pytest.raises(UserError, match="Choose another"):
        runner.train()
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize("shape", [(8, 20), (20, 8)])
def test_orthogonalising_nears_the_polar_factor(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    assert torch.linalg.matrix_norm(orthogonalised(matrix) - left @ right, 2) < 0.35


def test_muon_agrees_with_torchs_own():
    torch.manual_seed(0)
    ours, theirs = torch.nn.Linear(12, 6), torch.nn.Linear(12, 6)
    theirs.load_state_dict(ours.state_dict())
    rates = {"lr": 0.01, "weight_decay": 0.1}
    optimisers = [
        MuonAdamW(ours.parameters(), **rates),
        torch.optim.Muon([theirs.weight], momentum=0.9, adjust_lr_fn="match_rms_adamw", **rates),
        torch.optim.AdamW([theirs.bias], **rates),
    ]
    for _ in range(5):
        for first, second in zip(ours.parameters(), theirs.parameters(), strict=True):
            first.grad = torch.randn_like(first)
            second.grad = first.grad.clone()
        for optimiser in optimisers:
            optimiser.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=6e-4, rtol=0)
