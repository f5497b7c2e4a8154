"""A cache that lets the runs of a study prepare their labels, crops and features only once."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")

_made: ContextVar[dict[Hashable, Any]] = ContextVar("made")


@contextmanager
def caching_runs() -> Iterator[None]:
    """Keep the results of `make_once` during this block, in which no data file may change."""
    token = _made.set({})
    try:
        yield
    finally:
        _made.reset(token)


def make_once(key: Hashable, make: Callable[..., T], *arguments: Any) -> T:
    """`make(*arguments)`, which `key` must identify. The caller must not change the result.

    Outside `caching_runs`, nothing is kept and every call makes a new one.
    """
    made = _made.get({})
    if key not in made:
        made[key] = make(*arguments)
    return made[key]
