"""Taking turns with other runs."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from mmfauna_data.progress import notice


class BusyError(Exception):
    """Another process holds the lock."""


@contextmanager
def only_writer(
    target: Path, lock_file: Path, *, wait: bool = True, remove: bool = False
) -> Iterator[None]:
    """Keep other processes from changing `target`. The lock dies with its process.

    Args:
        target: What is protected, for the message.
        lock_file: The file to lock.
        wait: Whether to wait for a process that has the lock, or raise `BusyError`.
        remove: Whether to delete `lock_file` at the end.
    """
    lock_file.parent.mkdir(parents=True, exist_ok=True)
    # Others of the group must open the file too, to see that it is locked.
    lock = FileLock(lock_file, mode=0o664, is_singleton=True)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        if not wait:
            raise BusyError(target) from None
        notice(f"Waiting for another run that is using {target}.")
        lock.acquire()
    try:
        yield
    finally:
        if remove and lock.lock_counter == 1:
            # Once released, the file could be another run's lock. Windows refuses to delete an
            # open file, and there filelock deletes it on release.
            with suppress(OSError):
                lock_file.unlink()
        lock.release()
