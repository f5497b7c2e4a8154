"""The guard on every file that a command writes for the user.

A command may replace a file only if MMFauna wrote it and nobody has changed it since. A result
that was corrected in SLEAP or a spreadsheet holds a person's labels, and looks like any other.
So each output's checksum is recorded, in a way that suits even a CSV table with no room for a
mark, and that leaves nothing beside the results. The record is kept twice:

- in a register in the user's cache folder, which knows the file wherever it is copied;
- in an extended attribute of the file, which other users, nodes and containers see too.

If both are lost, the file is refused. None is replaced by mistake.
"""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mmfauna_data.errors import UserError
from mmfauna_data.files import move_into_place, naming_errors
from mmfauna_data.paths import cache_folder, hidden_beside, refuse_overwrite, require_writable

#: The register is split by the outputs' sizes into this many files, so that a look-up is short.
_REGISTER_FILES = 251
_ATTRIBUTE = "user.mmfauna"


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[str | Path] = ()) -> None:
    """Raise unless each of `outputs` can be written without loss. Call this before the work."""
    paths = [path for path in outputs if path]
    refuse_overwrite(paths, inputs)
    seen = set()
    for path in paths:
        if path.resolve() in seen:
            raise UserError(f"{path} is named for two outputs. Give each a name of its own.")
        seen.add(path.resolve())
        _refuse_foreign(path)
        require_writable(path)


@contextmanager
def writing_output(path: Path, job: str = "") -> Iterator[Path]:
    """Yield a temporary path of the same name, which becomes `path` once it is whole.

    Args:
        path: The output. It is checked again at the end, as it may have been edited meanwhile.
        job: A word that `job_of` gives back for as long as the file is unchanged.
    """
    folder = hidden_beside(path, "partial")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        partial = Path(tempfile.mkdtemp(dir=folder), path.name)
        with naming_errors(path):
            try:
                yield partial
            except UserError as error:  # The user knows the file by its final name.
                raise UserError(str(error).replace(str(partial), str(path))) from None
            _refuse_foreign(path)
            _register(partial, job)
            move_into_place(partial, path)
    finally:
        shutil.rmtree(folder, ignore_errors=True)  # With whatever a killed run left there.


def job_of(path: Path) -> str | None:
    """The `job` that `path` was last written with, or None if it is not our unchanged output."""
    if not path.is_file():
        return None
    size = path.stat().st_size
    # The size comes first, so that a long recording is refused without being read.
    entries = [line.split(" ") for line in _records(path, size) if line.startswith(f"{size} ")]
    jobs = {entry[1]: entry[2] for entry in entries if len(entry) == 3}
    return jobs.get(checksum(path)) if jobs else None


def is_output_within(path: Path, targets: Iterable[Path | None]) -> bool:
    """Whether `path` is our unchanged output, and is one of `targets` or lies below one."""
    is_within = any(path.resolve().is_relative_to(target.resolve()) for target in targets if target)
    return is_within and job_of(path) is not None


def checksum(path: Path) -> str:
    """The SHA-256 of a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _refuse_foreign(path: Path) -> None:
    if path.is_dir():
        raise UserError(f"{path} is a folder. Name a file.")
    is_empty = path.is_file() and path.stat().st_size == 0
    if path.exists() and not is_empty and job_of(path) is None:
        raise UserError(
            f"{path} is not known as an unchanged result of MMFauna, so it may be a recording "
            "or hold someone's labels. Choose another name, or delete the file yourself."
        )


def _register(path: Path, job: str) -> None:
    size = path.stat().st_size
    entry = f"{size} {checksum(path)} {job}\n"
    if hasattr(os, "setxattr"):  # Only Linux has them, and not on every file system.
        with suppress(OSError):
            os.setxattr(path, _ATTRIBUTE, entry.encode("ascii"))
    with suppress(OSError):  # A full home folder is no reason to lose the result.
        _register_file(size).parent.mkdir(parents=True, exist_ok=True)
        with _register_file(size).open("a", encoding="ascii") as register:
            register.write(entry)


def _records(path: Path, size: int) -> list[str]:
    """Lines of a size, a checksum and a job, any of which may be about `path`. Its own is last."""
    text = b""
    with suppress(OSError):
        text += _register_file(size).read_bytes()
    if hasattr(os, "getxattr"):
        with suppress(OSError):
            text += b"\n" + os.getxattr(path, _ATTRIBUTE)
    return text.decode("ascii", "replace").splitlines()


def _register_file(size: int) -> Path:
    return cache_folder() / "outputs" / f"{size % _REGISTER_FILES}.txt"
