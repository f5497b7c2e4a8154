"""Pictures, which are images or frames of a video, and reading many of them in one pass."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mmfauna_data.conversion import Decoded
from mmfauna_data.cores import usable_cores
from mmfauna_data.errors import UserError
from mmfauna_data.fingerprint import Fingerprint
from mmfauna_data.images import image_size, read_image, to_grey
from mmfauna_data.packages import is_package, read_package
from mmfauna_data.progress import progress
from mmfauna_data.video import open_video

THUMBNAIL_SIDE = 64
_READERS = 4
_READ_AHEAD = 16


@dataclass(frozen=True)
class Picture:
    """An image file. Nothing is opened until its pixels, or an unstated size, are asked for.

    Attributes:
        path: The file that holds the pixels.
        name: What the label file calls it.
        stated_size: Width and height according to the label file, if it says.
        identifier: Its id in a COCO file, if those are whole numbers.
        upright: False if the labelling tool ignores the image's orientation tag. The tag is
            also ignored where the stated size shows that the tool did.
    """

    path: Path
    name: str
    stated_size: tuple[int, int] | None = field(default=None, compare=False)
    identifier: int | None = field(default=None, compare=False)
    upright: bool = field(default=True, compare=False, kw_only=True)

    def read(self) -> NDArray[np.uint8]:
        """Decode the picture as RGB, (height, width, 3). For many, `read_pictures` is faster."""
        pixels = read_image(self.path, self.upright)
        height, width = pixels.shape[:2]
        if width != height and self.stated_size == (height, width):
            return read_image(self.path, not self.upright)
        return pixels

    def confirm_size(self, size: tuple[int, int]) -> None:
        """Raise if the labels were made on a picture of another size than the decoded one."""
        if (stated := self.stated_size) and stated != size:
            raise UserError(
                f"{self.path} is {size[0]}x{size[1]}, but labelled as {stated[0]}x{stated[1]}. "
                "Use the image that was labelled, or correct the size."
            )

    @property
    def width(self) -> int:
        return self._size[0]

    @property
    def height(self) -> int:
        return self._size[1]

    @property
    def fingerprint(self) -> Fingerprint:
        """What recognises it in another file or step. It has the decoded size too."""
        return self._summary[0]

    @property
    def overview(self) -> tuple[tuple[int, int], NDArray[np.uint8]]:
        """The decoded width and height, and the thumbnail that format-1 model folders hash."""
        return self.fingerprint.size, self._summary[1]

    @cached_property
    def _summary(self) -> tuple[Fingerprint, NDArray[np.uint8]]:
        return _summarise(self.read())

    @cached_property
    def _size(self) -> tuple[int, int]:
        return self.stated_size or self._measure()

    def _measure(self) -> tuple[int, int]:
        return image_size(self.path, self.upright)


@dataclass(frozen=True)
class VideoFrame(Picture):
    """A frame of the video at `path`, or of the HDF5 `dataset` inside the package there.

    Attributes:
        frame: Its number, from 0.
        time: Its seconds from the video's first frame, where that has been read.
        crop: The part that was labelled, as left, top, right and bottom, if not all of it was.
    """

    frame: int = 0
    dataset: str | None = None
    time: float | None = field(default=None, compare=False)
    crop: tuple[int, ...] | None = None

    def read(self) -> NDArray[np.uint8]:
        return next(read_pictures([self]))[1]

    def _cut_from(self, image: Decoded | NDArray[np.uint8]) -> NDArray[np.uint8]:
        """Its pixels, from the whole frame. A crop is black where it reaches beyond the frame."""
        if isinstance(image, Decoded):
            image = (image if self.upright else replace(image, turns=0)).rgb()
        return np.array(Image.fromarray(image).crop(self.crop)) if self.crop else image  # type: ignore[arg-type]

    def _measure(self) -> tuple[int, int]:
        if self.crop:
            left, top, right, bottom = self.crop
            return right - left, bottom - top
        return self.fingerprint.size


_Outcome = tuple[Picture, NDArray[np.uint8] | UserError]


def read_pictures(
    pictures: Iterable[Picture], on_error: Callable[[Picture, UserError], None] | None = None
) -> Iterator[tuple[Picture, NDArray[np.uint8]]]:
    """Yield each picture with its RGB pixels, in at most one pass over each video.

    Images come first, in the order given, and then each video's frames by number. A picture that
    can't be read is passed to `on_error`, or else raises. The others remember their fingerprints.
    """
    images, videos = [], defaultdict(list)
    for picture in pictures:
        if isinstance(picture, VideoFrame):
            videos[picture.path, picture.dataset].append(picture)
        else:
            images.append(picture)
    for outcomes in (_read_images(images), *map(_read_frames, videos.values())):
        for picture, outcome in outcomes:
            if not isinstance(outcome, UserError):
                if not _is_summarised(picture):
                    vars(picture)["_summary"] = _summarise(outcome)
                yield picture, outcome
            elif on_error:
                on_error(picture, outcome)
            else:
                raise outcome


def scan_pictures(pictures: Iterable[Picture]) -> dict[Picture, str]:
    """Decode the pictures that have no fingerprint yet, so that asking for it costs nothing.

    Returns:
        Why each unusable picture is so: it can't be read, or is not of its stated size.
    """
    pictures = list(pictures)
    faults: dict[Picture, UserError] = {}
    unread = [picture for picture in pictures if not _is_summarised(picture)]
    for _ in progress(read_pictures(unread, faults.__setitem__), "Reading", len(unread)):
        pass
    for picture in filter(_is_summarised, pictures):
        try:
            picture.confirm_size(picture.fingerprint.size)
        except UserError as error:
            faults[picture] = error
    return {picture: str(faults[picture]) for picture in pictures if picture in faults}


def _is_summarised(picture: Picture) -> bool:
    return "_summary" in vars(picture)


def _summarise(pixels: NDArray[np.uint8]) -> tuple[Fingerprint, NDArray[np.uint8]]:
    grey = to_grey(pixels)
    thumbnail = cv2.resize(grey, (THUMBNAIL_SIDE,) * 2, interpolation=cv2.INTER_AREA)
    return Fingerprint.of(grey), np.asarray(thumbnail, np.uint8)


def _read_images(pictures: list[Picture]) -> Iterator[_Outcome]:
    def attempt(picture: Picture) -> _Outcome:
        try:
            return picture, picture.read()
        except UserError as error:
            return picture, error

    if usable_cores() == 1:
        yield from map(attempt, pictures)
        return
    with ThreadPoolExecutor(min(usable_cores(), _READERS)) as pool:
        for start in range(0, len(pictures), _READ_AHEAD):
            yield from pool.map(attempt, pictures[start : start + _READ_AHEAD])


def _read_frames(pictures: list[VideoFrame]) -> Iterator[_Outcome]:
    """Read frames of one video."""
    path, dataset = pictures[0].path, pictures[0].dataset
    waiting = defaultdict(list)
    for picture in pictures:
        waiting[picture.frame].append(picture)
    failure = None
    try:
        for number, image in _decode(path, dataset, sorted(waiting)):
            yield from ((picture, picture._cut_from(image)) for picture in waiting.pop(number))
    except UserError as error:
        failure = error
    for number, unread in waiting.items():
        absent = f"{path} has no readable frame {number}. Use the whole video that was labelled."
        yield from ((picture, failure or UserError(absent)) for picture in unread)


def _decode(
    path: Path, dataset: str | None, numbers: list[int]
) -> Iterator[tuple[int, Decoded | NDArray[np.uint8]]]:
    if not path.is_file():
        raise UserError(f"{path} does not exist. Put the video beside the label file.")
    if dataset or is_package(path):
        yield from read_package(path, dataset, numbers)
    else:
        for number, _, image in open_video(path).pick(numbers):
            yield number, image
