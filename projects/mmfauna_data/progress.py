"""Progress and notices, on standard error."""

import os
import sys
from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")


def _is_first_rank() -> bool:
    return os.environ.get("RANK", "0") == "0"


def progress(items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    """Yield `items` under a progress bar. A log file gets an update only every half minute."""
    interval = 0.2 if sys.stderr.isatty() else 30
    return tqdm(
        items,
        desc=description,
        total=total,
        mininterval=interval,
        maxinterval=60,
        delay=interval,
        leave=False,
        disable=not _is_first_rank(),
    )


def notice(message: str) -> None:
    """Tell the user something that is not a result, once for all ranks."""
    if _is_first_rank():
        tqdm.write(message, file=sys.stderr)
