"""What the compiler makes of a file, in a form that can be compared before and after a patch."""

from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from cuda_refactor.project.source import Span

from .code import Problem


class Side(Enum):
    """A way to compile a file. The value completes "would not compile …"."""

    DEVICE = ""
    HOST = " for the host"
    PLAIN = " as plain C++"


class Resolution(NamedTuple):
    """What a name, a `sizeof` or a variable's declaration means, in the text or in one instantiation."""

    name: str
    declaration: Span | None
    """Where the user's code declares it."""
    detail: str
    """A library function's symbol, an instantiation's signature, a size or a type."""
    is_overloadable: bool = False
    is_extern: bool = False
    is_variable: bool = False
    """It is a variable's declaration, and the detail is its type, which depends on no template."""


@dataclass(frozen=True)
class Compilation:
    problems: list[Problem]
    resolutions: dict[Span, set[Resolution]]
    """By the place of the name, or the extent of the `sizeof` or the declaration."""
    functions: list[Span]
    templates: list[Span]
    """Those whose instantiations were too many to look through."""
    device_functions: set[Span] = field(default_factory=set)
