"""Registers everything with MMPose. Name this module in a config's `custom_imports`."""

import mmfauna_runtime.pose_visualiser  # noqa: F401
from inc_animal_pose.registry import register

register("datasets", "engine", "evaluation", "footage", "memory", "methods", "models", "transforms")
