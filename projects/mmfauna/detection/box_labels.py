"""Any label file as the boxes that a detector learns from."""

import io
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from PIL import Image

from glvm_det.datasets.coco import labelled_images
from glvm_det.datasets.labelled import LabelledImage, class_names
from glvm_det.datasets.voc import read_voc_split
from mmfauna_data.images import decode_image
from mmfauna_data.labels.check import check_labels
from mmfauna_data.labels.model import Labels
from mmfauna_data.labels.names import UNNAMED, category_species, species_name
from mmfauna_data.labels.read import read_labels
from mmfauna_data.pictures import Picture, VideoFrame, read_pictures, scan_pictures
from mmfauna_data.progress import notice


def read_boxes(path: Path, name: str, images: Path | None = None) -> list[LabelledImage]:
    """Read a VOC split file, or any labels of boxes or poses, for learning the class ``name``.

    Args:
        path: The label file, or the project's folder.
        name: Replaces each class name that differs from it only in case or spacing. It also names
            the animals of a file that gives no species.
        images: The images' folder, if they are not where the format keeps them.
    """
    if path.suffix.lower() == ".txt":
        labelled = read_voc_split(path)
    else:
        labels = read_labels(path, images=images)
        labelled = _from_poses(labels) if labels.has_poses else _from_boxes(labels)
        labelled = _with_frames_in_memory(labelled)
    given = class_names(labelled)
    unnamed = {category_species(other) for other in given} == {UNNAMED}
    same = {other for other in given if unnamed or species_name(other) == species_name(name)}
    return [
        replace(image, names=tuple(name if other in same else other for other in image.names))
        for image in labelled
    ]


def _from_boxes(labels: Labels) -> list[LabelledImage]:
    """Give all pictures that are sound. Those without a box are background."""
    labelled = labelled_images(labels)
    faults = scan_pictures(labels.pictures)
    if faults:
        notice(f"Left out {len(faults)} unusable images. {next(iter(faults.values()))}")
    return [image for image in labelled if image.picture not in faults]


def _from_poses(labels: Labels) -> list[LabelledImage]:
    """Give the pictures that have a labelled pose, each with all of its animals' boxes.

    A picture without one is not used as background: most often nobody has labelled it yet.
    """
    report = check_labels(labels)
    report.raise_if_untrainable()
    usable = frozenset(report.usable.pictures)
    if left_out := len(labels.pictures) - len(usable):
        notice(f"Left out {left_out} images that are unusable or have no pose (see mmfauna check).")
    kept = labels.keeping(animal for animal in labels.animals if animal.picture in usable)
    return labelled_images(replace(kept, incomplete=usable))


@dataclass(frozen=True)
class _HeldFrame(Picture):
    """A video's frame, held in memory as a PNG."""

    png: bytes = field(default=b"", repr=False)

    def read(self) -> np.ndarray:
        return decode_image(self.png, self.name)


def _with_frames_in_memory(images: list[LabelledImage]) -> list[LabelledImage]:
    """Decode each video once. Training reads a picture many times, and seeking is slow."""
    frames = [image.picture for image in images if isinstance(image.picture, VideoFrame)]
    held = {}
    for frame, pixels in read_pictures(frames):
        Image.fromarray(pixels).save(png := io.BytesIO(), "PNG", compress_level=1)
        size = frame.width, frame.height
        held[frame] = _HeldFrame(frame.path, frame.name, size, png=png.getvalue())
    return [replace(image, picture=held.get(image.picture, image.picture)) for image in images]
