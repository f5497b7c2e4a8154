"""Images in and out, always as 8-bit RGB, the way a viewer shows them."""

import io
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageSequence
from PIL.PngImagePlugin import PngImageFile
from PIL.TiffImagePlugin import TiffImageFile

from mmfauna_data.depth import Scale, sample_numbers
from mmfauna_data.errors import UserError
from mmfauna_data.files import replacing
from mmfauna_data.paths import files_below

MAX_PIXELS = 150_000_000
SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm"})
# Pillow's other decoders include one that runs Ghostscript.
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM")
#: What each value of the orientation tag asks a viewer to do.
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_QUARTER_TURNS = (5, 6, 7, 8)
_UNDONE_BY = {6: 8, 8: 6}
_NUMBER = re.compile(r"\d+")


@contextmanager
def _opened(source: Path | BinaryIO, name: object) -> Iterator[Image.Image]:
    too_large = UserError(f"{name} has over {MAX_PIXELS:,} pixels. Scale it down.")
    try:
        with Image.open(source, formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise too_large
            yield image
    except Image.DecompressionBombError:
        raise too_large from None
    except FileNotFoundError:
        raise UserError(f"{name} does not exist. Check the path.") from None
    except (OSError, SyntaxError, ValueError, TypeError, cv2.error) as error:
        raise UserError(f"{name} is not a readable image ({error}). Replace it.") from None


def _is_deep(image: Image.Image) -> bool:
    """Whether it has over 8 bits a channel. Pillow's mode says so only for grey images."""
    if isinstance(image, TiffImageFile):
        return max(image.tag_v2.get(ExifTags.Base.BitsPerSample, (1,))) > 8
    if isinstance(image, PngImageFile) and image.tile:
        return str(image.tile[0][3]).endswith(";16B")
    return image.mode.startswith(("I", "F"))


def _deep_values(image: Image.Image, path: Path) -> np.ndarray:
    """The numbers in a deep image or page, (H, W) or RGB (H, W, 3)."""
    if image.mode.startswith(("I", "F")):
        return np.asarray(image)
    # Pillow keeps only the high byte of deep colour.
    flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION
    page = (image.tell(), image.tell() + 1)
    _, pages = cv2.imdecodemulti(np.memmap(path, mode="r"), flags, range=page)
    if not pages:
        raise ValueError("its pixels are damaged")
    return pages[0][..., ::-1]


def _rgb(image: Image.Image) -> NDArray[np.uint8]:
    return np.array(image if image.mode == "RGB" else image.convert("RGB"))


def _scaled(image: Image.Image, path: Path, scale: Scale) -> NDArray[np.uint8]:
    return _rgb(Image.fromarray(scale.apply(_deep_values(image, path))))


def _orientation(image: Image.Image) -> int:
    return image.getexif().get(ExifTags.Base.Orientation, 1)


def read_image(path: str | Path, upright: bool = True) -> NDArray[np.uint8]:
    """The picture at `path` as uint8 RGB (H, W, 3), turned by its orientation tag if `upright`.

    Deep images in one folder that have one size, and names that differ only in their numbers,
    are the frames of one recording. They share a scale.
    """
    path = Path(path)
    with _opened(path, path) as image:
        deep = _is_deep(image)  # First, because looking for a PNG's tag decodes it.
        orientation = _orientation(image)
        if deep:
            series = _NUMBER.sub("0", path.name), image.size, image.mode
            scale = _series_scale(path.absolute().parent, *series, path.parent.stat().st_mtime_ns)
            pixels = _scaled(image, path, scale or Scale.of([_deep_values(image, path)]))
        else:
            pixels = _rgb(image)
        if image.format == "TIFF":  # Its decoder has turned it already.
            return pixels if upright else _turned(pixels, _UNDONE_BY.get(orientation, orientation))
        return _turned(pixels, orientation) if upright else pixels


def _turned(pixels: NDArray[np.uint8], orientation: int) -> NDArray[np.uint8]:
    if orientation not in _TURNS:
        return pixels
    return np.array(Image.fromarray(pixels).transpose(_TURNS[orientation]))


@lru_cache(maxsize=256)
def _series_scale(
    folder: Path, name: str, size: tuple[int, int], mode: str, modified: int
) -> Scale | None:
    """The scale of a folder's numbered images, if there are several. `modified` dates the cache."""
    files = sorted(path for path in folder.iterdir() if _NUMBER.sub("0", path.name) == name)
    if len(files) < 2:
        return None
    samples = []
    for number in sample_numbers(len(files)):
        with suppress(UserError), _opened(files[number], files[number]) as image:
            if (image.size, image.mode) == (size, mode) and _is_deep(image):
                samples.append(_deep_values(image, files[number]))
    return Scale.of(samples) if samples else None


def decode_image(encoded: bytes, name: object = "The stored picture") -> NDArray[np.uint8]:
    """RGB (H, W, 3) from the bytes of an image file. `name` is what an error calls it."""
    with _opened(io.BytesIO(encoded), name) as image:
        if image.mode.startswith(("I", "F")):
            values = np.asarray(image)
            return _rgb(Image.fromarray(Scale.of([values]).apply(values)))
        return _rgb(image)


def image_size(path: str | Path, upright: bool = True) -> tuple[int, int]:
    """The (width, height) that `read_image` would give, from the header."""
    (width, height), orientation = stored_layout(path)
    return (height, width) if upright and orientation in _QUARTER_TURNS else (width, height)


def stored_layout(path: str | Path) -> tuple[tuple[int, int], int]:
    """An image's (width, height) as it is stored, and its orientation tag."""
    with _opened(Path(path), path) as image:
        size = image.size
        if isinstance(image, TiffImageFile):
            size = image.tag_v2[ExifTags.Base.ImageWidth], image.tag_v2[ExifTags.Base.ImageLength]
        return size, _orientation(image)


def is_stack(path: Path) -> bool:
    """Whether it is a TIFF of several pages. A smaller second page is only a preview."""
    if path.suffix.lower() in (".tif", ".tiff"):
        with suppress(UserError, EOFError), _opened(path, path) as image:
            size = image.size
            image.seek(1)
            return image.size == size
    return False


def count_pages(path: Path) -> int:
    """The number of pages of a TIFF, up to the first that is damaged."""
    count = 0
    with suppress(UserError), _opened(path, path) as image:
        for _ in ImageSequence.Iterator(image):
            count += 1
    return count


def read_pages(path: Path, numbers: Iterable[int]) -> Iterator[tuple[int, NDArray[np.uint8]]]:
    """Yield the numbered pages of a TIFF as RGB (H, W, 3) on one scale, up to its last page."""
    with suppress(EOFError), _opened(path, path) as image:
        scale = _stack_scale(path.absolute(), path.stat().st_mtime_ns) if _is_deep(image) else None
        for number in numbers:
            image.seek(number)
            yield number, _scaled(image, path, scale) if scale else _rgb(image)


@lru_cache(maxsize=256)
def _stack_scale(path: Path, modified: int) -> Scale:
    samples = []
    with suppress(UserError), _opened(path, path) as image:
        for number in sample_numbers(count_pages(path)):
            image.seek(number)
            samples.append(_deep_values(image, path))
    return Scale.of(samples)


def to_grey(rgb: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """From (H, W, 3) to (H, W)."""
    return np.asarray(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), np.uint8)


def frame_box(pixels: np.ndarray) -> np.ndarray:
    """The box of a whole image, from its first pixel to its last."""
    return np.array([0, 0, pixels.shape[1] - 1, pixels.shape[0] - 1], np.float32)


def write_image(path: str | Path, pixels: np.ndarray) -> None:
    """Save uint8 RGB atomically, in the format that the suffix names."""
    if Path(path).suffix.lower() not in SUFFIXES:
        raise UserError(f"{path} is not an image name. End it in .png or .jpg.")
    with replacing(path) as partial:
        Image.fromarray(pixels).save(partial, quality=92)


def find_images(paths: Iterable[str | Path]) -> list[Path]:
    """Each file in `paths`, and the visible images below each folder, sorted by name."""
    found: list[Path] = []
    for path in map(Path, paths):
        if path.is_dir():
            found += files_below(path, SUFFIXES)
        elif path.exists():
            found.append(path)
        else:
            raise UserError(f"{path} does not exist. Check the path.")
    return found
