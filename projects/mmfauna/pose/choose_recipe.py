"""Choosing between the footage recipe and the photo recipe, from a new species' labels."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from inc_animal_pose.footage.scenes import animal_lengths, recording_of
from inc_animal_pose.storage.network import Kind
from mmfauna_data.labels import Labels, Picture
from mmfauna_data.labels.split import place_in_video

#: The shipped config of each recipe.
CONFIGS: dict[Kind, str] = {"footage": "footage.py", "photo": "learn.py"}
#: Two thumbnails show one background if this share of their pixels is within this many levels.
_SAME_SHARE, _SAME_LEVELS = 0.5, 10
#: A camera is at a steady distance if its animals' lengths are typically within this factor.
_STEADY_SCALE = 1.25
_COMPARED_PICTURES = 300


def choose_recipe(labels: Labels) -> tuple[Kind, str]:
    """The recipe that suits the labels of one species, and the reason, for the user."""
    recordings = defaultdict(list)
    for picture, animals in labels.by_picture().items():
        recordings[recording_of(picture)] += animals
    is_filmed = np.mean([place_in_video(picture) is not None for picture in labels.pictures]) > 0.8
    is_still = _share_with_shared_background(labels.pictures) > 0.7
    is_crowded = len(labels.animals) > 1.5 * len(labels.pictures)
    if not is_still and not (is_filmed and is_crowded):
        return "photo", "the backgrounds vary, as in photographs"

    lengths = [np.log(animal_lengths(animals)) for animals in recordings.values() if animals]
    spread = np.median(np.concatenate([abs(own - np.median(own)) for own in lengths]))
    if spread > np.log(_STEADY_SCALE):
        return "photo", "the animals are at many distances from the camera"
    camera = "a still camera" if is_still else "a video"
    return "footage", f"the pictures are from {camera}, with animals of a steady size"


def _share_with_shared_background(pictures: Sequence[Picture]) -> float:
    """The share of pictures whose background is in another picture of the same size."""
    by_size = defaultdict(list)
    for picture in pictures[:_COMPARED_PICTURES]:
        size, thumbnail = picture.overview
        by_size[size].append(thumbnail.ravel())
    shared = []
    for thumbnails in by_size.values():
        rows = np.array(thumbnails, np.int16)
        for row in rows:
            # The median change is taken away, as lights flicker and cameras adjust to them.
            changes = rows - row
            changes = changes - np.median(changes[:, ::7], axis=1, keepdims=True).astype(np.int16)
            alike = (abs(changes) <= _SAME_LEVELS).mean(axis=1) >= _SAME_SHARE
            shared.append(alike.sum() > 1)
    return float(np.mean(shared))
