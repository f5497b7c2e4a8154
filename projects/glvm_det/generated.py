"""Generated pictures of a target, and of a look-alike that differs only by a mark that moves."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from glvm_det.datasets.coco import write_coco_boxes
from glvm_det.datasets.labelled import LabelledBox, LabelledImage
from mmfauna_data.images import write_image

CLASSES = ("plain", "marked")
_HEIGHT, _CELL = 104, 96
_BODY = 36
_MARK, _MARK_RANGE = 10, 14


def write_lookalikes(folder: Path, count: int, seed: int = 0) -> Path:
    """Draw ``count`` pictures of two animals each into a folder, and give their COCO file.

    Both classes have the same body and a coat of random strokes. A marked one also has a ring.
    """
    random = np.random.default_rng(seed)
    images = []
    for index in range(count):
        picture = Image.fromarray(random.integers(150, 170, (_HEIGHT, 2 * _CELL), np.uint8))
        boxes = []
        for place, label in enumerate(random.permutation(2).tolist()):
            dx, dy = random.integers(-6, 7, 2).tolist()
            x, y = place * _CELL + _CELL // 2 + dx, _CELL // 2 + dy
            _draw_animal(ImageDraw.Draw(picture), x, y, CLASSES[label] == "marked", random)
            boxes.append(LabelledBox(CLASSES[label], (x - _BODY, y - _BODY, x + _BODY, y + _BODY)))
        path = folder / f"{index:04}.png"
        write_image(path, np.array(picture.convert("RGB")))
        images.append(LabelledImage.of(path, boxes))
    write_coco_boxes(folder / "labels.json", images)
    return folder / "labels.json"


def _draw_animal(
    draw: ImageDraw.ImageDraw, x: int, y: int, marked: bool, random: np.random.Generator
) -> None:
    draw.rounded_rectangle((x - _BODY, y - _BODY, x + _BODY, y + _BODY), 14, fill=60)
    for _ in range(random.integers(25, 50)):
        centre, angle = random.uniform(-27, 27, 2) + np.array([x, y]), random.uniform(0, np.pi)
        half = 6 * np.array([np.cos(angle), np.sin(angle)])
        draw.line([*(centre - half), *(centre + half)], fill=230, width=2)
    if marked:
        x, y = (random.integers(-_MARK_RANGE, _MARK_RANGE + 1, 2) + np.array([x, y])).tolist()
        draw.circle((x, y), _MARK, fill=60, outline=230, width=4)
