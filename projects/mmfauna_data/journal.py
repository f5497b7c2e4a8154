"""Finished work, kept on disk so that an interrupted command can go on from it."""

import hashlib
import json
import os
import shutil
import struct
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from mmfauna_data.locking import only_writer
from mmfauna_data.paths import hidden_beside

#: A record starts with the lengths of its key and its content, and the CRC-32 of both.
_HEADER = struct.Struct("<III")
#: A power cut loses the records of at most this many seconds. A kill loses none.
_SYNC_SECONDS = 30
_SAMPLE_BYTES = 16_384


def job_key(settings: Any, files: Iterable[str | Path] = ()) -> str:
    """A word that changes with `settings`, which are JSON data or paths, and with any of `files`.

    A file is known by its size and the time of its last change, since recordings are too long
    to read twice.
    """
    statuses = [path.stat() if path.exists() else None for path in map(Path, files)]
    stamps = [status and (status.st_size, status.st_mtime_ns) for status in statuses]
    text = json.dumps([settings, stamps], default=str, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def sample_key(files: Iterable[Path]) -> str:
    """A word for the sizes of `files` and a sample of their bytes, which copying leaves alone."""
    digest = hashlib.sha256()
    for path in files:
        with suppress(OSError), path.open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            digest.update(str(size).encode())
            for start in (0, size // 2, max(size - _SAMPLE_BYTES, 0)):
                file.seek(start)
                digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()[:32]


class Journal:
    """Bytes by key, in a file that only grows. A record that was cut short is dropped."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._places: dict[str, tuple[int, int]] = {}
        self._end = 0
        self._synced = time.monotonic()
        size = file.seek(0, os.SEEK_END)
        while self._index_next_record(size):
            pass
        file.truncate(self._end)

    def __len__(self) -> int:
        return len(self._places)

    def __iter__(self) -> Iterator[str]:
        """The keys, in the order in which they were first written."""
        return iter(self._places)

    def __contains__(self, key: str) -> bool:
        return key in self._places

    def __getitem__(self, key: str) -> bytes:
        start, length = self._places[key]
        self._file.seek(start)
        return self._file.read(length)

    def __setitem__(self, key: str, content: bytes) -> None:
        name = key.encode(errors="surrogatepass")
        body = name + content
        self._file.seek(self._end)
        crc = zlib.crc32(body, len(name))
        self._file.write(_HEADER.pack(len(name), len(content), crc) + body)
        self._file.flush()
        self._add(key, len(content))
        if time.monotonic() > self._synced + _SYNC_SECONDS:
            os.fsync(self._file.fileno())
            self._synced = time.monotonic()

    def clear(self) -> None:
        """Forget every record."""
        self._places.clear()
        self._end = self._file.truncate(0)

    def _index_next_record(self, size: int) -> bool:
        """Note where the next record lies. False if there is no whole one."""
        if self._end + _HEADER.size > size:
            return False
        self._file.seek(self._end)
        key_length, length, crc = _HEADER.unpack(self._file.read(_HEADER.size))
        if not key_length or self._file.tell() + key_length + length > size:
            return False
        body = self._file.read(key_length + length)
        if zlib.crc32(body, key_length) != crc:
            return False
        self._add(body[:key_length].decode(errors="surrogatepass"), length)
        return True

    def _add(self, key: str, length: int) -> None:
        """Note the record whose content, of `length` bytes, ends where the file now stands."""
        self._end = self._file.tell()
        self._places[key] = (self._end - length, length)


def lock_output(out: Path, wait: bool = True) -> AbstractContextManager[None]:
    """Keep other processes from working on `out`. Unless `wait`, raise `BusyError` if one is."""
    return only_writer(out, hidden_beside(out, "lock"), wait=wait, remove=True)


def has_journal(out: Path, job: str) -> bool:
    """Whether a run of `job` has begun and not ended."""
    return (hidden_beside(out, "unfinished") / job).exists()


@contextmanager
def open_journal(out: Path, job: str) -> Iterator[Journal]:
    """Yield the journal of the `job` that makes `out`, with what earlier runs of it finished.

    It lies in a hidden folder beside `out`. An exception or a kill leaves it there, unless it is
    empty, and a normal end removes it. One process has it at a time.

    Args:
        out: The job's output.
        job: From `job_key`. Another job for the same output starts afresh.
    """
    folder = hidden_beside(out, "unfinished")
    with lock_output(out):
        folder.mkdir(exist_ok=True)
        path = folder / job
        path.touch()
        try:
            with path.open("r+b") as file:
                yield Journal(file)
        except BaseException:
            with suppress(OSError):
                if not path.stat().st_size:
                    path.unlink()
                    folder.rmdir()
            raise
        shutil.rmtree(folder)
