"""Generated pictures of a target, and of a look-alike that differs only by a mark that moves."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from mmfauna_data.files import write_json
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
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for index in range(count):
        picture = Image.fromarray(random.integers(150, 170, (_HEIGHT, 2 * _CELL), np.uint8))
        for place, label in enumerate(random.permutation(2).tolist()):
            x, y = (random.integers(-6, 7, 2) + np.array([2 * place + 1, 1]) * _CELL // 2).tolist()
            _draw_animal(ImageDraw.Draw(picture), x, y, CLASSES[label] == "marked", random)
            box = [x - _BODY, y - _BODY, 2 * _BODY, 2 * _BODY]
            annotations.append(
                {"id": len(annotations), "image_id": index, "category_id": label, "bbox": box}
            )
        images.append({"id": index, "file_name": f"{index:04}.png"})
        write_image(folder / images[-1]["file_name"], np.array(picture.convert("RGB")))
    categories = [{"id": label, "name": name} for label, name in enumerate(CLASSES)]
    path = folder / "labels.json"
    write_json(path, {"images": images, "annotations": annotations, "categories": categories})
    return path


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
