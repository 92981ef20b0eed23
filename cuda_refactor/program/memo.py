"""Results that analyses keep. They hold model objects, so they live in their program and go with it."""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, TypeVar, cast

from cuda_refactor.program.program import Program

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")


def table(program: Program, owner: object) -> dict[Any, Any]:
    return cast(dict[Any, Any], program.memo.setdefault(owner, {}))


def memoised(analysis: Callable[[Program, Key], Value]) -> Callable[[Program, Key], Value]:
    @wraps(analysis)
    def remembered(program: Program, key: Key) -> Value:
        known: dict[Key, Value] = table(program, analysis)
        if key not in known:
            known[key] = analysis(program, key)
        return known[key]

    return remembered
