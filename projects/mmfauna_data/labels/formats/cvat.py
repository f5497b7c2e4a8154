"""Read CVAT's own XML, in its forms "for images" and "for video"."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from mmfauna_data import video
from mmfauna_data.errors import UserError
from mmfauna_data.files import read_bytes
from mmfauna_data.images import SUFFIXES
from mmfauna_data.labels.formats.shapes import Shape, assemble, named_point, outline_box
from mmfauna_data.labels.model import Labels
from mmfauna_data.labels.names import numbered_names
from mmfauna_data.labels.notes import Notes
from mmfauna_data.labels.parsing import coordinates, image_size_of, well_formed
from mmfauna_data.paths import files_below, locate_files
from mmfauna_data.pictures import Picture, VideoFrame

#: What CVAT calls a frame of a video.
_FRAME_NAME = re.compile(r"frame_(\d+)(\.png)?", re.IGNORECASE)

#: A shape's element, and the element with its label and group: its track, or itself.
_Drawn = tuple[Element, Element]


def read_cvat(path: Path, images: Path | None) -> Labels:
    """Read skeletons, points and boxes. Of a track, only the keyframes are a person's labels."""
    try:
        root = ElementTree.fromstring(read_bytes(path))
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise UserError(f"{path} is not valid XML ({error}). Export it again.") from None
    if root.tag != "annotations":
        raise UserError(f"{path} is not CVAT's XML, which starts with <annotations>.")
    here = path.absolute().parent
    folders = [images] if images else [here / "images", here]
    notes = Notes()
    with well_formed(path):
        elements = _on_images(root, folders) | _on_tracks(root, folders, notes)
        counts = _points_per_shape([drawn for own in elements.values() for drawn in own])
        shapes = {}
        for picture, own in elements.items():
            with well_formed(picture.name):
                shapes[picture] = [
                    shape for drawn in own for shape in _shapes(drawn, counts, picture.name, notes)
                ]
        return assemble(path, shapes, notes, _edges(root))


def _on_images(root: Element, folders: Sequence[Path]) -> dict[Picture, list[_Drawn]]:
    images = root.findall("image")
    # A project's export has a folder for each subset.
    names = ["/".join(filter(None, (i.get("subset"), i.attrib["name"]))) for i in images]
    paths = locate_files(names, folders)
    frames = None
    elements: dict[Picture, list[_Drawn]] = defaultdict(list)
    for image, name in zip(images, names, strict=True):
        picture = Picture(paths[name], name, image_size_of(image.get("width"), image.get("height")))
        if not picture.path.is_file() and (frame := _FRAME_NAME.fullmatch(image.attrib["name"])):
            frames = frames or _Frames(root, folders)
            picture = frames.picture(int(frame[1]), image)
        elements[picture] += [(shape, shape) for shape in image]
    return elements


def _on_tracks(root: Element, folders: Sequence[Path], notes: Notes) -> dict[Picture, list[_Drawn]]:
    tracks = root.findall("track")
    if not tracks:
        return {}
    by_frame = defaultdict(list)
    for track in tracks:
        for shape in track:
            parts = shape.findall("points") if shape.tag == "skeleton" else [shape]
            if shape.tag == "attribute" or all(part.get("outside") == "1" for part in parts):
                continue
            frame = int(shape.attrib["frame"])
            if any(part.get("keyframe", "1") == "1" for part in parts):
                by_frame[frame].append((shape, track))
            else:
                case = f"{track.get('label')} in frame {frame}"
                notes.add("Shapes that CVAT interpolated between keyframes, left out", case)
    frames = _Frames(root, folders)
    return {frames.picture(frame, own[0][1]): own for frame, own in sorted(by_frame.items())}


