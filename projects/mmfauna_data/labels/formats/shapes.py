"""Assemble animals from the points and boxes that drawing tools save one by one.

LabelMe, Label Studio and CVAT let a person group shapes, but many don't. A point that is in no
group then belongs to the box around it. Where that does not settle it, it is left out with a note.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mmfauna_data.boxes import box_area, box_around, box_iou, distance_outside, enclosing_box
from mmfauna_data.labels.model import Animal, IgnoredBox, Labels
from mmfauna_data.labels.names import UNNAMED, category_species, spelling
from mmfauna_data.labels.notes import Notes
from mmfauna_data.labels.parsing import coordinates
from mmfauna_data.labels.skeleton import Skeleton
from mmfauna_data.pictures import Picture

#: A point may lie outside its box by this share of the box's longer side.
_SLACK = 0.15
#: A skeleton and a box with unrelated labels are one animal only if they overlap this much.
_SAME_EXTENT = 0.5
_UNASSIGNED = "Points that could be any of several animals', left out (group them with their box)"


@dataclass(eq=False)
class Shape:
    """An animal or a part of one: its box, some of its points, or both.

    Attributes:
        label: The animal's class. A lone point has none.
        box: (4,) its edges in pixels.
        points: Each keypoint's name and x, y. NaN marks one that is declared and not placed.
        group: What the shapes of one animal share within a picture.
        ignored: Whether it is marked as a crowd or as difficult.
    """

    label: str = ""
    box: NDArray[np.floating] | None = None
    points: list[tuple[str, NDArray[np.float32]]] = field(default_factory=list)
    group: Hashable = None
    individual: str | None = None
    ignored: bool = False

    @property
    def placed(self) -> NDArray[np.float32]:
        """(N, 2) the points that have a position."""
        points = np.array([xy for _, xy in self.points], np.float32).reshape(-1, 2)
        return points[np.isfinite(points).all(axis=1)]

    def absorb(self, other: "Shape") -> None:
        """Take in another part of the same animal."""
        lesser, greater = sorted((self, other), key=Shape._box_area)
        self.label = _joint_label(greater.label, lesser.label)
        boxes = [shape.box for shape in (self, other) if shape.box is not None]
        self.box = enclosing_box(np.reshape(boxes, (-1, 2))) if boxes else None
        self.points += other.points
        self.individual = self.individual or other.individual
        self.ignored |= other.ignored

    def _box_area(self) -> float:
        return -1 if self.box is None else float(box_area(self.box))


def named_point(name: str, xy: ArrayLike) -> tuple[str, NDArray[np.float32]]:
    """An entry of `Shape.points`."""
    return name.strip(), coordinates(xy, f"the point {name!r}").reshape(2)


def outline_box(corners: ArrayLike, degrees: float = 0, pivot: ArrayLike = (0, 0)) -> np.ndarray:
    """The box of (N, 2) corners, after turning them clockwise on the screen about `pivot`."""
    points = coordinates(corners, "the shape").reshape(-1, 2)
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    centre = np.asarray(pivot, float)
    box = enclosing_box((points - centre) @ np.array([[cos, sin], [-sin, cos]]) + centre)
    if not np.isfinite(box).all():
        raise ValueError("a corner is not a number")
    return box


def assemble(
    source: Path,
    drawn: Mapping[Picture, Sequence[Shape]],
    notes: Notes,
    edges: Sequence[tuple[str, str]] = (),
) -> Labels:
    """Build labels from each picture's shapes. A species has the keypoints drawn on its animals."""
    _unify_spelling([shape for shapes in drawn.values() for shape in shapes], notes)
    found: list[tuple[Picture, Shape]] = []
    ignored = []
    #: For each label of a pose without a box, what its likes were called once they had one.
    boxed_as: dict[str, set[str]] = defaultdict(set)
    for picture, shapes in drawn.items():
        for animal in _animals(shapes, picture.name, boxed_as, notes):
            if animal.ignored and animal.box is not None:
                ignored.append(IgnoredBox(picture, animal.label, animal.box.astype(np.float32)))
                notes.add(IgnoredBox.NOTE, picture.name)
            else:
                found.append((picture, animal))

    boxed_as[""] |= {shape.label for _, shape in found if shape.label and shape.points}
    names: dict[str, dict[str, None]] = defaultdict(dict)
    for _, shape in found:
        if shape.box is None and len(boxed_as[shape.label]) == 1:
            (shape.label,) = boxed_as[shape.label]
        names[category_species(shape.label)] |= {name: None for name, _ in shape.points}
    skeletons = {
        species: Skeleton.from_names(own, [edge for edge in edges if own.keys() >= set(edge)])
        for species, own in names.items()
    }
    posed = []
    for picture, shape in found:
        species = category_species(shape.label)
        points = _pose(shape, skeletons[species], picture.name, notes)
        built = Animal.from_points(
            picture, species, points, shape.box, shape.individual, shape.label or None
        )
        if built:
            posed.append((built, skeletons[species]))
    labels = Labels(source, Skeleton(()), tuple(drawn), (), ignored=tuple(ignored))
    return labels.with_animals(posed).noting(*notes.sentences())


