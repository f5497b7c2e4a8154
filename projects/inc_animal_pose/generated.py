"""Generated quadrupeds with Animal-Pose's 17 keypoints, for the demo and for tests.

A species' name fixes its build and its coat. Animals are seen from the side; the far legs are
shaded, so that left can be told from right.
"""

import colorsys
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from mmfauna_data.boxes import xywh_to_xyxy
from mmfauna_data.images import write_image
from mmfauna_data.labels import Animal, Labels, Picture, Skeleton
from mmfauna_data.labels.formats.coco_writer import write_labels
from mmfauna_data.labels.known import LIMBS, PAPER_KEYPOINTS
from mmfauna_data.paths import safe_name

WIDTH, HEIGHT = 320, 240
SPECIES = ("fox", "zebra", "giraffe")

_Colour = tuple[float, float, float]
_Pixels = NDArray[np.uint8]
#: Two ends and the radius at each. Points are complex numbers: x + iy, with y downwards.
_Capsule = tuple[complex, complex, float, float]
_EDGES = (
    *(("nose", f"{side}_eye") for side in ("left", "right")),
    *((f"{side}_eye", f"{side}_ear") for side in ("left", "right")),
    *((limb[joint], limb[joint + 1]) for limb in LIMBS for joint in (0, 1)),
)


@dataclass(frozen=True)
class _Build:
    """What the animals of a species share. Lengths are in trunk lengths."""

    girth: float
    leg: float
    neck: float
    neck_angle: float
    snout: float
    ear: float
    tail: float
    tail_width: float
    coat: _Colour
    marks: _Colour
    pattern: str


_BUILDS = {
    "fox": _Build(
        0.21, 0.62, 0.3, 0.6, 0.3, 0.2, 0.75, 0.13, (226, 116, 44), (60, 38, 30), "plain"
    ),
    "zebra": _Build(
        0.3, 0.9, 0.55, 0.9, 0.42, 0.15, 0.5, 0.04, (244, 241, 232), (44, 42, 48), "stripes"
    ),
    "giraffe": _Build(
        0.3, 1.3, 1.15, 1.15, 0.36, 0.17, 0.6, 0.03, (238, 204, 128), (156, 88, 40), "spots"
    ),
}


def _build(species: str) -> _Build:
    if species in _BUILDS:
        return _BUILDS[species]
    rng = np.random.default_rng(zlib.crc32(species.encode()))
    low = (0.19, 0.55, 0.25, 0.4, 0.22, 0.12, 0.3, 0.03)
    high = (0.36, 1.2, 0.9, 1.2, 0.44, 0.3, 0.8, 0.12)
    girth, leg, neck, neck_angle, snout, ear, tail, tail_width = rng.uniform(low, high)
    hue = rng.uniform(0.45, 1.15) % 1  # anything but the green of the grass
    coat = colorsys.hsv_to_rgb(hue, rng.uniform(0.15, 0.7), rng.uniform(170, 245))
    marks = colorsys.hsv_to_rgb(hue, rng.uniform(0.3, 0.8), rng.uniform(40, 110))
    pattern = str(rng.choice(["plain", "stripes", "spots"]))
    return _Build(girth, leg, neck, neck_angle, snout, ear, tail, tail_width, coat, marks, pattern)


def _towards(angle: float) -> complex:
    """The unit step at `angle` above the direction that the animal faces."""
    return complex(np.exp(-1j * angle))


