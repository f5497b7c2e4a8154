"""A labelled picture, and finding it from the name that a label file gives."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from os.path import isfile
from pathlib import Path, PurePosixPath
from unicodedata import normalize

import cv2
import numpy as np
import sleap_io
from numpy.typing import NDArray

from mmfauna_data.errors import UserError
from mmfauna_data.images import image_size, read_image

THUMBNAIL_SIDE = 64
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


@dataclass(frozen=True)
class Picture:
    """An image file. Nothing is opened until its pixels, or an unstated size, are asked for.

    Attributes:
        path: The file that holds the pixels.
        name: What the label file calls it.
        stated_size: Width and height according to the label file, if it says.
        identifier: Its id in a COCO file, if those are whole numbers.
    """

    path: Path
    name: str
    stated_size: tuple[int, int] | None = field(default=None, compare=False)
    identifier: int | None = field(default=None, compare=False)

    def read(self) -> NDArray[np.uint8]:
        """Decode the picture as RGB, (height, width, 3)."""
        return read_image(self.path)

    def confirm_size(self, size: tuple[int, int]) -> None:
        """Raise if the labels were made on a picture of another size than the decoded one."""
        stated = self.stated_size
        if stated is None or stated == size:
            return
        fix = (
            "It has an EXIF rotation that the labelling tool ignored: remove the rotation tag"
            if stated == size[::-1]
            else "Use the image that was labelled, or correct the size"
        )
        raise UserError(
            f"{self.path} is {size[0]}x{size[1]}, but labelled as {stated[0]}x{stated[1]}. {fix}."
        )

    @property
    def width(self) -> int:
        return self._size[0]

    @property
    def height(self) -> int:
        return self._size[1]

    @cached_property
    def overview(self) -> tuple[tuple[int, int], NDArray[np.uint8]]:
        """The decoded width and height, and a grey square thumbnail, from one decoding."""
        grey = cv2.cvtColor(self.read(), cv2.COLOR_RGB2GRAY)
        thumbnail = cv2.resize(grey, (THUMBNAIL_SIDE,) * 2, interpolation=cv2.INTER_AREA)
        return (grey.shape[1], grey.shape[0]), np.asarray(thumbnail, np.uint8)

    @cached_property
    def _size(self) -> tuple[int, int]:
        return self.stated_size or self._measure()

    def _measure(self) -> tuple[int, int]:
        return image_size(self.path)


@dataclass(frozen=True)
class VideoFrame(Picture):
    """A frame of the video at `path`, or of the HDF5 `dataset` inside the package there."""

    frame: int = 0
    dataset: str | None = None

    def read(self) -> NDArray[np.uint8]:
        if not self.path.is_file():
            raise UserError(f"{self.path} does not exist. Put the video beside the label file.")
        try:
            video = sleap_io.Video.from_filename(
                str(self.path), dataset=self.dataset, keep_open=False
            )
            video.grayscale = False
            pixels = video[self.frame]
        except SLEAP_IO_ERRORS as error:
            raise UserError(f"Frame {self.frame} of {self.path} can't be read: {error}") from None
        if pixels.dtype != np.uint8:
            raise UserError(f"{self.path} holds {pixels.dtype} frames. Convert it to 8 bits.")
        return np.ascontiguousarray(np.broadcast_to(pixels[..., :3], (*pixels.shape[:2], 3))).copy()

    def _measure(self) -> tuple[int, int]:
        return self.overview[0]


def locate_files(names: Iterable[str], folders: Sequence[Path]) -> dict[str, Path]:
    """Find each name under the first of `folders` that has it.

    A path from another computer loses its leading folders until it fits, but never so many that
    two names become one. A name that is nowhere gets the path where it was expected.
    """
    parts = {name: PurePosixPath(name.replace("\\", "/")).parts for name in names}
    sharing = Counter(tail for whole in set(parts.values()) for tail in _tails(whole))
    present = [folder for folder in dict.fromkeys(folders) if folder.is_dir()]

    def locate(whole: tuple[str, ...]) -> Path:
        candidates = (
            folder / spelled
            for tail in _tails(whole)
            if tail == whole or sharing[tail] == 1
            for folder in present
            for spelled in _unicode_forms(str(PurePosixPath(*tail)))
        )
        return next(filter(isfile, candidates), (present or folders)[0].joinpath(*whole))

    return {name: locate(whole) for name, whole in parts.items()}


def _tails(parts: tuple[str, ...]) -> list[tuple[str, ...]]:
    """The path itself, then its last eight parts, seven, and so on."""
    return [parts] + [parts[-length:] for length in range(min(len(parts) - 1, 8), 0, -1)]


def _unicode_forms(name: str) -> Iterable[str]:
    """macOS stores an accented letter as two characters, and others as one."""
    return dict.fromkeys((name, normalize("NFC", name), normalize("NFD", name)))
