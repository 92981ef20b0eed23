"""Chooses the C++ standard to parse a file with."""

import re
from collections.abc import Collection

from cuda_refactor.project.source import SourceFile

_KNOWN = ("c++14", "c++17", "c++20", "c++23")
_DEFAULT = "c++17"
_SIGNS_OF_20 = (
    r"con(?<!\wcon)(?:cept\s+\w+\s*=|st(?:eval|init)\b)",
    r"requires(?<!\wrequires)\s*[(\w]",
    r"operator\s*<=>",
    r"\[\s*[=&]?\s*\]\s*<",
    r"std::(?:span|numbers|ranges|views|bit_cast|source_location|remove_cvref|type_identity|midpoint|lerp)",
)
_NEEDS_20 = [re.compile(sign) for sign in _SIGNS_OF_20]
"""Apart, as a search for a pattern that starts with a literal is thirty times faster."""
_BROKEN_BY_17 = re.compile(r"C\+\+17 does not allow|reference to '(?:byte|data|size|empty|beta|sample)' is ambiguous")


def first_choice(given: str | None) -> str:
    """CUDA's headers no longer parse as anything older than C++14."""
    return given if given in _KNOWN else _KNOWN[0] if given in ("c++03", "c++11") else _DEFAULT


def second_choice(given: str | None, errors: list[str], sources: Collection[SourceFile]) -> str | None:
    """Another standard that may mend the errors."""
    if first_choice(given) == "c++14":  # the libraries of today's toolkit need a newer one
        return _DEFAULT if any("C++17" in message or "C++ 17" in message for message in errors) else None
    if given or not errors:
        return None
    if any(map(_BROKEN_BY_17.search, errors)):
        return "c++14"
    return "c++20" if any(source.has(sign) for source in sources for sign in _NEEDS_20) else None
