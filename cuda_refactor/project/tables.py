"""Makes a dataclass of a TOML table, checking each key and value against the fields' types."""

import difflib
import json
import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import MISSING, fields, is_dataclass
from enum import Enum
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from .errors import UserError

T = TypeVar("T")
_SCALARS = {bool: "true or false", int: "a whole number, 0 or more", float: "a number, 0 or more"}


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The end of a message about a word that is none of `choices`."""
    choices = sorted(choices)
    close = difflib.get_close_matches(word.lower().replace("_", "-"), choices, n=1)
    return f"did you mean `{close[0]}`?" if close else f"the choices are {', '.join(choices)}"


def from_table(kind: type[T], table: Mapping[str, Any], folder: Path, prefix: str = "") -> T:
    """Keys are the fields' names with dashes. Paths are taken relative to `folder`."""
    assert is_dataclass(kind)
    hints, known = get_type_hints(kind), {each.name.replace("_", "-"): each for each in fields(kind)}
    for key, value in table.items():
        if key not in known:
            raise UserError(f"unknown key `{prefix}{key}`; {_advice(key, value, known, hints, prefix)}")
    for key, each in known.items():
        if key not in table and each.default is MISSING and each.default_factory is MISSING:
            raise UserError(f"`{prefix}{key}` is missing")
    names = {key: known[key].name for key in table}
    return kind(**{name: _convert(hints[name], table[key], folder, prefix + key) for key, name in names.items()})


def _advice(key: str, value: Any, known: Iterable[str], hints: Mapping[str, Any], prefix: str) -> str:
    if isinstance(value, dict) and value and all(inner in known for inner in value):
        return f"its keys need no `[{prefix}{key}]` above them"
    for name, hint in hints.items():
        if is_dataclass(hint) and key.replace("-", "_") in get_type_hints(hint):
            return f"it belongs under `[{prefix}{name}]`"
    return suggestion(key, known) + " (Keys of the top level go above the first table.)" * bool(prefix)


def _convert(hint: Any, value: Any, folder: Path, key: str) -> Any:
    if isinstance(hint, UnionType):
        hint = next(option for option in get_args(hint) if option is not NoneType)
    if get_origin(hint) is tuple:
        if not isinstance(value, list):
            raise _mistake(key, f"a list, such as [{_shown(value)}]", value)
        return tuple(_convert(get_args(hint)[0], item, folder, f"{key}[{at}]") for at, item in enumerate(value))
    if get_origin(hint) is dict or is_dataclass(hint):
        if not isinstance(value, dict):
            raise _mistake(key, "a table", value)
        if get_origin(hint) is dict:
            return {name: _convert(get_args(hint)[1], item, folder, f"{key}.{name}") for name, item in value.items()}
        return from_table(hint, value, folder, f"{key}.")
    if hint is object:
        return value
    if hint in _SCALARS:
        if type(value) not in ((int, float) if hint is float else (hint,)) or not 0 <= value < math.inf:
            raise _mistake(key, _SCALARS[hint] + " (without quotes)" * isinstance(value, str), value)
        return value
    if not isinstance(value, str) or "\0" in value:
        raise _mistake(key, "a string in quotes", value)
    if issubclass(hint, Enum) and value not in (choices := [member.value for member in hint]):
        raise UserError(f"`{key}` cannot be {_shown(value)}; {suggestion(value, choices)}")
    return Path(os.path.normpath(folder / value)) if hint is Path else hint(value)


def _shown(value: Any) -> str:
    return json.dumps(value, default=str, ensure_ascii=False)


def _mistake(key: str, wanted: str, value: Any) -> UserError:
    return UserError(f"`{key}` must be {wanted}, not {_shown(value)}")