def _pose(build: _Build, rng: np.random.Generator) -> tuple[dict[str, complex], dict[str, Any]]:
    """Pose an animal that faces right, so that its right side is the near one.

    Return its keypoints, and its capsules by part of the body.
    """
    points: dict[str, complex] = {}
    parts: dict[str, list[_Capsule]] = {"left": [], "right": []}
    phase, stride = rng.uniform(0, 2 * np.pi), rng.uniform(0.2, 0.55)
    for (elbow, knee, paw), lag in zip(LIMBS, (0, 1, 0.8, 1.8), strict=True):
        side, end = elbow.split("_")[:2]
        swing = stride * np.sin(phase + lag * np.pi) + rng.normal(0, 0.08) - np.pi / 2
        bend = rng.uniform(0.05, 0.7)
        root = complex(0.42 if end == "front" else -0.42, 0)
        upper, lower = (swing, swing - bend) if end == "front" else (swing - 0.35, swing + bend / 2)
        points[elbow] = root + (build.girth + 0.1 * build.leg) * _towards((swing - np.pi / 2) / 2)
        points[knee] = points[elbow] + 0.4 * build.leg * _towards(upper)
        points[paw] = points[knee] + 0.4 * build.leg * _towards(lower)
        parts[side] += [
            (root, points[elbow], 0.62 * build.girth, 0.085),
            (points[elbow], points[knee], 0.085, 0.055),
            (points[knee], points[paw], 0.055, 0.045),
        ]

    head = 0.42 + (build.neck + 0.15) * _towards(build.neck_angle + rng.normal(0, 0.2))
    ahead = _towards(rng.normal(-0.35, 0.22))
    points["nose"] = head + ahead * (build.snout + 0.04)
    points["right_eye"], points["left_eye"] = (
        head + ahead * (0.03 - 0.02j),
        head + ahead * (0.14 - 0.08j),
    )
    points["right_ear"], points["left_ear"] = (
        head + ahead * (-0.11 - 0.1j),
        head + ahead * (0.01 - 0.16j),
    )
    for side, lean in (("left", 1.6), ("right", 2.1)):
        base = points[f"{side}_ear"]
        parts[side].append((base, base + build.ear * ahead * _towards(lean), 0.06, 0.012))

    rump = complex(-0.45 - 0.6 * build.girth, -0.5 * build.girth)
    droop = np.pi + rng.uniform(-0.2, 0.9)
    middle = rump + 0.55 * build.tail * _towards(droop)
    tip = middle + 0.45 * build.tail * _towards(droop + rng.uniform(-0.5, 0.5))
    parts["trunk"] = [
        (-0.42, 0.4, 0.92 * build.girth, build.girth),
        (0.44 - 0.04j, head, 0.75 * build.girth, 0.115),
        (head, head + ahead * build.snout, 0.165, 0.07),
        (rump, middle, 0.04, build.tail_width),
        (middle, tip, build.tail_width, 0.03),
    ]
    return points, parts


def _disc(canvas: _Pixels, centre: complex, radius: float, colour: Any) -> None:
    fixed = (round(16 * centre.real), round(16 * centre.imag))
    cv2.circle(canvas, fixed, round(16 * radius), colour, -1, cv2.LINE_AA, shift=4)


def _silhouette(capsules: Sequence[_Capsule]) -> _Pixels:
    mask = np.zeros((HEIGHT, WIDTH), np.uint8)
    circle = np.exp(2j * np.pi * np.arange(20) / 20)
    for start, end, start_radius, end_radius in capsules:
        rim = np.concatenate([start + start_radius * circle, end + end_radius * circle])
        hull = cv2.convexHull(np.rint(16 * np.stack([rim.real, rim.imag], 1)).astype(np.int32))
        cv2.fillConvexPoly(mask, hull, 255, cv2.LINE_AA, shift=4)
    return mask


def _paint(image: _Pixels, paint: _Pixels, mask: _Pixels) -> None:
    weight = mask.astype(np.float32) / 255
    image[:] = cv2.blendLinear(paint, image, weight, 1 - weight)


def _landscape(ground: float, rng: np.random.Generator) -> _Pixels:
    sky = np.linspace(rng.uniform((120, 170, 215), (175, 205, 245)), (250, 240, 220), HEIGHT)
    image = np.repeat(sky[:, None].astype(np.uint8), WIDTH, axis=1)
    _disc(image, complex(*rng.uniform(15, (WIDTH, 60))), rng.uniform(9, 16), (255, 248, 215))
    x = np.arange(-4, WIDTH + 8, 4)
    grass = rng.uniform((105, 150, 75), (175, 185, 110))
    for rise, haze in ((85, 0.6), (58, 0.3), (32, 0.0)):
        y = ground - rise + rise / 5 * np.sin(x / rng.uniform(30, 80) + rng.uniform(0, 7))
        hill = np.array([*zip(x, y, strict=True), (WIDTH, HEIGHT), (0, HEIGHT)])
        colour = (1 - haze) * grass + haze * np.array((175, 200, 215))
        cv2.fillPoly(image, [(16 * hill).astype(np.int32)], colour.tolist(), cv2.LINE_AA, shift=4)
    for left, top in rng.integers((0, int(ground) - 20), (WIDTH, HEIGHT), (30, 2)).tolist():
        for lean in (-2, 2):
            cv2.line(
                image, (left, top), (left + lean, top - 5), (0.8 * grass).tolist(), 1, cv2.LINE_AA
            )
    return image


