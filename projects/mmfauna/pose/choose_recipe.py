"""Choosing between the footage recipe and the photo recipe, from a new species' labels."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from inc_animal_pose.footage.scenes import lengths_by_recording
from inc_animal_pose.storage.network import Kind
from mmfauna_data.labels import Labels, Picture
from mmfauna_data.labels.split import place_in_video

#: The shipped config of each recipe.
CONFIGS: dict[Kind, str] = {"footage": "footage.py", "photo": "learn.py"}
#: Two thumbnails agree in a pixel if it is within this many grey levels.
_SAME_LEVELS = 3
#: A camera is at a steady distance if its animals' lengths are typically within this factor.
_STEADY_SCALE = 1.25
_COMPARED_PICTURES = 300


def choose_recipe(labels: Labels) -> tuple[Kind, str]:
    """The recipe that suits the labels of one species, and the reason, for the user."""
    is_filmed = np.mean([place_in_video(picture) is not None for picture in labels.pictures]) > 0.8
    is_still = _share_with_shared_background(labels.pictures) > 0.7
    is_crowded = len(labels.animals) > 1.5 * len(labels.pictures)
    if not is_still and not (is_filmed and is_crowded):
        return "photo", "the backgrounds vary, as in photographs"

    lengths = [np.log(own) for own in lengths_by_recording(labels).values()]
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
        by_size[size].append(thumbnail)
    groups = [np.array(thumbnails, np.int16) for thumbnails in by_size.values()]
    shared = [
        len(group) > 1 and _shares_background(thumbnail, np.delete(group, index, axis=0))
        for group in groups
        for index, thumbnail in enumerate(group)
    ]
    return float(np.mean(shared))


def _shares_background(thumbnail: np.ndarray, others: np.ndarray) -> bool:
    """Whether the most alike of (N, H, W) `others` is nearly all the same, or has the same edges.

    Two photographs of sky and grass can agree in many pixels, but not in their fine detail.
    """
    changes = others - thumbnail
    # The median change is taken away, as lights flicker and cameras adjust to them.
    changes = changes - np.median(changes[:, ::3, ::3], axis=(1, 2), keepdims=True).astype(np.int16)
    agreements = abs(changes) <= _SAME_LEVELS
    best = agreements.mean(axis=(1, 2)).argmax()
    agreeing, share = agreements[best], agreements[best].mean()
    inner = agreeing[:, 1:] & agreeing[:, :-1]
    ours, theirs = (np.diff(image)[inner].astype(float) for image in (thumbnail, others[best]))
    same_edges = ours @ theirs > 0.8 * np.linalg.norm(ours) * np.linalg.norm(theirs)
    return bool(share > 0.8 or (share > 0.25 and same_edges))
