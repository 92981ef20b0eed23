"""Room for recursion that follows the user's code, such as a sum of thousands of terms or a long chain of calls."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

_FRAMES = 50_000


@contextmanager
def deep_recursion() -> Iterator[None]:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _FRAMES))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
