"""MMFauna: animal poses and detectors from a folder of labelled frames.

Each function loads its libraries on first use, so that importing the package is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mmfauna.describing import info, restore
    from mmfauna.evaluating import evaluate
    from mmfauna.learning import learn
    from mmfauna.prediction import predict
    from mmfauna_runtime.errors import UserError

__all__ = ["UserError", "evaluate", "info", "learn", "predict", "restore"]

_HOMES = {
    "UserError": "mmfauna_runtime.errors",
    "evaluate": "mmfauna.evaluating",
    "info": "mmfauna.describing",
    "learn": "mmfauna.learning",
    "predict": "mmfauna.prediction",
    "restore": "mmfauna.describing",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mmfauna' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
