"""Arrays that are slow to compute, kept on disk within a limit."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from mmfauna_data.files import replacing
from mmfauna_data.progress import notice


def default_folder() -> Path:
    """Give ``$MMFAUNA_CACHE/features``, by default in the user's cache folder."""
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("MMFAUNA_CACHE") or caches / "mmfauna") / "features"


def digest(*contents: np.ndarray | str) -> str:
    """Give a name that changes with any of the contents, or with an array's shape."""
    hashed = hashlib.sha256()
    for content in map(np.ascontiguousarray, contents):
        hashed.update(f"{content.dtype}{content.shape}".encode())
        hashed.update(content.tobytes())
    return hashed.hexdigest()


class ArrayCache:
    """A folder of arrays, each named by a ``digest`` of all that it depends on.

    No entry can be stale, a damaged one is computed again, and a full disk only costs time.
    Past the limit, the entries used longest ago go. Processes may share the folder.
    """

    def __init__(self, folder: Path, max_bytes: float) -> None:
        self._folder, self._max_bytes = folder, max_bytes
        self._room = 0.0  # what may be written before the folder is measured again
        self._writable = max_bytes > 0

    def get(self, key: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
        """Give the array stored as ``key``, computing it if it is missing."""
        path = self._folder / f"{key}.features.npz"
        try:
            with path.open("rb") as file:
                array = np.lib.npyio.NpzFile(file)["array"]  # a zip file, so it has a checksum
        except (OSError, ValueError, KeyError, EOFError, BadZipFile, NotImplementedError):
            array = compute()
            self._store(path, array)
        with suppress(OSError):
            os.utime(path)
        return array

    def _store(self, path: Path, array: np.ndarray) -> None:
        if not self._writable:
            return
        try:
            with replacing(path) as partial:
                np.savez(partial, array=array)
                self._room -= partial.stat().st_size
            if self._room < 0:
                self._evict()
        except OSError as error:
            self._writable = False
            notice(f"Features are not being cached in {self._folder} ({error.strerror}).")

    def _evict(self) -> None:
        """Delete the oldest entries until a tenth of the limit is free."""
        entries = []
        for path in self._folder.glob("*.features.npz"):
            with suppress(FileNotFoundError):
                status = path.stat()
                entries.append((status.st_mtime_ns, status.st_size, path))
        self._room = self._max_bytes - sum(size for _, size, _ in entries)
        for _, size, path in sorted(entries):
            if self._room >= self._max_bytes / 10:
                break
            path.unlink(missing_ok=True)
            self._room += size
