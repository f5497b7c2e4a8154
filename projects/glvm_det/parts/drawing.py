"""Pictures of detections with their evidence, and of models.

Evidence for the class is blue, and evidence against it is vermilion.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from glvm_det.features.pyramid import Features
from glvm_det.parts.detector import Detection, Detector
from glvm_det.parts.model import Component, PartModel
from mmfauna_data.boxes import suppress

Colour = tuple[int, int, int]
OBJECT: Colour = (240, 228, 66)
FOR: Colour = (86, 180, 233)
AGAINST: Colour = (255, 104, 40)
_CELL = 10  # pixels on a side of a part's cell
_GAP = 12
_TITLE = 20


class _Mark(NamedTuple):
    box: np.ndarray
    colour: Colour
    label: str
    size: int
    above: bool = False


def draw_detections(
    image: np.ndarray, detections: Sequence[Detection], explained: int = 3
) -> np.ndarray:
    """Draw all boxes on a copy of an RGB image, and the evidence of the best ``explained``.

    A part is labelled with what it added to the margin, and so is the window of the strongest
    negative component. Evidence is left out where it would cover that of a better detection.
    """
    picture = Image.fromarray(image)
    pen = ImageDraw.Draw(picture)
    size = max(11, max(picture.size) // 55)
    boxes = np.reshape([detection.box for detection in detections], (-1, 4))
    apart = suppress(boxes, np.array([d.score for d in detections]), 0.05, "cover", limit=explained)
    marks = [mark for index in apart for mark in _evidence_marks(detections[index], size)]
    marks += [
        _Mark(d.box, OBJECT, f"{d.name} {d.score:.2f}", size * 4 // 3, above=True)
        for d in reversed(detections)
    ]
    for mark in marks:
        _frame(pen, mark.box, mark.colour, mark.size // 6)
    for mark in marks:
        _label(pen, mark)
    return np.array(picture)


def _evidence_marks(detection: Detection, size: int) -> Iterator[_Mark]:
    for part in sorted(detection.evidence.parts, key=lambda part: part.negative):
        yield _Mark(part.box, AGAINST if part.negative else FOR, f"{part.contribution:+.2f}", size)
    if rival := detection.rival:
        yield _Mark(rival.window, AGAINST, f"rival {-rival.score:+.2f}", size)


def _frame(pen: ImageDraw.ImageDraw, box: np.ndarray, colour: Colour, width: int = 2) -> None:
    left, top, right, bottom = box.tolist()
    pen.rectangle((left, top, max(left, right - 1), max(top, bottom - 1)), None, colour, width)


def _label(pen: ImageDraw.ImageDraw, mark: _Mark) -> None:
    """Write above a box's top left corner, or inside its bottom left one."""
    font, height = ImageFont.load_default(mark.size), mark.size + 2
    left, top, _, bottom = mark.box.tolist()
    x, y = max(left, 0), max((top if mark.above else min(bottom, pen.im.size[1])) - height - 1, 0)
    pen.rectangle((x, y, x + font.getlength(mark.label) + 3, y + height), mark.colour)
    pen.text((x + 2, y), mark.label, "black", font)


def draw_model(detector: Detector) -> np.ndarray:
    """Draw a row for each component: its root, its parts, and what it costs to move them.

    HOG filters show their positive weights as edges, and other filters their strength per cell.
    Costs are dark where they are low. Mirror images that are tied to a component are left out.
    """
    features = detector.features
    rows = [
        _component_row(model, component, f"{model.name}: {kind} {index}", colour, features)
        for model in detector.models
        for kind, colour, mixture in (
            ("component", OBJECT, model.components),
            ("negative component", AGAINST, model.negative_components),
        )
        for index, component in enumerate(mixture)
    ]
    picture = Image.new("RGB", (max(row.width for row in rows), sum(row.height for row in rows)))
    top = 0
    for row in rows:
        picture.paste(row, (0, top))
        top += row.height
    return np.array(picture)


def _component_row(
    model: PartModel, component: Component, title: str, colour: Colour, features: Features
) -> Image.Image:
    root_cell = 2 * _CELL
    part_cell = root_cell >> model.part_octave
    root = _grey(features.filter_picture(component.root, root_cell))
    boxes = [np.array([0, 0, *root.size])]
    for part in component.parts:
        (top, left), (rows, columns) = part.anchor, part.shape
        boxes.append(part_cell * np.array([left, top, left + columns, top + rows]))
    start, end = np.min(boxes, axis=0)[:2], np.max(boxes, axis=0)[2:]
    width, height = (end - start + _GAP).tolist()
    row = Image.new("RGB", (max(3 * width + _GAP, 240), height + _TITLE))
    pen = ImageDraw.Draw(row)
    pen.text((_GAP, 3), title, colour, ImageFont.load_default(13))

    def panel(number: int, box: np.ndarray, content: Image.Image, frame: Colour) -> None:
        moved = box + np.tile(np.array([_GAP + number * width, _TITLE]) - start, 2)
        row.paste(content.resize((box[2:] - box[:2]).tolist()), moved[:2].tolist())
        _frame(pen, moved, frame)

    panel(0, boxes[0], root, colour)
    layers = sorted(zip(component.parts, boxes[1:], strict=True), key=lambda pair: pair[0].negative)
    for part, box in layers:
        frame = AGAINST if part.negative else FOR
        down, across = part.costs(model.radius)
        panel(1, box, _grey(features.filter_picture(part.filter, part_cell)), frame)
        panel(2, box, _grey(np.minimum(down[:, None] + across, 1), white=1), frame)
    return row


def _grey(values: np.ndarray, white: float | None = None) -> Image.Image:
    """Draw ``values`` from black at 0 to ``white``, which is by default the highest."""
    white = white or max(values.max(), 1e-12)
    return Image.fromarray((255 * values.clip(0) / white).astype(np.uint8))
