"""Images in and out, always as 8-bit RGB, the way a viewer shows them."""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageOps

from mmfauna_data.errors import UserError
from mmfauna_data.files import replacing
from mmfauna_data.paths import files_below

MAX_PIXELS = 150_000_000
SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm"})
# Pillow's other decoders include one that runs Ghostscript.
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM")
_QUARTER_TURNS = (5, 6, 7, 8)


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
    except (OSError, SyntaxError, ValueError) as error:
        raise UserError(f"{name} is not a readable image ({error}). Replace it.") from None


def _pixels(image: Image.Image) -> np.ndarray:
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith(("I", "F")):
        # Cameras put 10 or 12 bits in a 16-bit file, so scale by the depth in use.
        grey = np.nan_to_num(np.asarray(image, dtype=np.float32)).clip(0)
        peak = float(grey.max())
        white = 1 if image.mode == "F" and peak <= 1 else 2 ** max(8, int(peak).bit_length()) - 1
        image = Image.fromarray(np.rint(grey * (255 / white)).astype(np.uint8))
    return np.array(image if image.mode == "RGB" else image.convert("RGB"))


def read_image(path: str | Path) -> np.ndarray:
    """The picture at `path` as uint8 RGB (H, W, 3), turned upright by its EXIF orientation."""
    with _opened(Path(path), path) as image:
        return _pixels(image)


def decode_image(encoded: bytes, name: object = "The stored picture") -> np.ndarray:
    """As `read_image`, from the bytes of a file. `name` is what an error calls it."""
    with _opened(io.BytesIO(encoded), name) as image:
        return _pixels(image)


def image_size(path: str | Path) -> tuple[int, int]:
    """The (width, height) that `read_image` would give, from the header."""
    with _opened(Path(path), path) as image:
        turned = image.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS
        return (image.height, image.width) if turned else image.size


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
