"""Each method's loss on a linear model, against its equation worked out in NumPy."""

import itertools
from types import SimpleNamespace

import mmfauna_runtime.openmmlab  # noqa: F401

import numpy as np
import pytest
import torch
from mmpose.models.losses import KeypointMSELoss
from torch import nn

import inc_animal_pose.plugin  # noqa: F401
from inc_animal_pose.datasets.crop import Crop
from inc_animal_pose.memory.store import Memory
from inc_animal_pose.methods.batch import Batch
from inc_animal_pose.methods.step import Step
from inc_animal_pose.registry import METHODS

KEYPOINTS, CHANNELS, SIDE = 3, 4, 5
RNG = np.random.default_rng(0)


def animal(species):
    points, box = RNG.uniform(0, 9, (KEYPOINTS, 2)), np.array([0, 0, 9, 9], np.float32)
    labelled = np.arange(KEYPOINTS) != RNG.integers(KEYPOINTS)
    return Crop(species, RNG.bytes(8), box, points, labelled, "picture")


OLD, NEW = [animal("cat") for _ in range(2)], [animal("horse") for _ in range(5)]
FEATURES = {crop: RNG.normal(size=(CHANNELS, SIDE, SIDE)) for crop in OLD + NEW}
LABELS = {crop: RNG.random((KEYPOINTS, SIDE, SIDE)) for crop in OLD + NEW}
#: The model's weights at the start, and after each phase of training.
W0, W1, W2 = RNG.normal(size=(3, KEYPOINTS, CHANNELS))


def heatmaps(weights, crop):
    return np.einsum("kc,chw->khw", weights, FEATURES[crop])


def error(weights, crop):
    return (heatmaps(weights, crop) - LABELS[crop]) * crop.labelled[:, None, None]


def mse(weights, crops):
    return sum((error(weights, crop) ** 2).mean() for crop in crops)


def drift(weights, teacher, crops):
    return sum(((heatmaps(weights, c) - heatmaps(teacher, c)) ** 2).mean() for c in crops)


class Linear(nn.Module):
    with_neck = False

    def __init__(self):
        super().__init__()
        self.head = Head()
        self.head.loss_module = KeypointMSELoss(use_target_weight=True)


class Head(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.tensor(W0).float())

    def forward(self, maps):
        return torch.einsum("kc,bchw->bkhw", self.weight, maps[0])


class Sample(SimpleNamespace):
    def __contains__(self, name):
        return hasattr(self, name)


def batch_of(model, crops):
    samples = [
        Sample(
            key=crop.key,
            exemplar=crop in OLD,
            gt_fields=SimpleNamespace(heatmaps=torch.tensor(LABELS[crop]).float()),
            gt_instance_labels=SimpleNamespace(keypoint_weights=torch.tensor(crop.labelled)[None]),
        )
        for crop in crops
    ]
    features = [[torch.tensor(FEATURES[crop]) for crop in crops]]
    return Batch(model, {"features": features, "data_samples": samples})


class Trainer:
    """Moves the weights to the next of W1 and W2, and takes the loss on one batch of everything."""

    def __init__(self):
        self.phases, self.weights = [], iter([W1, W2])

    def fit(self, step, loss, new, old, **settings):
        step.model.head.weight.data = torch.tensor(next(self.weights)).float()
        total = sum(loss(batch_of(step.model, [*new, *old])).values()).item()
        self.phases.append(SimpleNamespace(loss=total, crops=[*new, *old], settings=settings))

    def batches(self, step, crops, augment, size):
        return (batch_of(step.model, [crop]) for crop in crops)

    def draws(self, step, augment):
        return (batch_of(step.model, OLD if augment else OLD[:1]) for _ in itertools.count())


def learn(memory=OLD, **config):
    """Remember cats as the base step would, then learn horses. Return the step and the method."""
    method, known = METHODS.build(config), torch.ones(KEYPOINTS, dtype=torch.bool)
    base = Step(0, None, OLD, Memory(tuple(memory)), {}, known, Linear(), 0, Trainer())
    method.remember(base)
    step = Step(1, None, NEW, base.memory, base.state, known, base.model, 0, base.trainer)
    method.train(step)
    return step, method


