"""MMFauna: animal poses and detectors from a folder of labelled frames.

Each function loads its libraries on first use, so that importing the package is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from inc_animal_pose.labels import read_labels as read_labels
    from mmfauna.describing import info as info
    from mmfauna.describing import restore as restore
    from mmfauna.detection import detect as detect
    from mmfauna.detection import open_detector as open_detector
    from mmfauna.detector_learning import learn_detector as learn_detector
    from mmfauna.evaluating import evaluate as evaluate
    from mmfauna.exporting import export as export
    from mmfauna.finders.choosing import Search as Search
    from mmfauna.learning import learn as learn
    from mmfauna.prediction import predict as predict
    from mmfauna.selecting import select as select
    from mmfauna.suggestion import suggest as suggest
    from mmfauna_runtime.errors import UserError as UserError

_HOMES = {
    "Search": "mmfauna.finders.choosing",
    "UserError": "mmfauna_runtime.errors",
    "detect": "mmfauna.detection",
    "evaluate": "mmfauna.evaluating",
    "export": "mmfauna.exporting",
    "info": "mmfauna.describing",
    "learn": "mmfauna.learning",
    "learn_detector": "mmfauna.detector_learning",
    "open_detector": "mmfauna.detection",
    "predict": "mmfauna.prediction",
    "read_labels": "inc_animal_pose.labels",
    "restore": "mmfauna.describing",
    "select": "mmfauna.selecting",
    "suggest": "mmfauna.suggestion",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mmfauna' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