class _Frames:
    """A task's pictures by number: the exported frames, its images in order, or else its video."""

    def __init__(self, root: Element, folders: Sequence[Path]) -> None:
        if len({element.get("task_id") for element in root if element.get("task_id")}) > 1:
            raise UserError("it has the video frames of several tasks. Export each task by itself.")
        folder = next((folder for folder in folders if folder.is_dir()), folders[0])
        files = files_below(folder, SUFFIXES)
        named = ((_FRAME_NAME.fullmatch(file.name), file) for file in files)
        self._files = {int(match[1]): file for match, file in named if match}
        source = root.findtext("meta//source")
        if not (self._files or source) and str(len(files)) == root.findtext("meta//size"):
            self._files = dict(enumerate(files, int(root.findtext("meta//start_frame") or 0)))
        videos = [file for file in folder.glob("*") if file.suffix.lower() in video.SUFFIXES]
        self._video = videos[0] if len(videos) == 1 else None
        if source:
            self._video = locate_files([source], folders)[source]
        self._folder = folder

    def picture(self, number: int, element: Element) -> Picture:
        size = image_size_of(element.get("width"), element.get("height"))
        if number in self._files or self._video is None:
            file = self._files.get(number, self._folder / f"frame_{number:06d}.png")
            return Picture(file, file.name, size)
        return VideoFrame(self._video, f"{self._video.name}/{number:06d}", size, frame=number)


def _points_per_shape(elements: Sequence[_Drawn]) -> dict[str, int]:
    """For each label of ``<points>``, how many its shapes usually hold."""
    counts: dict[str, Counter[int]] = defaultdict(Counter)
    for element, owner in elements:
        if element.tag == "points":
            counts[owner.attrib["label"]][element.attrib["points"].count(";") + 1] += 1
    return {label: own.most_common(1)[0][0] for label, own in counts.items()}


def _shapes(drawn: _Drawn, counts: dict[str, int], place: str, notes: Notes) -> Iterator[Shape]:
    element, owner = drawn
    if element.tag == "tag":
        return
    label = owner.attrib["label"].strip()
    group = None if owner.get("group_id", "0") == "0" else owner.get("group_id")
    # CVAT also exports a shape of one frame as a track, which it closes on the next.
    individual = f"track_{owner.get('id')}" if owner.tag == "track" and len(owner) > 2 else None
    shape = Shape(label, group=group, individual=individual)
    if element.tag == "skeleton":
        for part in element.findall("points"):
            xy = (np.nan, np.nan) if part.get("outside") == "1" else _points(part)
            shape.points.append(named_point(part.attrib["label"], xy))
    elif element.tag == "points":
        points, usual = _points(element), counts[owner.attrib["label"]]
        if usual == 1:  # The label names a keypoint.
            yield from (Shape(points=[named_point(label, xy)], group=group) for xy in points)
            return
        if len(points) != usual:
            notes.add("Unnamed points that are too few or too many, left out", place)
            return
        shape.points = list(map(named_point, numbered_names(usual), points))
    elif element.tag in ("box", "polygon"):
        shape.box = _box(element)
        marks = {mark.get("name"): mark.text for mark in element.findall("attribute")}
        shape.ignored = any(marks.get(flag) == "true" for flag in ("difficult", "is_crowd"))
    else:
        case = f"{element.tag} in {place}"
        notes.add("Shapes that are neither points nor outlines, left out", case)
        return
    yield shape


def _points(element: Element) -> np.ndarray:
    pairs = [pair.split(",") for pair in element.attrib["points"].split(";")]
    return coordinates(pairs, "'points'").reshape(-1, 2)


def _box(element: Element) -> np.ndarray:
    if element.tag == "polygon":
        return outline_box(_points(element))
    left, top, right, bottom = (float(element.attrib[key]) for key in ("xtl", "ytl", "xbr", "ybr"))
    corners = [(left, top), (right, top), (right, bottom), (left, bottom)]
    return outline_box(corners, float(element.get("rotation", 0)), np.mean(corners, axis=0))


def _edges(root: Element) -> list[tuple[str, str]]:
    """The bones of the skeleton labels, which CVAT keeps as drawings in SVG."""
    edges = []
    for svg in root.iterfind("meta//label/svg"):
        tags = [
            dict(re.findall(r'data-([\w-]+)="([^"]*)"', t)) for t in (svg.text or "").split("<")
        ]
        names = {tag.get("node-id"): tag["label-name"] for tag in tags if "label-name" in tag}
        ends = [(tag["node-from"], tag.get("node-to")) for tag in tags if "node-from" in tag]
        edges += [(names[a], names[b]) for a, b in ends if a in names and b in names]
    return list(dict.fromkeys(edges))
