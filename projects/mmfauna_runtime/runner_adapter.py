"""MMEngine's Runner, adapted. Nothing else in the project touches its private fields."""

import copy
import io
import logging
import multiprocessing
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

import torch
from mmengine import dist
from mmengine.device import utils as mmengine_device
from mmengine.logging import MMLogger
from mmengine.model import MMDistributedDataParallel, is_model_wrapper
from mmengine.optim import AmpOptimWrapper
from mmengine.registry import PARAM_SCHEDULERS
from mmengine.runner import BaseLoop, Runner
from torch import nn
from torch.utils.data import DataLoader, Dataset

from mmfauna_data.errors import UserError
from mmfauna_runtime.checkpoints import explaining_checkpoint, fill_backbone
from mmfauna_runtime.config_errors import explaining_config
from mmfauna_runtime.launchers import join_ranks
from mmfauna_runtime.mixed_precision import Bfloat16OptimWrapper
from mmfauna_runtime.process_state import ProcessState

#: A loss scaler skips a batch that overflows. This many in a row mean that training has diverged.
_MAX_OVERFLOWS = 20


class RunnerAdapter(Runner):
    """A Runner on the config's `device`, whose log goes to its log file only.

    It changes the process (seeds, start method, OpenCV's threads, MMEngine's current scope and
    logger) only while it is built, and while `train`, `val` or `test` runs.

    Attributes:
        device: Where the model is.
    """

    model: Any
    param_schedulers: Any
    _train_loop: Any
    _train_dataloader: Any

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._state = ProcessState()
        self._overflows = 0
        self.device = torch.device("cpu")
        with self.active(), explaining_config(kwargs["cfg"]):
            super().__init__(*args, **kwargs)

    @classmethod
    def adopt(cls, runner: Runner) -> "RunnerAdapter":
        """`runner` with what our loops use. OpenMMLab's own scripts build a plain one."""
        if not isinstance(runner, cls):
            runner.__class__ = cls
            assert isinstance(runner, cls)
            runner._state, runner._overflows = ProcessState(), 0
            runner.device = torch.device(mmengine_device.get_device())
        return runner

    @contextmanager
    def active(self) -> Iterator[None]:
        """Put this run's settings in force. Afterwards, close its log and restore the host's."""
        host = ProcessState()
        host_gpu = torch.cuda.current_device() if torch.cuda.is_initialized() else 0
        self._state.restore()
        self._select_device()
        try:
            for log in self._log_files():
                log.stream = log.stream or log._open()  # MMEngine writes straight to the stream.
            yield
        finally:
            for log in self._log_files():
                log.close()
            if hasattr(self, "visualizer"):
                self.visualizer.close()
            self._state = ProcessState()
            host.restore()
            if self.device.type == "cuda" and not self.distributed:
                torch.cuda.set_device(host_gpu)

    def train(self) -> nn.Module:
        with self.active(), explaining_config(self.cfg):
            return super().train()

    def val(self) -> dict[str, Any]:
        with self.active(), explaining_config(self.cfg):
            return super().val()

    def test(self) -> dict[str, Any]:
        with self.active(), explaining_config(self.cfg):
            return super().test()

    # What our commands and loops use.

    def give_dataset(self, dataset: Dataset) -> None:
        """Train on a dataset that is already built, in place of the config's."""
        self._train_dataloader = {**self.cfg.train_dataloader, "dataset": _NotCopied(dataset)}

    def give_loop(self, **arguments: object) -> None:
        """Pass more arguments to the training loop, such as labels that are already read."""
        given = {name: _NotCopied(value) for name, value in arguments.items()}
        self._train_loop = {**self.cfg.train_cfg, **given}

    def unwrap_model(self) -> Any:
        """Take the model out of its distributed wrapper, if it has one, and return it."""
        if is_model_wrapper(self.model):
            self.model = self.model.module
        return self.model

    def skip_resume(self) -> None:
        """The loop resumes by itself. `load_from` still gives the initial weights."""
        self._resume = False

    def skip_loading(self) -> None:
        """The loop handles both `resume` and `load_from` by itself."""
        self._has_loaded = True

    def defer_setup(self, validation: Dataset) -> None:
        """The loop will call `start_optimisation`, and give the validation loop its data.

        The Runner would otherwise open every image, and build schedulers, before the loop runs.
        """
        self._val_dataloader = DataLoader(validation)
        self.param_schedulers = None

    def loader(
        self, settings: Mapping[str, Any], dataset: Dataset, seed: int | None = None
    ) -> DataLoader:
        """A loader with a dataloader config's `settings`, over a dataset that is already built."""
        return self.build_dataloader({**settings, "dataset": _NotCopied(dataset)}, seed=seed)

    def start_optimisation(
        self,
        optim_wrapper: Mapping[str, Any],
        schedulers: Sequence[Mapping[str, Any]] | Mapping[str, Any],
        epochs: int,
        epoch_length: int,
    ) -> None:
        """Build a new optimiser and schedulers. One with no `end` runs to the last of `epochs`."""
        iters = epochs * epoch_length
        self.optim_wrapper = self.build_optim_wrapper(copy.deepcopy(dict(optim_wrapper)))
        self.optim_wrapper.initialize_count_status(self.model, 0, iters)
        self.param_schedulers = []
        for scheduler in [schedulers] if isinstance(schedulers, Mapping) else schedulers:
            end = epochs if scheduler.get("by_epoch", True) else iters
            defaults = {"optimizer": self.optim_wrapper, "epoch_length": epoch_length, "end": end}
            self.param_schedulers.append(PARAM_SCHEDULERS.build(scheduler, default_args=defaults))

    def update_weights(self, loss: torch.Tensor) -> None:
        """Take one step of the optimiser. If training has diverged, raise on every rank."""
        total = loss.detach().float().clone()
        dist.all_reduce(total)
        self._overflows = 0 if total.isfinite() else self._overflows + 1
        has_scaler = isinstance(self.optim_wrapper, AmpOptimWrapper)
        if self._overflows > (_MAX_OVERFLOWS if has_scaler else 0):
            raise UserError(
                f"The loss became {total.item()}, so this step was not saved. "
                "Lower the learning rate, and look at the labels with `mmfauna check`."
            )
        self.optim_wrapper.update_params(loss)

    # What the Runner does differently.

    def setup_env(self, env_cfg: dict[str, Any]) -> None:
        self.device = join_ranks(self.launcher, self.cfg.get("device"), env_cfg.get("dist_cfg", {}))
        self._select_device()
        # MMEngine's default is `fork`, which is not safe on macOS.
        workers = {"mp_start_method": multiprocessing.get_start_method()}
        super().setup_env({**env_cfg, "mp_cfg": workers | dict(env_cfg.get("mp_cfg", {}))})

    def wrap_model(self, model_wrapper_cfg: dict[str, Any] | None, model: nn.Module) -> Any:
        if self.distributed and not any(weight.requires_grad for weight in model.parameters()):
            return model.to(self.device)  # As a part detector, which torch refuses to wrap.
        if self.distributed and self.device.type == "cpu":
            return MMDistributedDataParallel(
                module=model,
                broadcast_buffers=False,
                find_unused_parameters=self.cfg.get("find_unused_parameters", False),
            )
        return super().wrap_model(model_wrapper_cfg, model)

    def build_optim_wrapper(self, optim_wrapper: Any) -> Any:
        is_amp = isinstance(optim_wrapper, dict) and optim_wrapper.get("type") == "AmpOptimWrapper"
        if is_amp and self.device.type != "cuda":
            optim_wrapper = {**optim_wrapper, "type": Bfloat16OptimWrapper.__name__}
        return super().build_optim_wrapper(optim_wrapper)

    def build_logger(self, *args: Any, **kwargs: Any) -> MMLogger:
        logger = super().build_logger(*args, **kwargs)
        for handler in logger.handlers:
            if type(handler) is logging.StreamHandler:
                handler.stream = sys.stderr
                handler.setLevel(os.environ.get("MMFAUNA_LOG", "ERROR"))
        return logger

    def build_visualizer(self, visualizer: Any = None) -> Any:
        """Visualisers are found by name, and an earlier run's would draw into that run's folder."""
        if isinstance(visualizer, dict):
            visualizer = {**visualizer, "name": self.experiment_name}
        return super().build_visualizer(visualizer)

    def dump_config(self) -> None:
        """Copy the config into the work folder, unless that copy would replace it."""
        source = self.cfg.filename
        if source is None or Path(source).parent.resolve() != Path(self.work_dir).resolve():
            super().dump_config()

    def load_checkpoint(self, filename: str, *args: Any, **kwargs: Any) -> Any:
        """Load weights. Training needs the whole backbone, and a test needs the whole model."""
        is_training = isinstance(self._train_loop, BaseLoop)
        kwargs.setdefault("strict", not is_training)
        with explaining_checkpoint(filename), redirect_stdout(io.StringIO()) as remarks:
            checkpoint = super().load_checkpoint(filename, *args, **kwargs)
            model = self.model.module if is_model_wrapper(self.model) else self.model
            if is_training and hasattr(model, "backbone"):
                fill_backbone(model.backbone, checkpoint, "backbone.", filename)
        self.logger.info(remarks.getvalue())
        return checkpoint

    def _log_env(self, env_cfg: dict[str, Any]) -> None:
        """Skip the survey of compilers, which is slow. The config is in the work folder."""

    def _log_files(self) -> list[logging.FileHandler]:
        handlers = self.logger.handlers if hasattr(self, "logger") else []
        return [handler for handler in handlers if isinstance(handler, logging.FileHandler)]

    def _select_device(self) -> None:
        """MMEngine picks a kind of device when it is imported, and uses the current one of it."""
        mmengine_device.DEVICE = self.device.type
        if self.device.type == "cuda" and self.device.index is not None:
            torch.cuda.set_device(self.device)


@dataclass(frozen=True)
class _NotCopied:
    """MMEngine deep-copies a config before it builds it. What is in this comes out as itself."""

    value: object

    def __deepcopy__(self, memo: object) -> object:
        return self.value
