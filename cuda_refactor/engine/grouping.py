"""Groups things that have a file in common."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

Item = TypeVar("Item")


def connected(items: Sequence[Item], files: Callable[[Item], Iterable[str]]) -> list[list[Item]]:
    """Groups and their members keep the order of `items`."""
    leaders = list(range(len(items)))

    def leader(index: int) -> int:
        while leaders[index] != index:
            leaders[index] = leaders[leaders[index]]
            index = leaders[index]
        return index

    first_user: dict[str, int] = {}
    for index, item in enumerate(items):
        for path in files(item):
            earlier, later = sorted((leader(first_user.setdefault(path, index)), leader(index)))
            leaders[later] = earlier
    groups: dict[int, list[Item]] = {}
    for index, item in enumerate(items):
        groups.setdefault(leader(index), []).append(item)
    return list(groups.values())
