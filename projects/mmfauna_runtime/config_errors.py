"""Slips in a config, as messages that name the key.

The checks find those that would be ignored in silence, or would fail only after training.
`explaining_config` words the errors that the others cause.
"""

import inspect
import os
import re
import sysconfig
import textwrap
import traceback
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from types import FrameType
from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

from mmengine.config import Config
from mmengine.registry import DATASETS, HOOKS, LOOPS, OPTIMIZERS, Registry, build_from_cfg
from mmengine.runner import Runner
from torch.utils.data import DataLoader

from mmfauna_data.errors import UserError, is_out_of_memory
from mmfauna_data.labels.names import did_you_mean

#: The top-level keys that a Runner reads. A config may hold any other variables too.
RUNNER_KEYS = {
    *inspect.signature(Runner).parameters,
    *("custom_imports", "device", "model_wrapper_cfg", "find_unused_parameters", "sync_bn"),
    *("compile", "activation_checkpointing", "efficient_conv_bn_eval"),
} - {"cfg"}
_LOADER_KEYS = {*inspect.signature(DataLoader).parameters, "num_batch_per_epoch"}
_TEST_KEYS = ("flip_test", "flip_mode", "shift_heatmap", "output_heatmaps", "mirror_features")
_DEFAULT_HOOKS = (
    "runtime_info",
    "timer",
    "sampler_seed",
    "logger",
    "param_scheduler",
    "checkpoint",
)

#: Keys that hold numbers, by how their dotted name ends: the type, the least and the most.
_NUMBERS: dict[str, tuple[type, float, float]] = {
    "randomness.seed": (int, 0, 2**32 - 1),
    "memory.size": (int, 0, float("inf")),
    "memory.fraction": (float, 0, 1),
    "replay_share": (float, 0, 0.99),
    **dict.fromkeys(("batch_size", "views", "members"), (int, 1, float("inf"))),
    **dict.fromkeys(("epochs", "min_iters", "min_views", "num_workers"), (int, 0, float("inf"))),
    **dict.fromkeys(("lr", "weight_decay", "strength"), (float, 0, float("inf"))),
}
_OUR_CODE = (str(Path(__file__).parents[1]), sysconfig.get_path("stdlib"), "<")


def check_variables(config: Config, known: Collection[str]) -> None:
    """Raise for a top-level variable that is never used, and is nearly one of the `known` keys."""
    for key in config.keys() - known:
        is_used = len(re.findall(rf"\b{re.escape(key)}\b", config.text or "")) > 1
        if not is_used and (near := get_close_matches(key, known, n=1, cutoff=0.8)):
            raise UserError(
                f"{_name(config)} sets {key}, which nothing reads. Did you mean {near[0]!r}?"
            )


def check_keys(config: Config) -> None:
    """Raise for a key that nothing would read, because it is misspelt."""
    check_variables(config, RUNNER_KEYS)
    source = _name(config)
    scope = config.get("default_scope")
    _check_arguments(config.get("train_cfg"), LOOPS, scope, f"{source}, in train_cfg,")
    for name in ("train_dataloader", "val_dataloader", "test_dataloader"):
        if isinstance(loader := config.get(name), Mapping):
            _check_names(loader, _LOADER_KEYS, f"{source}, in {name},")
            _check_arguments(
                loader.get("dataset"), DATASETS, scope, f"{source}, in {name}.dataset,"
            )
    _check_optimisers(config.get("optim_wrapper"))
    model = config.get("model")
    if scope == "mmpose" and isinstance(model, Mapping) and model.get("test_cfg"):
        near = [key for key in model["test_cfg"] if get_close_matches(key, _TEST_KEYS, cutoff=0.8)]
        _check_names(near, _TEST_KEYS, f"{source}, in model.test_cfg,")
    if isinstance(hooks := config.get("default_hooks"), Mapping):
        _check_hooks(hooks, scope, source)


def check_numbers(config: Config) -> None:
    """Raise if a count, a rate or the seed is of the wrong type or out of range."""
    for place, part in _dictionaries({key: config.get(key) for key in RUNNER_KEYS}):
        for key, value in part.items():
            name = f"{place}.{key}"
            rule = next((r for end, r in _NUMBERS.items() if f".{name}".endswith(f".{end}")), None)
            if rule is None or value is None:
                continue
            kind, low, high = rule
            if type(value) not in (kind, int) or not low <= value <= high:
                wanted = "a whole number" if kind is int else "a number"
                limits = f"of {low} or more" if high == float("inf") else f"from {low} to {high}"
                what = "The seed" if key == "seed" else f"The config's {name}"
                raise UserError(f"{what} is {value!r}. Give {wanted} {limits}.")


