"""A frozen backbone's features, kept in memory and on disk, each within a limit."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar
from zipfile import BadZipFile

import numpy as np
import torch
from cachetools import LRUCache

from mmfauna_data.files import replacing
from mmfauna_data.paths import cache_folder
from mmfauna_data.progress import notice

T = TypeVar("T")

#: The features of one image: a tensor for each output of the backbone.
Maps = tuple[torch.Tensor, ...]

#: The limit of `default_folder`, which poses and detectors share.
DEFAULT_FOLDER_MEGABYTES = 4000
_SUFFIX = ".features.npz"


def default_folder() -> Path:
    """`$MMFAUNA_CACHE/features`, by default in the user's cache folder."""
    return Path(os.environ.get("MMFAUNA_CACHE") or cache_folder()) / "features"


def digest(*contents: np.ndarray | str) -> str:
    """A key that changes with any of the contents, or with an array's shape."""
    hashed = hashlib.sha256()
    for content in map(np.ascontiguousarray, contents):
        hashed.update(f"{content.dtype}{content.shape}".encode())
        hashed.update(content.tobytes())
    return hashed.hexdigest()


class FeatureCache:
    """Features by key. A key is a `digest` of all that they depend on, so none can be stale.

    Past a limit, the entries used longest ago go. A damaged entry is computed again, and a full or
    read-only disk only costs time. Processes may share a folder.

    Args:
        megabytes: The limit in memory.
        folder: Where every entry is kept for later runs. Without it, what does not fit in memory
            goes to a temporary folder, which lasts as long as the cache.
        disk_megabytes: The limit in that folder.
        device: Where features are returned, and whose memory holds them.
    """

    def __init__(
        self,
        megabytes: float = 0,
        folder: str | Path | None = None,
        disk_megabytes: float = 8000,
        device: torch.device | str = "cpu",
    ) -> None:
        self._device = torch.device(device)
        limit = megabytes * 1e6
        if self._device.type == "cuda":  # Training needs most of a small GPU.
            limit = min(limit, torch.cuda.get_device_properties(self._device).total_memory / 4)
        self._memory: LRUCache[str, Maps] = LRUCache(limit, getsizeof=_size)
        self._disk = _Disk(Path(folder) if folder else None, disk_megabytes * 1e6)
        self._writes_through = bool(folder)

    def fetch(
        self,
        keys: Sequence[str],
        inputs: Sequence[T],
        compute: Callable[[list[T]], Sequence[Maps]],
        batch_size: int = 1,
    ) -> list[Maps]:
        """The features of each input. `compute` gets the missing ones, `batch_size` at a time."""
        found = {key: maps for key in keys if (maps := self.get(key)) is not None}
        missing = {key: item for key, item in zip(keys, inputs, strict=True) if key not in found}
        order = list(missing)
        for start in range(0, len(order), batch_size):
            batch = order[start : start + batch_size]
            for key, maps in zip(batch, compute([missing[key] for key in batch]), strict=True):
                found[key] = self.put(key, maps)
        return [found[key] for key in keys]

    def get(self, key: str) -> Maps | None:
        """The entry under `key`, if there is one. Do not change it."""
        if key in self._memory:
            return self._memory[key]
        maps = self._disk.read(key)
        return None if maps is None else self._remember(key, maps)

    def put(self, key: str, maps: Maps) -> Maps:
        """Add an entry, and return it on the cache's device."""
        if self._writes_through:
            self._disk.write(key, maps)
        return self._remember(key, maps)

    def _remember(self, key: str, maps: Maps) -> Maps:
        # A copy, because a slice of a batch would keep the whole batch in memory.
        maps = tuple(tensor.to(self._device, copy=True) for tensor in maps)
        if _size(maps) > self._memory.maxsize:
            self._spill(key, maps)
            return maps
        while self._memory.currsize + _size(maps) > self._memory.maxsize:
            self._spill(*self._memory.popitem())
        self._memory[key] = maps
        return maps

    def _spill(self, key: str, maps: Maps) -> None:
        if not self._writes_through and key not in self._disk:
            self._disk.write(key, maps)


def _size(maps: Maps) -> int:
    return sum(tensor.nbytes for tensor in maps)


class _Disk:
    """A folder with one file for each entry. With no `folder`, a temporary one."""

    def __init__(self, folder: Path | None, max_bytes: float) -> None:
        self._folder, self._max_bytes = folder, max_bytes
        self._room = 0.0  # What may be written before the folder is measured again.
        self._writable = max_bytes > 0

    def __contains__(self, key: str) -> bool:
        return self._folder is not None and (self._folder / f"{key}{_SUFFIX}").exists()

    def read(self, key: str) -> Maps | None:
        if self._folder is None:
            return None
        path = self._folder / f"{key}{_SUFFIX}"
        try:
            with path.open("rb") as file:
                arrays = np.lib.npyio.NpzFile(file)  # A zip file, so it has checksums.
                maps = tuple(torch.from_numpy(array) for array in arrays.values())
        except (OSError, ValueError, TypeError, EOFError, BadZipFile, NotImplementedError):
            with suppress(OSError):
                path.unlink()
            return None
        with suppress(OSError):
            os.utime(path)
        return maps

    def write(self, key: str, maps: Maps) -> None:
        if not self._writable:
            return
        try:
            if self._folder is None:
                self._temporary = tempfile.TemporaryDirectory(prefix="mmfauna-")
                self._folder = Path(self._temporary.name)
            with replacing(self._folder / f"{key}{_SUFFIX}") as partial:
                np.savez(partial, *(tensor.cpu().numpy() for tensor in maps))
                self._room -= partial.stat().st_size
            if self._room < 0:
                self._evict(self._folder)
        except OSError as error:
            self._writable = False
            notice(f"Features are not being cached in {self._folder} ({error.strerror}).")

    def _evict(self, folder: Path) -> None:
        """Delete the oldest entries until a tenth of the limit is free."""
        entries = []
        for path in folder.glob(f"*{_SUFFIX}"):
            with suppress(FileNotFoundError):
                status = path.stat()
                entries.append((status.st_mtime_ns, status.st_size, path))
        self._room = self._max_bytes - sum(size for _, size, _ in entries)
        for _, size, path in sorted(entries):
            if self._room >= self._max_bytes / 10:
                break
            path.unlink(missing_ok=True)
            self._room += size
