"""MMFauna: animal poses and detectors from a folder of labelled frames.

Each function loads its libraries on first use, so that importing the package is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mmfauna.detection import detect as detect
    from mmfauna.detection import open_detector as open_detector
    from mmfauna.detection.learn import learn_detector as learn_detector
    from mmfauna.inference.finders.search import Search as Search
    from mmfauna.inference.folder import predict_folder as predict_folder
    from mmfauna.inference.live import LiveTracker as LiveTracker
    from mmfauna.inference.predict import predict as predict
    from mmfauna.inference.suggest import suggest as suggest
    from mmfauna.pose.check import check as check
    from mmfauna.pose.evaluate import evaluate as evaluate
    from mmfauna.pose.export import export as export
    from mmfauna.pose.info import info as info
    from mmfauna.pose.info import prune as prune
    from mmfauna.pose.info import remove_species as remove_species
    from mmfauna.pose.info import rename_species as rename_species
    from mmfauna.pose.info import restore as restore
    from mmfauna.pose.learn import learn as learn
    from mmfauna.pose.select import select as select
    from mmfauna_data.errors import UserError as UserError
    from mmfauna_data.labels import read_labels as read_labels

_HOMES = {
    "LiveTracker": "mmfauna.inference.live",
    "Search": "mmfauna.inference.finders.search",
    "UserError": "mmfauna_data.errors",
    "check": "mmfauna.pose.check",
    "detect": "mmfauna.detection",
    "evaluate": "mmfauna.pose.evaluate",
    "export": "mmfauna.pose.export",
    "info": "mmfauna.pose.info",
    "learn": "mmfauna.pose.learn",
    "learn_detector": "mmfauna.detection.learn",
    "open_detector": "mmfauna.detection",
    "predict": "mmfauna.inference.predict",
    "predict_folder": "mmfauna.inference.folder",
    "prune": "mmfauna.pose.info",
    "read_labels": "mmfauna_data.labels",
    "remove_species": "mmfauna.pose.info",
    "rename_species": "mmfauna.pose.info",
    "restore": "mmfauna.pose.info",
    "select": "mmfauna.pose.select",
    "suggest": "mmfauna.inference.suggest",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mmfauna' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
