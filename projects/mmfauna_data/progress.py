"""Progress and notices, on standard error."""

import os
import sys
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from tqdm import tqdm

T = TypeVar("T")
#: Is told how many more items are done.
Advance = Callable[[int], object]


class _Bar(tqdm):
    monitor_interval = 0  # tqdm would start a thread of its own.

    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        """A log gets whole lines, so that no notice or later update runs into one."""
        if sys.stderr.isatty():
            return bool(super().display(msg, pos))
        if msg is None:
            print(self, file=sys.stderr)
        return False


def _is_first_rank() -> bool:
    return os.environ.get("RANK", "0") == "0"


def progress(items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    """Yield `items` under a progress bar."""
    return _Bar(items, description, total, **_style())


def progress_bar(description: str, total: int | None, unit: str) -> tqdm:
    """A bar with the speed and the time left. Use it as a context, and call its `update`."""
    return _Bar(None, description, total, unit=f" {unit}", smoothing=0.02, **_style())


def notice(message: str) -> None:
    """Tell the user something that is not a result, once for all ranks."""
    if not _is_first_rank():
        return
    if sys.stderr.isatty():
        tqdm.write(message, file=sys.stderr)  # Above the bars, which it draws again.
    else:
        print(message, file=sys.stderr)


def _style() -> dict[str, Any]:
    """A log file gets an update only every half minute."""
    interval = 0.2 if sys.stderr.isatty() else 30
    return {
        "mininterval": interval,
        "miniters": 1,
        "delay": interval,
        "leave": False,
        "disable": not _is_first_rank(),
    }
