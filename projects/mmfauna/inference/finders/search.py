"""Choosing how to find a model's animals, from how each species was cropped in training."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mmfauna.inference.finders.detectors import HUB_DETECTOR, BoxDetector, load_box_detector
from mmfauna.inference.finders.simple import Finder, both, whole_frame
from mmfauna.inference.finders.whole_frame import located
from mmfauna.results import Found
from mmfauna_data.boxes import clip_boxes, suppress
from mmfauna_data.errors import UserError
from mmfauna_data.frames import Frame
from mmfauna_data.labels import UNNAMED, species_name
from mmfauna_data.progress import notice

if TYPE_CHECKING:
    from inc_animal_pose.predictor import PosePredictor

WHOLE_FRAME = "frame"
#: The animals among COCO's classes. Its "mouse" is a computer's.
COMMON = ("bear", "bird", "cat", "cow", "dog", "elephant", "giraffe", "horse", "sheep", "zebra")
#: Boxes that overlap more are one animal under two names.
_SAME_ANIMAL = 0.7
_ADVICE = (
    "Train a detector with `mmfauna learn-detector` and give it as --detector FILE, or give "
    f"--boxes LABELS. If each picture is cropped to one animal, give --detector {WHOLE_FRAME}. "
    f"For a large mammal or a bird, --detector {HUB_DETECTOR} may do."
)


class NoFinderError(UserError):
    """None of the species can be found without the user's help."""


@dataclass(frozen=True, kw_only=True)
class Search:
    """How to find the animals. The defaults follow from the model.

    Attributes:
        detector: One of our detector files, an MMDetection config, a Hub model or ``"frame"``.
        checkpoint: The weights for an MMDetection config.
        threshold: The lowest score of a box, in the detector's own unit.
        species: Those to look for. By default, all that the model knows.
        animals: The most that a frame can hold. A video then has no more identities than this.
    """

    detector: str | Path | None = None
    checkpoint: str | Path | None = None
    threshold: float | None = None
    species: Sequence[str] = ()
    animals: int | None = None

    def __post_init__(self) -> None:
        if self.animals is not None and self.animals < 1:
            raise UserError("--animals is below 1. Give more, or leave it out.")
        if self.threshold is not None and np.isnan(self.threshold):
            raise UserError("--threshold is not a number. Give one, or leave it out.")
        if self.checkpoint and not self.detector:
            raise UserError("--detector-checkpoint needs its config. Give that as --detector.")

    @property
    def files(self) -> list[Path]:
        return [Path(name) for name in (self.detector, self.checkpoint) if name]


def named_finder(
    search: Search, wanted: Sequence[str], device: str | None
) -> tuple[Finder, list[str]]:
    """The finder of `search.detector`, and the species that its boxes can have."""
    assert search.detector
    if search.detector == WHOLE_FRAME:
        return whole_frame(_one_name(wanted)), [_one_name(wanted)]
    from mmfauna_runtime.devices import choose_device

    return _detected(search.detector, wanted, search, str(choose_device(device)))


def choose_finder(predictor: "PosePredictor", wanted: Sequence[str], search: Search) -> Finder:
    """The finder that suits the `wanted` species of the photo network."""
    learned = predictor.description.species
    alone = [name for name in wanted if name in learned and learned[name].framing == "frame"]
    if (search.animals or 1) > 1:
        alone = []
    common = [name for name in wanted if name not in alone and name in COMMON]
    others = ", ".join(repr(name) for name in wanted if name not in alone + common)
    if not alone and not common:
        raise NoFinderError(f"No ready-made detector knows {others}. {_ADVICE}")
    if others:
        notice(f"Not looking for {others}, which no ready-made detector knows. {_ADVICE}")
    if not common:
        return located(predictor, alone)
    detected, _ = _detected(HUB_DETECTOR, common, search, str(predictor.device))
    if not alone:
        return detected
    notice(
        f"Looking for {', '.join(common)}, or for one {' or '.join(alone)}, whichever fits. "
        "--species NAME looks for one species only, which is faster and safer."
    )
    return both(detected, located(predictor, alone))


def _one_name(species: Sequence[str]) -> str:
    return species[0] if len(species) == 1 else UNNAMED


def _detected(
    name: str | Path, wanted: Sequence[str], search: Search, device: str
) -> tuple[Finder, list[str]]:
    detector = load_box_detector(name, search.checkpoint, search.threshold, device)
    species = species_of_classes(detector, wanted)

    def find(frame: Frame) -> list[Found]:
        boxes, scores, classes = detector.detect(frame.pixels)
        boxes = clip_boxes(boxes, width=frame.picture.width, height=frame.picture.height)
        boxes = boxes.astype(np.float32)
        has_area = (boxes[:, 2:] - boxes[:, :2]).min(axis=1) >= 1
        usable = np.flatnonzero(has_area & np.isin(classes, list(species)))
        kept = suppress(boxes[usable], scores[usable], overlap=_SAME_ANIMAL, limit=search.animals)
        return [
            Found(species=species[classes[i]], box=boxes[i], box_score=float(scores[i]))
            for i in usable[kept]
        ]

    return lambda frames: [find(frame) for frame in frames], list(dict.fromkeys(species.values()))


def species_of_classes(detector: BoxDetector, wanted: Sequence[str]) -> dict[int, str]:
    """The classes to keep, and the species that each stands for.

    These are the classes named as a wanted species. If there are none, every class is taken for
    it, or of an everyday detector's classes, every animal.
    """
    names = dict(enumerate(map(species_name, detector.classes)))
    if {"person", "cat", "dog"} <= set(names.values()):
        names = {label: name for label, name in names.items() if name in (*COMMON, *wanted)}
        if "keyboard" in detector.classes:
            names = {label: name for label, name in names.items() if name != "mouse"}
    named = {label: name for label, name in names.items() if name in wanted}
    if named and UNNAMED not in wanted:
        return named
    if UNNAMED not in wanted:
        notice(
            f"{detector.name} has no class for {', '.join(wanted)}, "
            f"so its {', '.join(names.values())} will be taken for that."
        )
    return dict.fromkeys(names, _one_name(wanted)) | named
