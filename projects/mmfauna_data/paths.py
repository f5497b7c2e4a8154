"""Finding input files, and choosing output paths that harm none of them."""

import hashlib
import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from mmfauna_data.errors import UserError


def files_below(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """The files with one of `suffixes`, at any depth, sorted by name and less hidden ones."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in suffixes
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )


def mirrored(paths: Iterable[Path], target: Path) -> dict[Path, Path]:
    """Each file's place in a copy of their folder tree at `target`, so namesakes stay apart."""
    folders = {path: path.parent.resolve() for path in paths}
    root = os.path.commonpath(list(folders.values()))
    return {path: target / own.relative_to(root) / path.name for path, own in folders.items()}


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
