"""How the processes of a distributed run share the images."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Ranks:
    """This process's place among those that train together. The default is a lone process.

    Attributes:
        rank: Its index.
        size: How many there are.
        all_gather: Takes a value in every process, and gives each the list of them, by rank.
    """

    rank: int = 0
    size: int = 1
    all_gather: Callable[[Any], list[Any]] = lambda value: [value]

    def share(self, images: Iterable[int]) -> list[int]:
        """Give this process's images. An image always goes to the same rank, which caches it."""
        return [image for image in images if image % self.size == self.rank]

    def pool(self, items: list[T]) -> list[T]:
        """Join every process's items."""
        return [item for part in self.all_gather(items) for item in part]
