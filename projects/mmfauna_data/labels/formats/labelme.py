"""Read LabelMe's own JSON, one file for each image. AnyLabeling writes it too.

A point's label is its keypoint, and the label of a rectangle, polygon or circle is the species.
"""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmfauna_data.errors import UserError
from mmfauna_data.files import read_json
from mmfauna_data.images import decode_image
from mmfauna_data.labels.formats.shapes import Shape, assemble, named_point, outline_box
from mmfauna_data.labels.model import Labels
from mmfauna_data.labels.notes import Notes
from mmfauna_data.labels.parsing import coordinates, image_size_of, located, well_formed
from mmfauna_data.paths import locate_files
from mmfauna_data.pictures import Picture

_OUTLINES = ("rectangle", "polygon", "rotation", "oriented_rectangle", "mask")


@dataclass(frozen=True)
class EmbeddedPicture(Picture):
    """The copy of an image that the LabelMe file at `path` holds."""

    def read(self) -> NDArray[np.uint8]:
        with well_formed(self.path):
            return decode_image(base64.b64decode(read_json(self.path)["imageData"]), "imageData")


def is_labelme(content: Any) -> bool:
    """Whether parsed JSON is LabelMe's."""
    return isinstance(content, dict) and "shapes" in content and "imagePath" in content


def read_labelme(source: Path, files: Sequence[Path], images: Path | None) -> Labels:
    """Read `files`, which are `source` itself or the JSON files in that folder."""
    drawn: dict[Picture, list[Shape]] = {}
    notes = Notes()
    for path in files:
        content = read_json(path)
        if not is_labelme(content):
            notes.add("JSON files that are not LabelMe's, left out", path.name)
            continue
        with well_formed(path):
            picture = _picture(path, content, source if source.is_dir() else path.parent, images)
            drawn[picture] = []
            for number, entry in enumerate(content["shapes"]):
                with well_formed(f"shapes[{number}]"):
                    if shape := _shape(entry):
                        drawn[picture].append(shape)
                    else:
                        case = f"{entry['shape_type']} in {path.name}"
                        notes.add("Shapes that are neither points nor outlines, left out", case)
    with located(source):
        return assemble(source, drawn, notes)


def _picture(path: Path, content: dict[str, Any], root: Path, images: Path | None) -> Picture:
    stored = PureWindowsPath(content["imagePath"])
    inner = path.parent.relative_to(root)
    folders = [images / inner, images] if images else [path.parent]
    # Files are often renamed in pairs, which leaves the old name in 'imagePath'. LabelMe then
    # shows its own copy of the image, and another picture may have taken the old name.
    namesake = path.with_suffix(stored.suffix).name
    renamed = content.get("imageData") and stored.name != namesake
    names = [namesake] if renamed else [stored.as_posix(), namesake]
    found = [locate_files([name], folders)[name] for name in names]
    size = image_size_of(content.get("imageWidth"), content.get("imageHeight"))
    name = (inner / namesake).as_posix()
    image = next((file for file in found if file.is_file()), None)
    if image is None and content.get("imageData"):
        return EmbeddedPicture(path, name, size)
    return Picture(image or found[0], name, size)


def _shape(entry: dict[str, Any]) -> Shape | None:
    label, group = entry["label"].strip(), entry.get("group_id")
    if not isinstance(group, int | float | str | None):
        raise UserError("'group_id' must be a number.")
    kind = (entry.get("shape_type") or "polygon").strip().lower()
    points = coordinates(entry["points"], "'points'").reshape(-1, 2)
    if kind == "point":
        return Shape(points=[named_point(label, points)], group=group)
    if kind == "circle":
        centre, rim = points
        radius = np.linalg.norm(rim - centre)
        points = np.array([centre - radius, centre + radius])
    elif kind not in _OUTLINES:
        return None
    marks = entry | (entry.get("flags") or {})
    ignored = any(marks.get(flag) for flag in ("difficult", "iscrowd"))
    return Shape(label, outline_box(points), group=group, ignored=ignored)
