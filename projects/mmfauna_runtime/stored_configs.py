"""Guards for configs that were stored as data, and may come from someone else."""

import sys
from collections.abc import Mapping
from importlib.util import find_spec

from mmfauna_data.errors import UserError

_REACHES_OUTSIDE = (
    "init_cfg",
    "pretrained",
    "from_file",
    "custom_imports",
    "teacher_cfg",
    "student_cfg",
)


def check_types(config: object, source: object = "A stored config") -> None:
    """Raise unless building `config` can only call registered classes, and loads no other file.

    MMEngine imports a `type` such as `os.system` or `antigravity`, and the scope in `_scope_`.
    """
    if isinstance(config, Mapping):
        kind = config.get("type", "Absent")
        name = str(kind).removeprefix("mmpose.").removeprefix("mmdet.")
        is_class = name.isidentifier() and not (name in sys.modules or find_spec(name))
        if not is_class or config.get("_scope_") not in (None, "mmpose", "mmdet"):
            raise UserError(f"{source} names {kind!r}, not a registered class. Do not use it.")
        for key in _REACHES_OUTSIDE:
            if config.get(key):
                raise UserError(f"{source} loads other files through {key!r}. Do not use it.")
        config = list(config.values())
    if isinstance(config, list | tuple):
        for item in config:
            check_types(item, source)


def self_contained(config: object) -> object:
    """`config` as plain JSON data, without the keys that fetch initial weights."""
    if isinstance(config, Mapping):
        return {k: self_contained(v) for k, v in config.items() if k not in _REACHES_OUTSIDE}
    if isinstance(config, list | tuple):
        return [self_contained(item) for item in config]
    return config
