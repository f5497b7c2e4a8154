"""Running a network on many images: in batches, and only once on the same pixels."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from inc_animal_pose.footage.geometry import Image, channels_first

#: A network's outputs for one image.
Outputs = tuple[np.ndarray, ...]
#: Runs a network on images of one size.
Inference = Callable[[Sequence[Image]], list[Outputs]]

_REMEMBERED_IMAGES = 64


def as_inference(
    forward: Callable[[NDArray[np.uint8]], Sequence[np.ndarray]], batch_size: int
) -> Inference:
    """`forward` maps (B, C, H, W) images to its outputs, and is given those that are new.

    Many are not, since compressed video repeats the pixels of a resting animal exactly.
    """
    memory: dict[tuple[tuple[int, ...], bytes], Outputs] = {}

    def run(images: Sequence[Image]) -> list[Outputs]:
        keys = [(image.shape, image.tobytes()) for image in images]
        image_of = dict(zip(keys, images, strict=True))
        new = [key for key in image_of if key not in memory]
        for first in range(0, len(new), batch_size):
            batch = new[first : first + batch_size]
            arrays = forward(np.array([channels_first(image_of[key]) for key in batch]))
            memory.update(zip(batch, zip(*arrays, strict=True), strict=True))
        outputs = [memory[key] for key in keys]
        for oldest in list(memory)[:-_REMEMBERED_IMAGES]:
            del memory[oldest]
        return outputs

    return run
