"""Registers the plugin with MMDetection: the target of a config's ``custom_imports``."""

import glvm_det.datasets.registered
import glvm_det.engine.loop
import glvm_det.evaluation.metric
import glvm_det.models.backbones
import glvm_det.models.checkpoints
import glvm_det.models.part_detector  # noqa: F401
