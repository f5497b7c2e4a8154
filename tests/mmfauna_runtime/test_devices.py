"""The choice of device, and our recipes on a simulated GPU.

A meta tensor has no values, so no loop can run on it. Here each one carries a CPU tensor that does
the arithmetic. As on a GPU, mixing it with a CPU tensor fails, and so does `numpy()`. As on a
Mac's, there is no float64.
"""

import json

import mmfauna_runtime.openmmlab  # noqa: F401

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

import mmfauna
from inc_animal_pose.footage.estimator import FootageEstimator
from inc_animal_pose.footage.found import Wanted
from inc_animal_pose.footage.geometry import to_xy
from inc_animal_pose.footage.graphs import PoseGraph
from inc_animal_pose.generated_footage import write_arena
from inc_animal_pose.models.frozen import CachedBackbone
from inc_animal_pose.predictor import PosePredictor
from inc_animal_pose.storage.folder import ModelFolder
from inc_animal_pose.storage.weights import load_estimator
from mmfauna_data.errors import UserError
from mmfauna_data.frames import FrameSource
from mmfauna_runtime import devices
from mmfauna_runtime.devices import choose_device
from mmfauna_runtime.running import build_runner, shipped_config

aten = torch.ops.aten
META = torch.device("meta")
TAKE_CPU_INDICES = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)


class OnGpu(torch.Tensor):
    @staticmethod
    def __new__(cls, values):
        if values.dtype == torch.float64:
            raise TypeError("This device has no float64.")
        with torch.inference_mode(values.is_inference()):
            self = torch.Tensor._make_wrapper_subclass(
                cls, values.shape, values.stride(), dtype=values.dtype, device=META
            )
        self.on_cpu = values
        return self

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        return simulate(op, args, kwargs or {})

    def tolist(self):
        return self.on_cpu.tolist()


def simulate(op, args, kwargs):
    if op.overloadpacket is aten.to:  # Inference mode passes it on whole.
        with Operators():
            return op.decompose(*args, **kwargs)
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    on_gpu = any(isinstance(tensor, OnGpu) for tensor in tensors)
    if op.overloadpacket in TAKE_CPU_INDICES:
        mixed = on_gpu and not isinstance(args[0], OnGpu)
    else:
        mixed = on_gpu and any(not isinstance(t, OnGpu) and t.dim() for t in tensors)
    if mixed and op is not aten.copy_.default:
        raise RuntimeError(f"{op} got tensors on two devices.")
    if kwargs.get("device") is not None:
        on_gpu, kwargs = kwargs["device"] == META, kwargs | {"device": torch.device("cpu")}
    plain_args, plain_kwargs = tree_map_only(OnGpu, lambda t: t.on_cpu, (args, kwargs))
    result = op(*plain_args, **plain_kwargs)
    if args and isinstance(args[0], torch.Tensor) and result is plain_args[0]:
        return args[0]  # It worked in place.
    return tree_map_only(torch.Tensor, OnGpu, result) if on_gpu else result


class Operators(TorchDispatchMode):
    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        return simulate(op, args, kwargs or {})


class Constructors(TorchFunctionMode):
    """These drop their data for the meta device before any operator sees it."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__):
            index = args[1] if isinstance(args[1], tuple) else (args[1],)
            index = tuple(torch.tensor(i) if isinstance(i, list) else i for i in index)
            args = (args[0], index, *map(torch.as_tensor, args[2:]))
        if function is torch.Tensor.new_tensor and isinstance(args[0], OnGpu):
            return args[0].on_cpu.new_tensor(*args[1:], **kwargs).to(META)
        if function in (torch.tensor, torch.as_tensor) and str(kwargs.get("device")) == "meta":
            return function(*args, **kwargs | {"device": None}).to(META)
        return function(*args, **kwargs)


@pytest.fixture
def gpu(monkeypatch):
    """Makes the simulated GPU this machine's only one."""
    autocast = torch.autocast
    monkeypatch.setattr(torch, "autocast", lambda _, **options: autocast("cpu", **options))
    monkeypatch.setattr(devices, "_gpus", lambda: ["meta"])
    devices._fault.cache_clear()
    with Operators(), Constructors():
        yield
    devices._fault.cache_clear()


def test_the_simulation_catches_what_a_gpu_would(gpu):
    ones = torch.ones(2, device="meta")
    assert (ones + 1).cpu().tolist() == [2, 2]
    for slip in (lambda: ones + torch.ones(2), ones.numpy, ones.double):
        with pytest.raises((RuntimeError, TypeError)):
            slip()


def test_the_default_is_a_gpu_that_passes_the_check(gpu):
    assert choose_device() == META and choose_device("cpu").type == "cpu"
    with pytest.raises(UserError, match="Use cpu, meta"):
        choose_device("gpu")


