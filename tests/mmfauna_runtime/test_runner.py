import gc
import json
import multiprocessing
import random
import weakref
from pathlib import Path

import mmfauna_runtime.openmmlab  # noqa: F401

import cv2
import numpy as np
import pytest
import torch
from mmengine.optim import AmpOptimWrapper, OptimWrapper
from mmengine.registry import DefaultScope

import mmfauna
from mmfauna_data.errors import UserError, entry_point
from mmfauna_runtime.feature_cache import FeatureCache
from mmfauna_runtime.running import build_runner

ONE_STEP = {"train_cfg.steps": [["fox"]], "train_cfg.base.epochs": 1}


@pytest.fixture
def spawning_host():
    """A host with settings of its own, which starts processes as macOS and Windows do."""
    method, threads = multiprocessing.get_start_method(allow_none=True), cv2.getNumThreads()
    multiprocessing.set_start_method("spawn", force=True)
    cv2.setNumThreads(3)
    yield
    multiprocessing.set_start_method(method, force=True)
    cv2.setNumThreads(threads)


def host_state():
    return (
        multiprocessing.get_start_method(),
        cv2.getNumThreads(),
        DefaultScope.get_current_instance(),
        random.getstate(),
        np.random.get_state()[1].tolist(),
        torch.get_rng_state().tolist(),
    )


def test_learning_leaves_its_host_as_it_was(
    spawning_host, quadrupeds, tiny_config, tmp_path, monkeypatch
):
    kept, put = [], FeatureCache.put

    def noting(cache, key, maps):
        kept.append(weakref.ref(cache))
        return put(cache, key, maps)

    monkeypatch.setattr(FeatureCache, "put", noting)
    monkeypatch.setenv("MMFAUNA_CACHE", str(tmp_path / "empty cache"))
    before = host_state()
    mmfauna.learn(quadrupeds / "train.json", tmp_path / "m", species=["fox"], config=tiny_config)
    assert host_state() == before
    gc.collect()
    assert kept and not any(cache() for cache in kept)


@pytest.mark.skipif(not Path("/proc/self/fd").is_dir(), reason="lists open files as Linux does")
@pytest.mark.parametrize("fails", [False, True])
def test_no_file_stays_open_in_the_work_folder(pose_config, tmp_path, fails):
    """Windows could not delete the folder."""
    runner = build_runner(pose_config(tmp_path, **ONE_STEP, load_from="absent" if fails else None))
    if fails:
        with pytest.raises(FileNotFoundError):
            runner.train()
    else:
        runner.train()
    assert list(tmp_path.rglob("*.log"))
    assert not [fd for fd in Path("/proc/self/fd").iterdir() if tmp_path in fd.resolve().parents]


def test_a_spawned_worker_loads_the_data(spawning_host, pose_config, tmp_path):
    options = {"model.backbone.frozen_stages": -1, "train_dataloader.num_workers": 1}
    runner = build_runner(pose_config(tmp_path, **ONE_STEP, **options))
    with runner.active():
        assert multiprocessing.get_start_method() == "spawn"
    runner.train()
    assert json.loads((tmp_path / "metrics.json").read_text())["steps"][0]["pck"] >= 0


@pytest.mark.parametrize("method", ["KroneckerLaplace", "Distillation"])
def test_mixed_precision_on_a_cpu_is_bfloat16(pose_config, tmp_path, method):
    amp = {"optim_wrapper.type": "AmpOptimWrapper", "optim_wrapper.loss_scale": "dynamic"}
    runner = build_runner(pose_config(tmp_path, **amp, **{"train_cfg.method.type": method}), "cpu")
    seen = set()

    def note(module, inputs, output):
        if isinstance(module, torch.nn.Linear):
            seen.add(output.dtype)

    with torch.nn.modules.module.register_module_forward_hook(note):
        runner.train()
    assert seen == {torch.bfloat16, torch.float32}  # Training, and validation.
    assert all(w.dtype == torch.float32 and w.isfinite().all() for w in runner.model.parameters())


def test_a_loss_scaler_may_skip_an_overflow_but_not_diverge(pose_config, tmp_path, monkeypatch):
    runner, weight = build_runner(pose_config(tmp_path)), torch.nn.Parameter(torch.ones(()))
    runner.optim_wrapper = OptimWrapper(torch.optim.SGD([weight], lr=0.5))
    with pytest.raises(UserError, match="loss became inf"):
        runner.update_weights(weight * torch.inf)

    monkeypatch.setattr(
        "mmengine.optim.optimizer.amp_optimizer_wrapper.is_cuda_available", lambda: 1
    )
    runner.optim_wrapper = AmpOptimWrapper(optimizer=torch.optim.SGD([weight], lr=0.5))
    runner.optim_wrapper.loss_scaler = torch.amp.GradScaler("cpu")
    runner.update_weights(weight * torch.inf)
    runner.update_weights(weight * 1)
    assert weight.item() == 0.5
    with pytest.raises(UserError, match="loss became nan"):
        for _ in range(30):
            runner.update_weights(weight * torch.nan)


def test_running_out_of_gpu_memory_is_called_that(capsys):
    with pytest.raises(SystemExit, match="2"), entry_point("mmfauna"):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
    assert "memory ran out" in capsys.readouterr().err


def test_a_launcher_outside_its_job_is_explained(pose_config, tmp_path, monkeypatch):
    monkeypatch.delenv("SLURM_PROCID", raising=False)
    with pytest.raises(UserError, match="slurm_train"):
        build_runner(pose_config(tmp_path, launcher="slurm"))
