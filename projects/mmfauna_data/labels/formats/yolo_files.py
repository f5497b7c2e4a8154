"""Find a YOLO data set's images and label files where Ultralytics finds them.

Ultralytics starts from its own data folder. Here the YAML file's folder stands in for that, and a
path from another computer loses its leading folders until it fits.
"""

import glob
import os
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from mmfauna_data.errors import UserError
from mmfauna_data.files import read_text
from mmfauna_data.images import SUFFIXES
from mmfauna_data.paths import locate_files


def split_images(config: dict[Any, Any], root: Path, split: str) -> list[Path]:
    """The images of a split, which names folders or text files that list them."""
    listed, given = config.get(split), config.get("path", "")
    entries = listed if isinstance(listed, list) else [listed]
    if not all(isinstance(entry, str) and entry for entry in entries) or not isinstance(given, str):
        raise UserError(f"'{split}' must name a folder of images, or a text file that lists them.")
    given = given.replace("\\", "/")
    bases = [root / given, root.parent / given, Path.cwd() / given, root] if given else [root]
    if given and os.path.normpath(given) == ".":
        bases = [root, Path.cwd()]
    images = []
    for entry in entries:
        path = _find(str(entry), bases)
        if path is None:
            raise UserError(f"'{split}' is {entry!r}, but {bases[0] / str(entry)} does not exist.")
        images += under(path) if path.is_dir() else _listed(path, bases)
    return list(dict.fromkeys(images))


def under(folder: Path) -> list[Path]:
    """The images at any depth of a folder, through links too, without hidden ones."""
    names = glob.glob("**/*.*", root_dir=folder, recursive=True)  # noqa: PTH207
    return [folder / name for name in sorted(names) if Path(name).suffix.lower() in SUFFIXES]


def label_file(image: Path) -> Path:
    """The last ``images`` in the path becomes ``labels``. Else the text is beside the image."""
    beside = image.with_suffix(".txt")
    folders = list(image.parent.parts)
    if "images" not in folders:
        return beside
    folders[-1 - folders[::-1].index("images")] = "labels"
    apart = Path(*folders, beside.name)
    return beside if beside.is_file() and not apart.is_file() else apart


def strays(images: Sequence[Path]) -> list[Path]:
    """The label files that lie among those of `images`, and belong to none of them."""
    expected = set(map(label_file, images))
    folders = {text.parent for text in expected}
    found = {text for folder in folders for text in folder.glob("[!.]*.txt")}
    return sorted(text for text in found - expected if text.name != "classes.txt")


def _find(entry: str, bases: Sequence[Path]) -> Path | None:
    path = PurePosixPath(entry.replace("\\", "/"))
    # Roboflow writes "../train/images" for a folder beside the file.
    spellings = [path, PurePosixPath(str(path).removeprefix("../"))]
    if path.is_absolute() or ":" in entry:
        spellings += [PurePosixPath(*path.parts[start:]) for start in range(1, len(path.parts))]
    candidates = (os.path.normpath(base / spelled) for spelled in spellings for base in bases)
    return next(map(Path, filter(os.path.exists, candidates)), None)


def _listed(list_file: Path, bases: Sequence[Path]) -> list[Path]:
    lines = [line.strip() for line in read_text(list_file).splitlines()]
    names = sorted(line for line in lines if PurePosixPath(line).suffix.lower() in SUFFIXES)
    paths = locate_files(names, [list_file.parent, *bases, Path.cwd()])
    return [Path(os.path.normpath(paths[name])) for name in names]
