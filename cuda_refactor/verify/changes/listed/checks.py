"""What the instrumented build must check, so that no access to a diff's own buffers goes unchecked."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from cuda_refactor.project.tokens import Token

from ..definitions import Definition
from .declarations import Variable

LEAVES = "leaves the function, or its block"
UNCHECKED = "is used where nothing checks its bounds"


class Refusal(Exception):
    """Its text says what is not listed."""


class Source(Enum):
    ARRAY = auto()
    """An array or one of its rows, by its type."""
    DYNAMIC = auto()
    """Dynamic shared memory, by the bytes of the launch."""
    POINTER = auto()
    """What a pointer was last set to."""
    WORKSPACE = auto()
    """All from its start on. The probe knows where it ends."""
    PART = auto()
    """Of dynamic shared memory, up to the next part."""
    ELSEWHERE = auto()
    """Memory that is not the diff's own, or a heap block as the original allocates it."""


class Extent(NamedTuple):
    source: Source
    text: str = ""


class Row(NamedTuple):
    """A thread's part of dynamic shared memory or of a workspace."""

    within: Extent
    offset: str
    size: str


@dataclass
class Roots:
    """What a diff owns in one function."""

    names: set[str] = field(default_factory=set)
    rows: dict[Token, Row] = field(default_factory=dict)
    """By the first token of the address."""
    parts: dict[str, Extent] = field(default_factory=dict)
    skipped: set[Token] = field(default_factory=set)
    """The tokens that place the rows and parts."""


class Operand(Enum):
    INDEX = auto()
    ARROW = auto()
    ADDRESS = auto()
    """Of one element."""
    BOUND = auto()
    """Of a range, so that it may lie at the end."""
    BYTES = auto()
    VALUE = auto()
    """It is assigned to the pointer, which takes over its extent."""


class Check(NamedTuple):
    function: Definition
    operand: Operand
    first: Token
    last: Token
    extent: Extent
    pointer: str = ""
    row: Row | None = None


@dataclass
class Checks:
    held: dict[Definition, dict[str, frozenset[Variable]]] = field(default_factory=dict)
    """For each name that leads to own buffers, those buffers."""
    pointers: dict[Definition, set[str]] = field(default_factory=dict)
    """Those of the names that are pointers, and so need an extent."""
    positions: dict[str, set[int]] = field(default_factory=dict)
    """By a function's name, the parameters that come with an extent."""
    arguments: dict[tuple[str, Token, int], Extent] = field(default_factory=dict)
    """By the file, the `(` and the position."""
    operands: list[Check] = field(default_factory=list)
    refusals: list[tuple[Definition, str]] = field(default_factory=list)
    """The uses that nothing can check."""

    def hold(self, function: Definition, name: str, buffers: frozenset[Variable]) -> None:
        own = self.held.setdefault(function, {})
        own[name] = own.get(name, frozenset()) | buffers
