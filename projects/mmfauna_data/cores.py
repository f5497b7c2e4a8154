"""How many cores a command may use."""

import os
from collections.abc import Iterator
from contextlib import contextmanager


def usable_cores() -> int:
    """The cores that this process may run on, and no more than ``OMP_NUM_THREADS``."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if limit.isdecimal() and int(limit) > 0:
        return min(cores or 1, int(limit))
    return cores or 1


@contextmanager
def opencv_within_cores() -> Iterator[None]:
    """Hold OpenCV to `usable_cores`, as it does not read ``OMP_NUM_THREADS``."""
    import cv2

    before = cv2.getNumThreads()
    cv2.setNumThreads(min(before, usable_cores()))
    try:
        yield
    finally:
        cv2.setNumThreads(before)