@contextmanager
def explaining_config(config: Config) -> Iterator[None]:
    """Turn what a wrong type, key or value raises in a run into a `UserError`.

    An error in the user's own code keeps its traceback, and so does any with MMFAUNA_LOG=DEBUG.
    """
    try:
        yield
    except (UserError, OSError):
        raise
    except Exception as error:
        frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
        is_debugging = os.environ.get("MMFAUNA_LOG") == "DEBUG"
        if is_debugging or any(map(_is_users_code, frames[1:])) or is_out_of_memory(error):
            raise
        raise UserError(_explanation(error, frames, config)) from error


def _explanation(error: Exception, frames: list[FrameType], config: Config) -> str:
    reason = textwrap.shorten(f"{type(error).__name__}: {error}", 300).rstrip(".")
    builds = [frame.f_locals for frame in frames if frame.f_code is build_from_cfg.__code__]
    if not builds or "obj_type" not in builds[-1]:
        return (
            f"The run stopped in {frames[-1].f_code.co_qualname} ({reason}). Check the values that "
            "you changed in the config. MMFAUNA_LOG=DEBUG shows the traceback."
        )
    part, registry, kind = (builds[-1][name] for name in ("cfg", "registry", "obj_type"))
    used = {key: config.get(key) for key in sorted(RUNNER_KEYS)}
    place = next((name for name, found in _dictionaries(used) if found == part), kind)
    if builds[-1].get("obj_cls") is None:
        return _no_such_type(str(kind), place, registry)
    if unexpected := re.search(r"unexpected keyword argument '(\w+)'", str(error)):
        key = unexpected[1]
        place = next((name for name, found in _dictionaries(part, place) if key in found), place)
        advice = did_you_mean(key, _parameters(builds[-1]["obj_cls"])) or " Correct or remove it."
        return f"The config has an unknown key {key!r} in {place}.{advice}"
    return f"The config's {place} can't be built ({reason}). Check its values."


def _no_such_type(kind: str, place: str, registry: Registry) -> str:
    advice = did_you_mean(kind, _registered(registry)) or " Check it, and custom_imports."
    return f"The config names the type {kind!r} in {place}, and there is no such type.{advice}"


def _name(config: Config) -> str:
    return f"The config {config.filename}" if config.filename else "The config"


def _is_users_code(frame: FrameType) -> bool:
    file = frame.f_code.co_filename
    return not file.startswith(_OUR_CODE) and "-packages" not in file and Path(file).is_file()


def _check_optimisers(optim_wrapper: object) -> None:
    """MMEngine looks an optimiser up without checking the result."""
    for place, part in _dictionaries(optim_wrapper, "optim_wrapper"):
        kind = str(part.get("type", "SGD")).rpartition(".")[2]
        is_optimiser = place.endswith(".optimizer") and kind.isidentifier()
        if is_optimiser and kind not in _registered(OPTIMIZERS):
            raise UserError(_no_such_type(kind, place, OPTIMIZERS))


def _check_hooks(hooks: Mapping[str, Any], scope: str | None, source: str) -> None:
    for name, hook in hooks.items():
        if isinstance(hook, Mapping) and "type" not in hook and name not in _DEFAULT_HOOKS:
            advice = did_you_mean(name, hooks.keys() - {name}) or " Give it one."
            raise UserError(f"{source} has a hook {name!r} with no type.{advice}")
        _check_arguments(hook, HOOKS, scope, f"{source}, in default_hooks.{name},")


def _check_arguments(part: object, registry: Registry, scope: str | None, where: str) -> None:
    """`learn` passes on only the keys that it knows, so these would not fail when built."""
    if not isinstance(part, Mapping) or not isinstance(part.get("type"), str):
        return
    if kind := registry.children.get(scope, registry).module_dict.get(part["type"]):
        known = _parameters(kind) | {"type"}
        if inspect.getfullargspec(kind).varkw:  # It may pass unknown keys on to another class.
            part = [key for key in part if get_close_matches(key, known, cutoff=0.8)]
        _check_names(part, known, where)


def _check_names(keys: Collection[str], known: Collection[str], where: str) -> None:
    for key in keys:
        if key not in known and not key.startswith("_"):
            advice = did_you_mean(key, known) or " Correct or remove it."
            raise UserError(f"{where} has an unknown key {key!r}.{advice}")


def _parameters(kind: Any) -> set[str]:
    """The named arguments of a class's constructor, and of its base classes'."""
    constructors = [base.__init__ for base in getattr(kind, "__mro__", ())]
    return {name for init in constructors for name in inspect.signature(init).parameters} - {"self"}


def _registered(registry: Registry) -> set[str]:
    """The names in a registry, and in those of the same kind in other packages."""
    root = registry.root
    return {name for one in (root, *root.children.values()) for name in one.module_dict}


def _dictionaries(node: object, place: str = "") -> Iterator[tuple[str, Mapping[str, Any]]]:
    """Every dictionary within `node`, with its dotted name."""
    if isinstance(node, Mapping):
        yield place, node
        for key, child in node.items():
            yield from _dictionaries(child, f"{place}.{key}" if place else str(key))
    elif isinstance(node, list | tuple):
        for index, child in enumerate(node):
            yield from _dictionaries(child, f"{place}.{index}")
