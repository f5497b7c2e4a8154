"""Joining the processes of a distributed run, on GPUs or on CPUs."""

import os
import subprocess
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import torch

from mmfauna_data.errors import UserError
from mmfauna_runtime.devices import choose_device

#: For each launcher, the variables that hold the rank, the rank on its node, and the rank count.
_VARIABLES = {
    "pytorch": ("RANK", "LOCAL_RANK", "WORLD_SIZE"),
    "slurm": ("SLURM_PROCID", "SLURM_LOCALID", "SLURM_NTASKS"),
    "mpi": ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_SIZE"),
}


def join_ranks(launcher: str, device: str | None, dist_cfg: Mapping[str, Any]) -> torch.device:
    """Join the other ranks, if `launcher` started any, and return this rank's device.

    MMEngine's own launchers select a GPU even where there is none.
    """
    if launcher == "none":
        return choose_device(device)
    for ours, theirs in zip(_VARIABLES["pytorch"], _VARIABLES[launcher], strict=True):
        if theirs not in os.environ:
            raise UserError(
                f"--launcher {launcher} needs ${theirs}, which is not set. Start the run with "
                "tools/dist_train.sh, tools/slurm_train.sh or mpirun, or leave --launcher out."
            )
        os.environ[ours] = os.environ[theirs]
    if device not in (None, "cpu", "cuda"):
        raise UserError(f"Ranks can't share the device {device}. Use --device cuda or cpu.")
    on_gpu = device == "cuda" or (device is None and torch.cuda.is_available())
    chosen = choose_device(f"cuda:{os.environ['LOCAL_RANK']}" if on_gpu else "cpu")

    if not torch.distributed.is_initialized():
        if launcher == "slurm":
            _meet_at_first_node(dist_cfg.get("port"))
        if on_gpu:
            torch.cuda.set_device(chosen)
        backend = dist_cfg.get("backend", "nccl") if on_gpu else "gloo"
        timeout = timedelta(seconds=dist_cfg["timeout"]) if "timeout" in dist_cfg else None
        torch.distributed.init_process_group(backend, timeout=timeout)
    return chosen


def _meet_at_first_node(port: int | None) -> None:
    """The default port depends on the Slurm job, so that jobs can share a node."""
    if "MASTER_ADDR" not in os.environ:
        command = ["scontrol", "show", "hostnames", os.environ["SLURM_NODELIST"]]
        os.environ["MASTER_ADDR"] = subprocess.check_output(command, text=True).split()[0]
    default = 20_000 + int(os.environ["SLURM_JOB_ID"]) % 10_000
    os.environ["MASTER_PORT"] = str(port or os.environ.get("MASTER_PORT") or default)
