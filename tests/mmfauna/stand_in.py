"""An estimator for tests, in a module of its own so that spawned processes can import it."""

import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mmfauna.inference.job import Settings
from mmfauna.results import Pose
from mmfauna_data.cores import usable_cores
from mmfauna_data.labels import Skeleton


class SpotEstimator:
    """Its mouse is the bright spot. A pose depends on the frame's place in its block.

    It adds a line to ``blocks.log`` for each block, with its process, cores and first frame. It
    stops before the block of frame N if there is a file ``interrupt-N``, ``kill-N`` or ``wait-N``.
    """

    block_length = 8
    fast = True

    def __init__(self):
        self.skeletons = {"mouse": Skeleton(("Nose", "Tail"), (("Nose", "Tail"),))}

    def estimate(self, frames):
        for place, frame in enumerate(frames):
            if not place:
                begin_block(frame.number)
            bright = np.argwhere(frame.grey > 128)
            if not len(bright):
                yield []
                continue
            centre = bright.mean(axis=0)[::-1]
            yield [
                Pose(
                    species="mouse",
                    box=np.float32([*centre - 9, *centre + 9]),
                    keypoints=np.float32([centre, np.add(centre, [0, 4 + place / 10])]),
                    scores=np.float32([0.9, 0.8]),
                )
            ]


def begin_block(number):
    if Path(f"interrupt-{number}").exists():
        raise KeyboardInterrupt
    if Path(f"kill-{number}").exists():
        os.kill(os.getpid(), signal.SIGKILL)
    with Path("blocks.log").open("a") as log:
        print(os.getpid(), usable_cores(), number, file=log)
    while Path(f"wait-{number}").exists():
        time.sleep(0.01)


@dataclass(frozen=True)
class SpotSettings(Settings):
    """Settings whose model is `SpotEstimator`, at the step that ``model/step`` names."""

    @property
    def model_record(self):
        step = (self.model / "step").read_text()
        return {"name": "model", "step": int(step), "networks": {"footage/mouse": step}}

    def open_estimator(self):
        return SpotEstimator()
