"""Frames that are not in a video file: those in SLEAP's packages, HDF5 arrays and Norpix files."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mmfauna_data.depth import Scale, sample_numbers
from mmfauna_data.errors import UserError

#: sleap-io has no error class of its own: a damaged file surfaces as any of these.
SLEAP_IO_ERRORS = (
    OSError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    RuntimeError,
    MemoryError,
)


def is_package(path: Path) -> bool:
    """Whether its frames are read through sleap-io."""
    return path.suffix.lower() in (".slp", ".h5", ".hdf5", ".seq")


def read_package(
    path: Path, dataset: str | None, numbers: Iterable[int]
) -> Iterator[tuple[int, NDArray[np.uint8]]]:
    """Yield those of the numbered frames that can be read, as RGB (H, W, 3)."""
    import sleap_io  # slow to import

    try:
        video = sleap_io.Video.from_filename(str(path), dataset=dataset, grayscale=False)
        if video.backend.img_shape[0] in (1, 3):  # Older arrays are (N, channels, W, H).
            video.backend.input_format = "channels_first"
        stored = list(getattr(video.backend, "frame_map", None) or range(len(video)))
        scale = None
        if video[stored[0]].dtype != np.uint8:
            scale = Scale.of(video[stored[n]][..., :3] for n in sample_numbers(len(stored)))
    except SLEAP_IO_ERRORS as error:
        raise UserError(f"The frames in {path} can't be read: {error}") from None
    try:
        for number in numbers:
            with suppress(*SLEAP_IO_ERRORS):
                values = video[number][..., :3]
                pixels = scale.apply(values) if scale else values
                yield number, np.broadcast_to(pixels, (*pixels.shape[:2], 3)).copy()
    finally:
        video.close()
