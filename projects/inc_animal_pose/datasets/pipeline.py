"""Feeding crops to MMPose's pipelines, and reading what a pipeline's config says."""

from collections.abc import Mapping, Sequence
from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

import numpy as np
from mmpose.datasets.datasets.utils import parse_pose_metainfo
from numpy.typing import NDArray

from mmfauna_data.errors import UserError
from mmfauna_data.labels import Skeleton

Pipeline = Sequence[Mapping[str, Any]]
#: The transforms that make the network's input from a box.
WARPS = ("TopdownAffine", "StretchAffine")


def position(pipeline: Pipeline, *types: str) -> int:
    """The index of the first transform of one of `types`."""
    for index, transform in enumerate(pipeline):
        if str(transform["type"]).removeprefix("mmpose.") in types:
            return index
    raise UserError(f"The dataset's pipeline needs a {' or '.join(types)} transform.")


def resolution(pipeline: Pipeline) -> int:
    """The longer side of the network's input."""
    return max(pipeline[position(pipeline, *WARPS)]["input_size"])


def dataset_meta(skeleton: Skeleton) -> dict[str, Any]:
    """What MMPose's transforms, metrics and visualiser know of a skeleton."""
    return parse_pose_metainfo(skeleton.metainfo()) | {
        "limbs": skeleton.limb_indices(),
        "can_flip": skeleton.flip_pairs is not None,
    }


def flip_meta(indices: list[int] | None, count: int) -> dict[str, Any]:
    """What replaces the skeleton's flips in the record of one species' animal."""
    return {"can_flip": indices is not None, "flip_indices": indices or list(range(count))}


def pipeline_input(
    image: NDArray[np.uint8], box: NDArray[np.float32], meta: Mapping[str, Any]
) -> dict[str, Any]:
    """The record that a top-down pipeline starts from, for an RGB image. MMPose works in BGR."""
    return {
        **meta,
        "img": np.ascontiguousarray(image[..., ::-1]),
        "img_shape": image.shape[:2],
        "ori_shape": image.shape[:2],
        "bbox": box[None].copy(),
        "bbox_score": np.ones(1, np.float32),
    }