def losses(**config):
    return [phase.loss for phase in learn(**config)[0].trainer.phases]


def test_replay_and_fine_tuning():
    assert losses(type="Replay") == pytest.approx([mse(W1, OLD + NEW) / 7])
    assert losses(type="Replay", memory=()) == pytest.approx([mse(W1, NEW) / 5])


def test_icarl_is_equation_10():
    expected = (0.3 * drift(W1, W0, OLD) + 0.7 * mse(W1, NEW)) / 7
    assert losses(type="ICaRL", alpha=0.3) == pytest.approx([expected])


def test_eeil_is_icarl_then_equations_11_to_13_on_a_balanced_set():
    first, second = learn(type="EEIL", alpha=0.3)[0].trainer.phases
    assert first.loss == pytest.approx((0.3 * drift(W1, W0, OLD) + 0.7 * mse(W1, NEW)) / 7)

    flags = np.array([crop.labelled for crop in NEW])[..., None]
    poses = np.dstack([np.array([crop.keypoints for crop in NEW]) / 9 * flags, flags])
    nearest = ((poses - poses.mean(axis=0)) ** 2).sum(axis=(1, 2)).argsort()[:2]
    balanced = OLD + [NEW[index] for index in nearest]
    assert second.crops == balanced
    expected = (0.3 * drift(W2, W1, balanced) + 0.7 * mse(W2, balanced)) / 4
    assert second.loss == pytest.approx(expected)
    assert (second.settings["epochs"], second.settings["lr_factor"]) == (5, 0.1)


def test_der_matches_stored_heatmaps_on_one_draw_and_labels_on_another():
    expected = mse(W1, NEW) / 5 + 0.3 * drift(W1, W0, OLD[:1]) + 0.6 * mse(W1, OLD) / 2
    assert losses(type="DERPP", alpha=0.3, beta=0.6) == pytest.approx([expected], rel=1e-3)


def test_der_keeps_the_heatmaps_from_when_each_exemplar_arrived():
    step, method = learn(type="DERPP")
    step.memory = Memory((OLD[1], NEW[0]))
    method.remember(step)
    expected = {OLD[1]: heatmaps(W0, OLD[1]), NEW[0]: heatmaps(W1, NEW[0])}
    assert len(step.state) == 2
    for crop, values in expected.items():
        np.testing.assert_allclose(step.state[f"{crop.key}/0"], values, rtol=1e-3, atol=1e-4)


def test_lwf_distils_on_the_new_animals_only():
    alone = (mse(W1, NEW) + drift(W1, W0, NEW)) / 5
    assert losses(type="LwF", memory=()) == pytest.approx([alone])
    assert losses(type="LwF") == pytest.approx([(mse(W1, OLD + NEW) + drift(W1, W0, NEW)) / 7])


def fisher(weights, crops):
    gradients = [np.einsum("khw,chw->kc", error(weights, c), FEATURES[c]) for c in crops]
    return sum((2 * g / (KEYPOINTS * SIDE**2)) ** 2 for g in gradients) / mse(weights, crops)


def test_ewc_weighs_each_weight_by_its_fisher_information_over_all_steps():
    step, method = learn(type="EWC", strength=3, memory=())
    expected = mse(W1, NEW) / 5 + 3 / 2 * (fisher(W0, OLD) * (W1 - W0) ** 2).sum()
    assert step.trainer.phases[0].loss == pytest.approx(expected, rel=1e-5)
    method.remember(step)
    both = fisher(W0, OLD) + fisher(W1, NEW)
    np.testing.assert_allclose(step.state["head.weight"], both, rtol=1e-4)


@pytest.mark.parametrize("name", ["ICaRL", "EEIL", "DERPP"])
def test_a_method_that_replays_still_learns_with_an_empty_memory(name):
    [loss] = losses(type=name, memory=())
    assert loss == pytest.approx(mse(W1, NEW) / 5 * (1 if name == "DERPP" else 0.5))
