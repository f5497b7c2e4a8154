"""The settings of the whole process that MMEngine's Runner changes."""

import multiprocessing
import random
from collections import OrderedDict
from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

import cv2
import numpy as np
import torch
from mmengine.device import utils as mmengine_device
from mmengine.logging import MessageHub, MMLogger
from mmengine.registry import DefaultScope
from mmengine.visualization import Visualizer

#: MMEngine keeps every instance of these in a global table, and the newest is the current one.
_MANAGERS: tuple[Any, ...] = (DefaultScope, MMLogger, MessageHub, Visualizer)


class ProcessState:
    """A snapshot, taken when it is made."""

    def __init__(self) -> None:
        self._start_method = multiprocessing.get_start_method(allow_none=True)
        self._opencv_threads = cv2.getNumThreads()
        self._python_random = random.getstate()
        self._numpy_random = np.random.get_state()
        self._torch_random = torch.get_rng_state()
        self._cudnn = torch.backends.cudnn.benchmark, torch.backends.cudnn.deterministic
        self._deterministic = torch.are_deterministic_algorithms_enabled()
        self._device_type = mmengine_device.DEVICE
        self._instances = {manager: OrderedDict(manager._instance_dict) for manager in _MANAGERS}

    def restore(self) -> None:
        """Put the process back as it was at the snapshot."""
        multiprocessing.set_start_method(self._start_method, force=True)
        cv2.setNumThreads(self._opencv_threads)
        random.setstate(self._python_random)
        np.random.set_state(self._numpy_random)
        torch.set_rng_state(self._torch_random)
        torch.backends.cudnn.benchmark, torch.backends.cudnn.deterministic = self._cudnn
        if torch.are_deterministic_algorithms_enabled() != self._deterministic:
            torch.use_deterministic_algorithms(self._deterministic)  # Its first call is slow.
        mmengine_device.DEVICE = self._device_type
        for manager, instances in self._instances.items():
            manager._instance_dict = OrderedDict(instances)
