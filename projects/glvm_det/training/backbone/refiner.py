"""Training a class's ``BoxRefiner``, on its own detections and on jittered labels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from glvm_det.parts.refiner import (
    MIRRORED_EDGES,
    BoxRefiner,
    grids_around,
    mirrored_grids,
    reaches,
)
from mmfauna_data.boxes import box_iou, clip_boxes
from mmfauna_data.progress import progress
from mmfauna_runtime.muon import MuonAdamW

#: A box is taught to reach the object that it overlaps most, if their IoU is over this.
LEAST_OVERLAP = 0.25
_STARTS_PER_STEP, _BOXES_PER_START = 16, 2
_SMALLEST_BOX = 4
_LEARNING_RATE, _WARM_UP_STEPS = 0.02, 10


class Start(NamedTuple):
    """A box to jitter, in an image with a (rows, columns, C) map and (N, 4) objects of one kind."""

    cells: np.ndarray
    size: tuple[int, int]
    box: np.ndarray
    objects: np.ndarray


class Source(NamedTuple):
    """Starts, their share of each step, and the range of their edges' jitter, in box sizes."""

    starts: Sequence[Start]
    share: float
    jitter: tuple[float, float]


def fit_refiner(
    sources: Sequence[Source], mirror: np.ndarray, steps: int, seed: int
) -> dict[str, np.ndarray]:
    """Give ``PartModel.refiner``. The shares of empty sources go to the others."""
    sources = [source for source in sources if source.starts]
    shares = np.array([source.share for source in sources])
    random = np.random.default_rng(seed)
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.default_generator.manual_seed(seed)
        refiner = BoxRefiner(len(mirror))
        optimiser = MuonAdamW(refiner.parameters(), convolutions=True, weight_decay=0.1)
        for step in progress(range(steps), "Refining boxes"):
            drawn = random.choice(len(sources), _STARTS_PER_STEP, p=shares / shares.sum())
            examples = [_examples(sources[index], mirror, random) for index in drawn]
            grids, targets = map(torch.cat, zip(*examples, strict=True))
            rate = min((step + 1) / _WARM_UP_STEPS, 1 - step / steps)
            optimiser.param_groups[0]["lr"] = _LEARNING_RATE * rate
            optimiser.zero_grad()
            (refiner(grids) - targets).abs().sum(1).mean().backward()
            optimiser.step()
    return refiner.weights()


def _examples(
    source: Source, mirror: np.ndarray, random: np.random.Generator
) -> tuple[torch.Tensor, torch.Tensor]:
    """Give the grids and the targets of jittered copies of a random start, perhaps mirrored."""
    cells, (height, width), box, objects = source.starts[int(random.integers(len(source.starts)))]
    spreads = random.uniform(*source.jitter, (_BOXES_PER_START, 1))
    moves = spreads * random.normal(size=(_BOXES_PER_START, 4)).clip(-2, 2)
    boxes = clip_boxes(box + moves * np.tile(box[2:] - box[:2], 2), width=width, height=height)
    boxes[:, 2:] = np.maximum(boxes[:, 2:], boxes[:, :2] + _SMALLEST_BOX)
    boxes[box_iou(boxes, objects).max(axis=1) <= LEAST_OVERLAP] = box
    nearest = objects[box_iou(boxes, objects).argmax(axis=1)]
    grids = grids_around(cells, (height, width), boxes)
    targets = torch.tensor(reaches(boxes, nearest).clip(-0.2, 1.05)).float()
    if random.random() < 0.5:
        return mirrored_grids(grids, mirror), targets[:, MIRRORED_EDGES]
    return grids, targets
