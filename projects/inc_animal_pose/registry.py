"""The kinds of part that this plugin adds to MMEngine's registries."""

import pkgutil
from importlib import import_module

import mmfauna_runtime.openmmlab

from mmengine.registry import Registry

import mmfauna_runtime.backbones
import mmfauna_runtime.muon  # noqa: F401

#: How a step is learned: subclasses of `methods.base.Method`.
METHODS = Registry("continual-learning method", scope="mmpose")
#: Which animals are remembered: subclasses of `memory.selectors.Selector`.
SELECTORS = Registry("exemplar selector", scope="mmpose")


def register(*packages: str) -> None:
    """Import every module of these packages of the plugin, which registers their classes."""
    for name in packages:
        package = import_module(f"inc_animal_pose.{name}")
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            import_module(module.name)
