"""Reading and writing files without losing any."""

import io
import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mmfauna_data.errors import UserError

MAX_FILE_BYTES = 1 << 30


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which replaces `path` once it is whole."""
    path = Path(path)
    if path.is_dir():
        raise UserError(f"{path} is a folder. Name a file.")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{secrets.token_hex(4)}{path.suffix}")
    try:
        with naming_errors(path):
            yield partial
            move_into_place(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def move_into_place(partial: Path, path: Path) -> None:
    """Rename a finished file, so that even a power cut leaves the old one or the new one whole."""
    with partial.open("r+b") as written:
        os.fsync(written.fileno())
    partial.replace(path)


@contextmanager
def naming_errors(path: Path) -> Iterator[None]:
    """Name `path` in an OSError, such as a full disk, that names a temporary file or none."""
    try:
        yield
    except OSError as error:
        if error.errno and (error.filename is None or ".partial" in str(error.filename)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise


def read_bytes(path: str | Path, limit: int = MAX_FILE_BYTES) -> bytes:
    """A file's content. One of over `limit` bytes is refused unread."""
    path = Path(path)
    try:
        if not path.is_file():
            raise UserError(f"{path} does not exist, or is not a file. Check the path.")
        if path.stat().st_size > limit:
            raise UserError(f"{path} is over {limit >> 20} MiB. Split it, or check the path.")
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"{path} can't be read: {error.strerror}.") from None


def read_text(path: str | Path, limit: int = MAX_FILE_BYTES) -> str:
    """UTF-8 text, with or without a byte-order mark, and with any system's line ends."""
    try:
        return io.TextIOWrapper(io.BytesIO(read_bytes(path, limit)), "utf-8-sig").read()
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None


def read_json(path: str | Path) -> Any:
    """Parse a JSON file in any Unicode encoding, with or without a byte-order mark."""
    content = read_bytes(path)
    try:
        return json.loads(content)
    except RecursionError:
        raise UserError(f"{path} is nested too deeply. Export it again.") from None
    except ValueError as error:
        raise UserError(f"{path} is not valid JSON: {error}. Save it again as UTF-8.") from None


def write_json(path: str | Path, value: Any, indent: int | None = 1) -> None:
    """Write `value` atomically, as ASCII that any reader takes in any locale."""
    with replacing(path) as partial:
        partial.write_text(json.dumps(value, indent=indent) + "\n", encoding="ascii")


def csv_text(cell: str) -> str:
    """`cell`, guarded so that a spreadsheet does not run it as a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
