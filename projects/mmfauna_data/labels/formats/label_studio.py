"""Read Label Studio's own JSON and JSON-MIN exports. Coordinates are percentages of the image.

sleap-io 0.9 reads only the files that it wrote itself, since it needs their ``meta.video``.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np

from mmfauna_data.errors import UserError
from mmfauna_data.images import SUFFIXES
from mmfauna_data.labels.formats.shapes import Shape, assemble, named_point, outline_box
from mmfauna_data.labels.model import Labels
from mmfauna_data.labels.notes import Notes
from mmfauna_data.labels.parsing import coordinates, image_size_of, located, well_formed
from mmfauna_data.paths import files_below, locate_files
from mmfauna_data.pictures import Picture, VideoFrame

#: What Label Studio puts before a file's name on uploading it, and again on exporting it.
_PREFIX = re.compile(r"^([0-9a-f]{8}(-|__))+")
_LABEL_KEYS = ("keypointlabels", "rectanglelabels", "polygonlabels", "labels")
#: sleap-io groups an animal's points by a stand-in rectangle with this label.
_STAND_IN = "instance_class"

_Record = dict[str, Any]


def is_label_studio(content: Any) -> bool:
    """Whether parsed JSON is a task or a list of tasks, in full or as JSON-MIN."""
    task = content[0] if isinstance(content, list) and content else content
    if not isinstance(task, dict) or task.keys() & {"images", "image_id"}:
        return False
    return isinstance(content, list) or "data" in task


def read_label_studio(path: Path, content: Any, images: Path | None) -> Labels:
    """Read the parsed `content` of `path`. Predictions and skipped tasks are not labels."""
    notes = Notes()
    tasks = []
    for number, task in enumerate(content if isinstance(content, list) else [content]):
        with well_formed(f"{path}: task {number + 1}"):
            name, frame = _image_of(task)
            results = _results(task, name, notes)
            if results is None:
                notes.add("Tasks that are skipped or have no annotation, left out", name)
            else:
                tasks.append((name, frame, *_shapes(results, name, notes)))
    here = path.absolute().parent
    folders = [images] if images else [here / "images", here, here / "media", here / "files"]
    with well_formed(path):
        paths = _locate([name for name, *_ in tasks], folders)
    drawn: dict[Picture, list[Shape]] = {}
    for name, frame, size, shapes in tasks:
        picture = Picture(paths[name], name, size)
        if frame is not None:
            picture = VideoFrame(
                paths[name], f"{PurePosixPath(name).name}/{frame:06d}", frame=frame
            )
        if picture in drawn:
            notes.add("Images that are annotated more than once, read once", name)
        drawn[picture] = shapes
    with located(path):
        return assemble(path, drawn, notes)


def _image_of(task: _Record) -> tuple[str, int | None]:
    """The task's file, and its frame if that is a video. No address is ever opened."""
    if video := (task.get("meta") or {}).get("video"):
        files, frame = video["filename"], int(video["frame_idx"])
        return (str(files[frame]), None) if isinstance(files, list) else (str(files), frame)
    for value in task.get("data", task).values():
        if isinstance(value, str):
            address = urlsplit(value)
            (name, *_) = parse_qs(address.query).get("d", [unquote(address.path)])
            if PurePosixPath(name).suffix.lower() in SUFFIXES:
                return name, None
    raise UserError("it names no image. Only Label Studio's image projects can be read.")


def _results(task: _Record, name: str, notes: Notes) -> list[_Record] | None:
    """The regions and relations of the task's ground truth, or else of its newest annotation."""
    if "data" not in task:  # JSON-MIN has a list of bare regions under each tool's name.
        regions = [r for value in task.values() if isinstance(value, list) for r in value]
        return [r | {"value": r} for r in regions if isinstance(r, dict)] or None
    listed = task.get("annotations") or task.get("completions") or []
    done = [entry for entry in listed if not (entry.get("was_cancelled") or entry.get("skipped"))]
    if len(done) > 1:
        notes.add("Images that are annotated more than once, read once", name)
    if not done:
        return None
    chosen = max(done, key=lambda a: (bool(a.get("ground_truth")), a.get("created_at") or ""))
    return chosen.get("result") or []


def _shapes(
    results: Sequence[_Record], name: str, notes: Notes
) -> tuple[tuple[int, int] | None, list[Shape]]:
    """The image's size and its shapes. A region's geometry and label may be separate results."""
    regions: dict[Any, _Record] = defaultdict(dict)
    links, size = [], None
    for number, result in enumerate(results):
        if result.get("type") == "relation":
            links.append((result["from_id"], result["to_id"]))
            continue
        identifier = result.get("id", number)
        regions[identifier] |= result["value"]
        size = size or image_size_of(result.get("original_width"), result.get("original_height"))
        if result.get("parentID"):
            links.append((identifier, result["parentID"]))

    shapes = {}
    for identifier, region in regions.items():
        if shape := _shape(region, size):
            shapes[identifier] = shape
        elif region.keys() & {"x", "rle"}:
            notes.add("Regions that are neither named points nor outlines, left out", name)
    for first, second in links:
        ends = [shapes[end] for end in (first, second) if end in shapes]
        # A relation between two boxes is one between two animals.
        if len(ends) == 2 and any(shape.points for shape in ends):
            joined = {shape.group for shape in ends} - {None}
            for shape in shapes.values():
                if shape in ends or shape.group in joined:
                    shape.group = (first, second)
    return size, list(shapes.values())


def _shape(region: _Record, size: tuple[int, int] | None) -> Shape | None:
    if not region.keys() & {"x", "points"} or "radiusX" in region:
        return None
    if size is None:
        raise UserError("a region has no 'original_width' and 'original_height'.")
    scale = np.divide(size, 100)
    label = next((region[key][0].strip() for key in _LABEL_KEYS if region.get(key)), "")
    if "points" in region:
        return Shape(label, outline_box(scale * coordinates(region["points"], "'points'")))
    corner = scale * coordinates([region["x"], region["y"]], "x and y")
    if "height" not in region:
        return Shape(points=[named_point(label, corner)]) if label else None
    if label == _STAND_IN:
        return Shape()
    sides = scale * coordinates([region["width"], region["height"]], "width and height")
    corners = corner + sides * np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    return Shape(label, outline_box(corners, float(region.get("rotation") or 0), corner))


def _locate(names: Sequence[str], folders: Sequence[Path]) -> dict[str, Path]:
    """Find each image by its path, or else by its name without Label Studio's prefixes."""
    paths = locate_files(names, folders)
    plain = {name: _PREFIX.sub("", PurePosixPath(name).name) for name in paths}
    uses = Counter(plain.values())
    for folder in folders:
        missing = [name for name in paths if uses[plain[name]] == 1 and not paths[name].is_file()]
        candidates = defaultdict(list)
        for file in files_below(folder, SUFFIXES) if missing else ():
            candidates[_PREFIX.sub("", file.name)].append(file)
        for name in missing:
            if len(candidates[plain[name]]) == 1:
                paths[name] = candidates[plain[name]][0]
    return paths
