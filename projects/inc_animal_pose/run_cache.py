"""Preparing data once for many runs, while the caller vouches that its files do not change."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")

_made: ContextVar[dict[Hashable, Any]] = ContextVar("made")


@contextmanager
def sharing() -> Iterator[None]:
    """Within this block, `shared` makes each thing once."""
    token = _made.set({})
    try:
        yield
    finally:
        _made.reset(token)


def shared(key: Hashable, make: Callable[..., T], *arguments: Any) -> T:
    """`make(*arguments)`, which `key` must identify. The caller must not change the result."""
    made = _made.get({})
    if key not in made:
        made[key] = make(*arguments)
    return made[key]