def box_for(points: NDArray[np.floating], boxes: Sequence[np.ndarray]) -> int | None:
    """Which of `boxes` fits (N, 2) points best, among those that hold them all."""
    holding = [index for index, box in enumerate(boxes) if _holds(box, points, _SLACK)]
    fits = box_iou(box_around(points), boxes)[0]
    return max(holding, key=lambda index: fits[index], default=None)


def _holds(box: np.ndarray, points: NDArray[np.floating], slack: float) -> bool:
    return bool((distance_outside(points, box) <= slack * (box[2:] - box[:2]).max()).all())


def _joint_label(of_box: str, of_points: str) -> str:
    """CVAT needs two labels for one species, such as ``mouse_box`` and ``mouse``."""
    unnamed = category_species(of_box) == UNNAMED
    shortens = of_points and of_points.casefold() in of_box.casefold()
    return (of_points or of_box) if unnamed or shortens else of_box


def _unify_spelling(shapes: Sequence[Shape], notes: Notes) -> None:
    """Names are often typed by hand. The commonest spelling of each replaces the others."""
    counts = Counter(name for shape in shapes for name, _ in shape.points)
    commonest: dict[Hashable, str] = {}
    usual = {name: commonest.setdefault(spelling(name), name) for name, _ in counts.most_common()}
    twins = [f"{name!r} as {other!r}" for name, other in usual.items() if name != other]
    notes.add("Names that are spelled two ways, read as one", *twins)
    for shape in shapes:
        shape.points = [(usual[name], xy) for name, xy in shape.points]


def _animals(
    shapes: Sequence[Shape], place: str, boxed_as: dict[str, set[str]], notes: Notes
) -> list[Shape]:
    """Join one picture's shapes: by their groups, then whole poses and lone points by position."""
    groups: dict[Hashable, Shape] = {}
    loose = defaultdict(list)
    for shape in shapes:
        if shape.group is None and not shape.label and shape.box is None:
            for name, xy in shape.points:
                loose[name].append(xy)
        elif shape.group in groups:
            groups[shape.group].absorb(shape)
        else:
            groups[shape if shape.group is None else shape.group] = shape
    animals = list(groups.values())

    for pose in [shape for shape in animals if shape.box is None and len(shape.placed)]:
        if outline := _outline_of(pose, animals):
            outline.absorb(pose)
            boxed_as[pose.label].add(outline.label)
            animals.remove(pose)

    outlines = [shape for shape in animals if shape.box is not None and not shape.ignored]
    each_once = all(len(positions) == 1 for positions in loose.values())
    unclaimed = Shape()
    for name, positions in loose.items():
        left = _give_to_boxes(name, positions, outlines)
        if len(animals) == len(outlines) == 1 and each_once:  # There is no other animal.
            outlines[0].points += [(name, xy) for xy in left]
        elif outlines:
            notes.add(_UNASSIGNED, *(f"{name} in {place}" for _ in left))
        else:
            unclaimed.points += [(name, xy) for xy in left]
    if not each_once:
        notes.add(_UNASSIGNED, *(f"{name} in {place}" for name, _ in unclaimed.points))
    elif unclaimed.points:
        animals.append(unclaimed)
    return animals


def _outline_of(pose: Shape, shapes: Sequence[Shape]) -> Shape | None:
    """The box that was drawn around `pose`, and has none of its keypoints yet.

    It may have others, since some people group LabelMe's points by whether they are hidden.
    """
    names = dict(pose.points).keys()
    own, extent = category_species(pose.label), box_around(pose.placed)
    outlines, boxes = [], []
    for shape in shapes:
        shares = shape.group is None and not pose.label and names.isdisjoint(dict(shape.points))
        if shape.box is not None and not shape.ignored and (shares or not shape.points):
            other = category_species(shape.label)
            related = UNNAMED in (own, other) or own in other or other in own
            if related or box_iou(extent, shape.box)[0, 0] >= _SAME_EXTENT:
                outlines.append(shape)
                boxes.append(shape.box)
    index = box_for(pose.placed, boxes)
    return None if index is None else outlines[index]


def _give_to_boxes(
    name: str, positions: Sequence[NDArray[np.float32]], outlines: Sequence[Shape]
) -> list[NDArray[np.float32]]:
    """Give each point to the one box that can have it, by elimination. Return those left over."""
    free = {s: s.box for s in outlines if s.box is not None and name not in dict(s.points)}
    waiting = dict(enumerate(positions))
    while True:
        claims = defaultdict(list)
        for index, xy in waiting.items():
            inside = [shape for shape, box in free.items() if _holds(box, xy, 0)]
            near = inside or [shape for shape, box in free.items() if _holds(box, xy, _SLACK)]
            if len(near) == 1:
                claims[near[0]].append(index)
        settled = {shape: indices[0] for shape, indices in claims.items() if len(indices) == 1}
        if not settled:
            return list(waiting.values())
        for shape, index in settled.items():
            shape.points.append((name, waiting.pop(index)))
            del free[shape]


def _pose(shape: Shape, skeleton: Skeleton, place: str, notes: Notes) -> NDArray[np.float32]:
    points = np.full((len(skeleton), 2), np.nan, np.float32)
    counts = Counter(name for name, _ in shape.points)
    for name, xy in shape.points:
        if counts[name] == 1:
            points[skeleton.keypoints.index(name)] = xy
        else:
            notes.add("Points that one animal has twice, left out", f"{name} in {place}")
    return points