@pytest.mark.parametrize("fault", ["wrong", "missing"])
def test_a_gpu_that_fails_the_check_is_not_used(gpu, monkeypatch, capsys, fault):
    def faulty(maps):
        if maps.is_meta and fault == "missing":
            raise NotImplementedError("The operator is not implemented for this device.")
        return maps * (-1 if maps.is_meta else 1)

    monkeypatch.setattr(torch.nn.functional, "gelu", faulty)
    assert choose_device().type == "cpu"
    assert "Using the CPU" in capsys.readouterr().err
    with pytest.raises(UserError, match="--device cpu"):
        choose_device("meta")


TINY_DINO = {"model_type": "dinov2", "hidden_size": 16, "num_attention_heads": 1, "patch_size": 56}
DEFAULT_RECIPE = {
    "model.backbone": dict(
        name=None, layers=[1], architecture=TINY_DINO | {"num_hidden_layers": 1}
    ),
    "model.head": dict(members=2, in_channels=16, width=32, blocks=["global"], upscale=12),
    "train_dataloader.dataset": dict(views=1, min_views=0),
    "train_cfg.steps": [["fox"], ["zebra"]],
    "train_cfg.base": dict(epochs=1, min_iters=0),
    "train_cfg.incremental": dict(epochs=1, min_iters=0),
    "default_hooks.memory.size": 4,
}


def test_the_default_recipe_learns_and_predicts_on_a_gpu(gpu, pose_config, tmp_path, monkeypatch):
    batches, compute = [], CachedBackbone.compute

    def noting(backbone, images):
        batches.append(len(images))
        return compute(backbone, images)

    monkeypatch.setattr(CachedBackbone, "compute", noting)
    monkeypatch.setenv("MMFAUNA_LOG", "DEBUG")
    runner = build_runner(pose_config(tmp_path, shipped_config("learn.py"), **DEFAULT_RECIPE))
    runner.train()
    assert runner.device == META and batches[0] >= 12

    image = np.random.default_rng(0).integers(256, size=(60, 80, 3), dtype=np.uint8)
    (on_gpu,), (on_cpu,) = (
        PosePredictor(tmp_path / "model", device).predict([image], [np.array([[5.0, 5, 70, 50]])])
        for device in ("meta", "cpu")
    )
    np.testing.assert_allclose(on_gpu.scores, on_cpu.scores, atol=1e-3)


def test_the_footage_recipe_learns_on_a_gpu(gpu, pose_config, repo, tmp_path, monkeypatch):
    monkeypatch.setenv("MMFAUNA_LOG", "DEBUG")
    monkeypatch.setattr(FootageEstimator, "write_extra_files", lambda *_: None)  # That is slow.
    labels = write_arena(tmp_path / "arena.mp4", 50).write_labels(
        tmp_path / "l.json", range(0, 50, 10)
    )
    options = {"train_cfg.base.min_iters": 0}
    model = build_runner(
        pose_config(tmp_path, repo / "tests/tiny_footage.py", labels, **options)
    ).train()
    assert {weight.device for weight in model.parameters()} == {META}


def test_footage_is_predicted_on_a_gpu_in_batches_of_many_frames(gpu, repo, tmp_path, monkeypatch):
    batches, forward = [], PoseGraph.forward

    def noting(graph, images):
        batches.append((images.device, len(images)))
        return forward(graph, images)

    monkeypatch.setattr(PoseGraph, "forward", noting)
    video = write_arena(tmp_path / "arena.mp4", 12).video
    model = repo / "tests/stored/footage_model_v2"
    on_gpu = mmfauna.predict(video, model, device="meta")
    assert batches[0] == (META, 24) and on_gpu.counts["beetle"] > 20

    (network,) = ModelFolder(model).networks().values()
    on_cpu = load_estimator(network).predictor()
    for ours, frame in zip(on_gpu, FrameSource.find(video).frames(), strict=True):
        theirs, _ = on_cpu.find_at_any_zoom(frame.grey, Wanted(2))
        for pose in ours.animals:
            assert min(abs(pose.keypoints - to_xy(other.points)).max() for other in theirs) < 0.05
    with pytest.raises(UserError, match="no device 'abacus'"):
        mmfauna.predict(video, model, device="abacus")


@pytest.mark.parametrize("method", ["DERPP", "EEIL", "EWC"])
def test_each_method_trains_a_whole_network_on_a_gpu(
    gpu, pose_config, tmp_path, monkeypatch, method
):
    monkeypatch.setenv("MMFAUNA_LOG", "DEBUG")
    options = {"model.backbone.frozen_stages": -1, "train_cfg.method.type": method}
    options |= {
        "train_dataloader.batch_size": 32,
        "train_cfg.base.epochs": 1,
        "train_cfg.incremental.epochs": 1,
    }
    model = build_runner(pose_config(tmp_path, **options)).train()
    assert all(weight.is_meta for weight in model.parameters())
    assert len(json.loads((tmp_path / "metrics.json").read_text())["steps"]) == 2
