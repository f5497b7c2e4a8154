"""Loading configs, and building MMEngine's Runner from them."""

import copy
import io
import itertools
from collections.abc import Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

from mmengine.config import Config

from mmfauna_data.errors import UserError
from mmfauna_runtime.runner_adapter import RunnerAdapter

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


def build_runner(config: Config, device: str | None = None) -> RunnerAdapter:
    """A Runner for `config`, which must name its `work_dir`. `device` replaces the config's."""
    # Loggers are global and found by name, so runs that start in the same second would share one.
    name = config.get("experiment_name") or f"{Path(config.work_dir).name}_{next(_RUNS)}"
    config = copy.deepcopy(config)
    config.experiment_name = name
    if device is not None:
        config.device = device
    return RunnerAdapter.from_cfg(config)
