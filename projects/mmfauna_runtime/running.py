"""Loading configs, and building MMEngine's Runner from them."""

import copy
import io
import itertools
import logging
import os
import sys
import textwrap
from collections.abc import Mapping
from contextlib import redirect_stdout
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

import torch
from mmengine.config import Config
from mmengine.device import get_device
from mmengine.logging import MMLogger
from mmengine.model import MMDistributedDataParallel
from mmengine.runner import BaseLoop, Runner
from torch import nn

from mmfauna_data.errors import UserError

_RUNS = itertools.count()


def shipped_config(name: str) -> Path:
    """The path of `configs/<name>`, in the wheel or in a checkout."""
    package = Path(__file__).parent
    packaged = package / "configs"
    return (packaged if packaged.is_dir() else package.parents[1] / "configs") / name


def load_config(path: str | Path, options: Mapping[str, Any] | None = None) -> Config:
    """Read a config and apply dotted `options`. `configs/...` also finds a shipped one."""
    path = Path(path)
    if not path.is_file() and path.parts[:1] == ("configs",):
        path = shipped_config(str(path.relative_to("configs")))
    if not path.is_file():
        raise UserError(f"The config {path} does not exist. Check the path.")
    try:
        with redirect_stdout(io.StringIO()):  # MMEngine announces each environment variable.
            config = Config.fromfile(path)
    except SyntaxError as error:
        raise UserError(f"The config {path} is not valid Python: {error}") from None
    config.merge_from_dict(dict(options or {}))
    return config


class QuietRunner(Runner):
    """MMEngine's Runner with its log kept to the log file, and with ranks that may be CPUs."""

    def setup_env(self, env_cfg: dict[str, Any]) -> None:
        # MMEngine's launchers select a GPU even where there is none.
        needs_gloo = self.launcher == "pytorch" and not torch.cuda.is_available()
        if needs_gloo and not torch.distributed.is_initialized():
            torch.distributed.init_process_group("gloo")
        super().setup_env(env_cfg)

    def wrap_model(self, model_wrapper_cfg: dict[str, Any] | None, model: nn.Module) -> Any:
        if self.distributed and not any(weight.requires_grad for weight in model.parameters()):
            return model.to(get_device())  # As a part detector, which torch refuses to wrap.
        if self.distributed and not torch.cuda.is_available():
            return MMDistributedDataParallel(
                module=model,
                broadcast_buffers=False,
                find_unused_parameters=self.cfg.get("find_unused_parameters", False),
            )
        return super().wrap_model(model_wrapper_cfg, model)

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
        """Load weights. Training may start from part of a model, but a test needs all of it."""
        kwargs.setdefault("strict", not isinstance(self._train_loop, BaseLoop))
        try:
            with redirect_stdout(io.StringIO()) as remarks:
                checkpoint = super().load_checkpoint(filename, *args, **kwargs)
        except (RuntimeError, EOFError, UnpicklingError) as error:
            reason = "it holds more than weights" if isinstance(error, UnpicklingError) else error
            raise UserError(
                f"The checkpoint {filename} is damaged, or is of another model "
                f"({textwrap.shorten(str(reason), 300)}). Check the file and the config."
            ) from None
        self.logger.info(remarks.getvalue())
        return checkpoint

    def _log_env(self, env_cfg: dict[str, Any]) -> None:
        """Skip the survey of compilers, which is slow. The config is in the work folder."""


def build_runner(config: Config) -> Runner:
    """A quiet Runner for `config`, which must name its `work_dir`."""
    # Loggers are global and found by name, so runs that start in the same second would share one.
    name = config.get("experiment_name") or f"{Path(config.work_dir).name}_{next(_RUNS)}"
    config = copy.deepcopy(config)
    config.experiment_name = name
    return QuietRunner.from_cfg(config)
