"""Loading a config, and building a Runner from it."""

import argparse
import copy
import itertools
import json
import os
import re
import textwrap
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import mmfauna_runtime.openmmlab  # noqa: F401

from mmengine.config import Config, DictAction

from mmfauna_data.errors import UserError
from mmfauna_data.labels.names import did_you_mean
from mmfauna_runtime.config_errors import RUNNER_KEYS, check_keys, check_numbers
from mmfauna_runtime.runner_adapter import RunnerAdapter

_RUNS = itertools.count()
_PER_MEMBER = re.compile(r"(\d+(?:\.\d+)?) per member")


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
        # MMEngine would announce each environment variable on standard output.
        with _escaped_data_folder(), patch("mmengine.config.config.print_log"):
            config = Config.fromfile(path)
    except Exception as error:  # A config is the user's own Python, and can raise anything.
        raise UserError(f"The config {path} can't be read{_reason(error)}.") from None
    for key, value in (options or {}).items():
        try:
            config.merge_from_dict({key: value})
        except (KeyError, TypeError, AttributeError):
            raise UserError(f"{key} can't be set, as {path} has no such dictionary.") from None
    check_keys(config)
    return config


def build_runner(config: Config, device: str | None = None) -> RunnerAdapter:
    """A Runner for `config`, which must name its `work_dir`. `device` replaces the config's."""
    if not isinstance(config.get("model"), Mapping):
        raise UserError(f"The config {config.filename} has no `model`. Check its `_base_`.")
    config = scaled_for_members(config)
    check_numbers(config)
    # Loggers are global and found by name, so runs that start in the same second would share one.
    name = config.get("experiment_name") or f"{Path(config.work_dir).name}_{next(_RUNS)}"
    config.experiment_name = name
    if device is not None:
        config.device = device
    return RunnerAdapter.from_cfg(config)


def scaled_for_members(config: Config) -> Config:
    """A copy in which a value such as "8 per member" is 8 times `model.head.members`."""
    config = copy.deepcopy(config)
    head = config.model.get("head")
    members = head.get("members", 1) if isinstance(head, Mapping) else 1
    check_numbers(Config({"model": {"head": {"members": members}}}))

    def scale(part: Any) -> None:
        for key, value in part.items():
            if isinstance(value, Mapping):
                scale(value)
            elif isinstance(value, str) and (match := _PER_MEMBER.fullmatch(value)):
                part[key] = members * (int(match[1]) if match[1].isdigit() else float(match[1]))

    scale(config)
    return config


def tool_parser(description: str | None) -> argparse.ArgumentParser:
    """OpenMMLab's usual flags, for the scripts in `tools/`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("config", type=Path)
    parser.add_argument("--work-dir", help="where results go (default: work_dirs/CONFIG)")
    parser.add_argument("--cfg-options", nargs="+", action=OptionsAction, metavar="K=V")
    parser.add_argument("--device", help="cpu, cuda, cuda:N or mps (default: a GPU that works)")
    parser.add_argument("--launcher", choices=["none", "pytorch", "slurm", "mpi"], default="none")
    parser.add_argument("--local-rank", "--local_rank", default="0", help=argparse.SUPPRESS)
    return parser


def tool_config(args: argparse.Namespace) -> Config:
    """The config that `tool_parser`'s arguments describe."""
    os.environ.setdefault("LOCAL_RANK", args.local_rank)
    config = load_config(args.config, args.cfg_options)
    for key in args.cfg_options or ():
        if (top := key.partition(".")[0]) not in RUNNER_KEYS:
            advice = did_you_mean(top, RUNNER_KEYS) or " Give it in full, as train_cfg.base.epochs."
            raise UserError(f"--cfg-options sets {key}, which a run does not read.{advice}")
    config.launcher = args.launcher
    config.work_dir = args.work_dir or config.get("work_dir") or f"work_dirs/{args.config.stem}"
    return config


class OptionsAction(DictAction):
    """`--cfg-options`, where a malformed pair is a usage error."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        try:
            super().__call__(parser, namespace, values, option_string)
        except (ValueError, AssertionError):
            parser.error(f"--cfg-options takes KEY=VALUE pairs, not {' '.join(values)}")


@contextmanager
def _escaped_data_folder() -> Iterator[None]:
    """MMEngine pastes $MMFAUNA_DATA into a config's source, as the replacement of `re.sub`.

    So a backslash or a quote is escaped twice. An empty value counts as none.
    """
    folder = os.environ.pop("MMFAUNA_DATA", None)
    if folder:
        literal = json.dumps(os.path.expanduser(folder), ensure_ascii=False)[1:-1]  # noqa: PTH111
        os.environ["MMFAUNA_DATA"] = literal.replace("'", "\\'").replace("\\", "\\\\")
    try:
        yield
    finally:
        if folder is not None:
            os.environ["MMFAUNA_DATA"] = folder


def _reason(error: Exception) -> str:
    """The place and the cause of a failure to read a config."""
    if isinstance(error, UnicodeDecodeError) or "U+FEFF" in str(error):
        return ". Save it as UTF-8, without a byte-order mark"
    cause: BaseException = error
    while isinstance(cause, ImportError) and cause.__context__:  # MMEngine wraps it twice.
        cause = cause.__context__
    in_config = [f for f in traceback.extract_tb(error.__traceback__) if f.name == "<module>"]
    place = f" at line {in_config[0].lineno} of {in_config[0].filename}" if in_config else ""
    return f"{place} ({type(cause).__name__}: {textwrap.shorten(str(cause), 300)}). Correct it"
