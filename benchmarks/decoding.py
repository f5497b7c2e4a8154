"""What reading a video costs, in CPU time on one thread: python benchmarks/decoding.py VIDEO..."""

import sys
import time
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
from tabulate import tabulate

from mmfauna_data.frames import Frame, FrameSource
from mmfauna_data.video import open_video

PICKED = 40


def cpu_seconds(frames: Iterable[Frame], form: str) -> float:
    """The time to walk `frames`, asking each for the attribute `form`."""
    start = time.process_time()
    for frame in frames:
        getattr(frame, form)
    return time.process_time() - start


def measure(path: Path) -> dict[str, object]:
    source = FrameSource([path], threads=1)
    pictures = [frame.picture for frame in source.frames()]
    count = len(pictures)
    spread = [pictures[number] for number in np.linspace(0, count - 1, PICKED).astype(int)]
    return {
        "video": f"{path.name}, {pictures[0].width}x{pictures[0].height}, {count} frames",
        "grey, frames/s": round(count / cpu_seconds(source.frames(), "grey")),
        "RGB, frames/s": round(count / cpu_seconds(source.frames(), "pixels")),
        "last frame, s": round(cpu_seconds(source.frames(count - 1), "pixels"), 2),
        f"{PICKED} frames, s": round(cpu_seconds(source.pick(spread), "pixels"), 2),
        "can skip": open_video(path).can_skip,
    }


if __name__ == "__main__":
    cv2.setNumThreads(1)
    print(tabulate([measure(Path(name)) for name in sys.argv[1:]], "keys", "github"))