def _coat(build: _Build, scale: float, rng: np.random.Generator) -> _Pixels:
    coat = np.empty((HEIGHT, WIDTH, 3), np.uint8)
    coat[:] = np.clip(build.coat * rng.uniform(0.94, 1.04, 3), 0, 255)
    if build.pattern == "stripes":
        y, x = np.ogrid[:HEIGHT, :WIDTH]
        wave = np.sin(30 * (x + 0.4 * y) / scale + 1.5 * np.sin(7 * y / scale + rng.uniform(0, 7)))
        _paint(coat, np.full_like(coat, build.marks), np.clip(500 * wave, 0, 255).astype(np.uint8))
    elif build.pattern == "spots":
        spacing = 0.19 * scale
        grid = np.add.outer(np.arange(0, WIDTH, spacing), 1j * np.arange(0, HEIGHT, spacing))
        for centre in grid.ravel() + spacing / 6 * rng.normal(size=(grid.size, 2)) @ (1, 1j):
            _disc(coat, centre, 0.3 * spacing, build.marks)
    return coat


def draw_quadruped(
    species: str, rng: np.random.Generator
) -> tuple[_Pixels, NDArray[np.float64], list[int]]:
    """Return an RGB picture of one animal, its (17, 2) keypoints and its box (x, y, w, h)."""
    build = _build(species)
    points, parts = _pose(build, rng)
    tilt = _towards(rng.normal(0, 0.07))
    ends = tilt * np.array([capsule[:2] for part in parts.values() for capsule in part]).ravel()
    extent = np.array([np.ptp(ends.real), np.ptp(ends.imag)]) + 0.4
    scale = rng.uniform(0.75, 0.98) * float(min((WIDTH, HEIGHT) / extent))
    corner = rng.uniform((0, 0.5), 1) * ((WIDTH, HEIGHT) - scale * extent) + 0.2 * scale
    origin = complex(*corner) - scale * complex(ends.real.min(), ends.imag.min())
    points = {name: origin + scale * tilt * point for name, point in points.items()}
    masks = {
        name: _silhouette(
            [
                (origin + scale * tilt * a, origin + scale * tilt * b, scale * r, scale * s)
                for a, b, r, s in part
            ]
        )
        for name, part in parts.items()
    }

    image = _landscape(max(point.imag for point in points.values()), rng)
    coat = _coat(build, scale, rng)
    outline = np.full_like(coat, (48, 36, 34))
    for side, light in (("left", 0.62), ("right", 1.0)):
        mask = masks[side] if side == "left" else np.maximum(masks[side], masks["trunk"])
        _paint(image, outline, np.asarray(cv2.dilate(mask, np.ones((3, 3))), np.uint8))
        _paint(image, (light * coat).astype(np.uint8), mask)
        for end in ("front", "back"):
            _disc(
                image, points[f"{side}_{end}_paw"], 0.055 * scale, [light * c for c in build.marks]
            )
    for eye, size in (("left_eye", 0.036), ("right_eye", 0.046)):
        _disc(image, points[eye], size * scale, (255, 255, 255))
        _disc(image, points[eye], 0.55 * size * scale, (20, 16, 16))
    _disc(image, points["nose"], 0.042 * scale, (36, 26, 28))

    body = np.maximum.reduce(list(masks.values()))
    if rng.random() < 0.5:  # face left, which shows the left side
        image, body = image[:, ::-1].copy(), body[:, ::-1].copy()
        other = {"left": "right", "right": "left"}
        points = {
            "_".join(other.get(word, word) for word in name.split("_")): WIDTH - 1 - p.conjugate()
            for name, p in points.items()
        }
    keypoints = np.array([(points[name].real, points[name].imag) for name in PAPER_KEYPOINTS])
    return image, keypoints, list(cv2.boundingRect(body))


def write_quadrupeds(
    folder: Path | str,
    species: Sequence[str] = SPECIES,
    train: int = 40,
    val: int = 10,
    seed: int = 0,
) -> None:
    """Write ``images/``, ``train.json`` and ``val.json`` (COCO). The counts are per species.

    Image names start with their species. A species' pictures don't depend on the other species.
    """
    folder = Path(folder)
    skeleton = Skeleton.from_names(PAPER_KEYPOINTS, _EDGES)
    for split, count in (("train", train), ("val", val)):
        animals = []
        for name in species:
            rng = np.random.default_rng([seed, zlib.crc32(f"{name} {split}".encode())])
            for number in range(count):
                pixels, keypoints, box = draw_quadruped(name, rng)
                image = folder / "images" / f"{safe_name(name)}_{split}_{number:04d}.jpg"
                write_image(image, pixels)
                picture = Picture(image, image.name, (WIDTH, HEIGHT))
                edges = xywh_to_xyxy(box).astype(np.float32)
                points = keypoints.round(2).astype(np.float32)
                animals.append(Animal(picture, name, edges, points, np.ones(len(points), bool)))
        path = folder / f"{split}.json"
        labels = Labels(path, skeleton, tuple(a.picture for a in animals), tuple(animals))
        write_labels(labels, path, folder / "images")
