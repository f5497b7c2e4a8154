"""Registers everything with MMPose. Name this module in a config's `custom_imports`."""

import importlib
import pkgutil

import mmfauna_runtime.openmmlab

import mmfauna_runtime.backbones
import mmfauna_runtime.pose_visualiser  # noqa: F401

for _name in ("datasets", "engine", "evaluation", "memory", "methods", "models", "transforms"):
    _package = importlib.import_module(f"inc_animal_pose.{_name}")
    for _module in pkgutil.iter_modules(_package.__path__, f"{_package.__name__}."):
        importlib.import_module(_module.name)
