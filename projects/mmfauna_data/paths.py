"""Finding input files, and choosing output paths that harm none of them."""

import hashlib
import os
import re
import tempfile
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from itertools import takewhile
from os.path import isfile
from pathlib import Path, PurePath, PurePosixPath
from unicodedata import normalize

from mmfauna_data.errors import UserError


def files_below(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """The files with one of `suffixes`, at any depth, sorted by name and less hidden ones."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in suffixes
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )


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


def mirrored(paths: Iterable[Path], target: Path) -> dict[Path, Path]:
    """Each file's place in a copy of their folder tree at `target`, so namesakes stay apart."""
    paths = list(paths)
    tails = below_common_folder([path.parent.resolve() for path in paths])
    return {path: target / tail / path.name for path, tail in zip(paths, tails, strict=True)}


def below_common_folder(folders: Sequence[PurePath]) -> list[PurePath]:
    """Each absolute path, less the start that all share. Different drives become folders."""
    levels = zip(*(folder.parts for folder in folders), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    if shared:
        return [PurePath(*folder.parts[shared:]) for folder in folders]
    return [PurePath(re.sub(r"\W+", "_", f.drive).strip("_"), *f.parts[1:]) for f in folders]


def relative_path(path: str | PurePath, start: str | PurePath) -> str:
    """`path` as seen from the folder `start`, with forward slashes. Absolute on another drive."""
    try:
        return os.path.relpath(path, start).replace(os.sep, "/")
    except ValueError:
        return os.path.abspath(path).replace(os.sep, "/")  # noqa: PTH100


def hidden_beside(path: Path, purpose: str) -> Path:
    """A hidden name in the folder of `path`, the same each time, for work towards that file."""
    return path.with_name(f".{safe_name(path.name)}.{purpose}")


def cache_folder() -> Path:
    """The user's cache folder for MMFauna, or a temporary one where home is read-only."""
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    folder = Path(caches, "mmfauna")
    with suppress(OSError):
        if folder.is_absolute():
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folder
    user = os.getuid() if hasattr(os, "getuid") else "cache"
    folder = Path(tempfile.gettempdir(), f"mmfauna-{user}")
    folder.mkdir(mode=0o700, exist_ok=True)
    if hasattr(os, "getuid") and folder.lstat().st_uid != user:
        raise PermissionError(f"{folder} is someone else's. Set XDG_CACHE_HOME to your own folder.")
    return folder


def refuse_overwrite(outputs: Iterable[Path | None], inputs: Iterable[str | Path]) -> None:
    """Raise if one of `outputs` is one of `inputs`, under any name."""
    if taken := {_identity(path): path for path in outputs if path and path.exists()}:
        for source in map(Path, inputs):
            if source.exists() and (output := taken.get(_identity(source))):
                raise UserError(f"{output} is also an input. Choose another output path.")


def require_writable(path: Path) -> None:
    """Raise now if the file could not be written when the work is done."""
    folder = next(parent for parent in path.resolve().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise UserError(f"{path} cannot be written in {folder}. Choose another place.")


def safe_name(text: str) -> str:
    """One harmless path component for `text`. Texts that had to change stay distinct."""
    name = re.sub(r"[^\w.-]", "_", text).strip(".-")[:60]
    if name and name == text:
        return name
    return f"{name}_{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:8]}"


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
