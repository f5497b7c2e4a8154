"""Taking turns with other runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from mmfauna_data.progress import notice


@contextmanager
def only_writer(model: Path, lock_file: Path) -> Iterator[None]:
    """Wait for any other process that is changing `model`. The lock dies with its process."""
    lock_file.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(lock_file, is_singleton=True)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        notice(f"Waiting for another run that is using {model}.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
