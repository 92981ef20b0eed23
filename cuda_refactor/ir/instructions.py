"""The instructions. Each is also the value that it yields.

Variables live in memory, as in unoptimised LLVM. A reference is a pointer, and a structure can be loaded and stored
whole. `ssa.py` links each load to the store that reaches it.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from cuda_refactor.model.code import Function, Node
from cuda_refactor.model.types import UNKNOWN_TYPE, Callee, ImplicitCall, Type, Variable
from cuda_refactor.project.source import Span

__all__ = ["Function", "Node"]  # analyses take and return these, but never ask for a node's kind

THIS = -1
"""The position, among a method's parameters, of its object."""
ANY_FIELD = "?"
"""Stands for every field: a member of a union, or one whose name is not known."""


@dataclass(eq=False, repr=False)
class Block:
    number: int
    origin: Node
    """The statement or expression that branches or joins here."""
    loop: Loop | None
    closure: Node | None
    """The lambda whose body it belongs to."""
    instructions: list[Instruction] = field(default_factory=list)
    predecessors: list[Block] = field(default_factory=list)
    successors: list[Block] = field(default_factory=list)


@dataclass(eq=False, repr=False)
class Loop:
    """As it is written. A loop made with `goto` is only a cycle in the graph."""

    origin: Node
    parent: Loop | None
    entry: Instruction
    """The jump to its header."""
    test: Branch | None = None
    """The one that comes before each pass."""

    @property
    def header(self) -> Block:
        return self.entry.block.successors[0]

    def contains(self, block: Block) -> bool:
        loop = block.loop
        while loop and loop is not self:
            loop = loop.parent
        return loop is self


@dataclass(eq=False, repr=False, kw_only=True)
class Instruction:
    origin: Node = field(init=False)
    """What it was lowered from. For a load or a store, that is the lvalue."""
    block: Block = field(init=False)
    index: int = field(init=False)
    type: Type = UNKNOWN_TYPE

    @property
    def operands(self) -> list[Instruction]:
        found: list[Instruction] = []
        for part in vars(self).values():
            for item in part if isinstance(part, tuple) else (part,):
                operand = item.value if isinstance(item, Operand) else item
                if isinstance(operand, Instruction):
                    found.append(operand)
        return found


class Operand(NamedTuple):
    """A value, or the address of the object that holds it."""

    value: Instruction
    is_address: bool = False
    is_const: bool = False
    """It is bound to a reference through which nothing can change."""


# Values


@dataclass(eq=False, repr=False)
class Const(Instruction):
    number: int | None
    """None for a float, a string and a constant that another build can change."""


@dataclass(eq=False, repr=False)
class Symbol(Instruction):
    """A macro, a named constant, a template's argument or a `sizeof`. Sizes keep this spelling."""

    text: str
    number: int | None
    """In this build."""


@dataclass(eq=False, repr=False)
class Param(Instruction):
    position: int


@dataclass(eq=False, repr=False)
class Builtin(Instruction):
    name: str
    """Such as `threadIdx.x`."""


@dataclass(eq=False, repr=False)
class Unary(Instruction):
    operator: str
    value: Instruction


@dataclass(eq=False, repr=False)
class Binary(Instruction):
    operator: str
    left: Instruction
    right: Instruction


@dataclass(eq=False, repr=False)
class Compare(Instruction):
    operator: str
    left: Instruction
    right: Instruction


@dataclass(eq=False, repr=False)
class Convert(Instruction):
    value: Instruction
    reinterprets: bool = False
    """The pointer can now reach other fields of its object than the one that it was made from."""


@dataclass(eq=False, repr=False)
class Phi(Instruction):
    """Joins the arms of `?:`, `&&` or `||`, or the meanings that a template's code has in its instantiations."""

    condition: Instruction | None
    when_true: Instruction
    when_false: Instruction
    operator: str = "?:"


@dataclass(eq=False, repr=False)
class FunctionAddress(Instruction):
    callee: Callee


@dataclass(eq=False, repr=False)
class Closure(Instruction):
    """A lambda. Its body is the blocks whose `closure` is this origin."""

    captures: tuple[Instruction, ...]


# Memory


@dataclass(eq=False, repr=False)
class Local(Instruction):
    """The address of an automatic variable or of a temporary. Each mention has its own, with the same slot."""

    slot: int
    variable: Variable | None


@dataclass(eq=False, repr=False)
class Global(Instruction):
    slot: int
    variable: Variable


@dataclass(eq=False, repr=False)
class Field(Instruction):
    base: Instruction
    name: str
    is_exact: bool = True
    """A load gives what was last stored under this name, unlike a bit-field or a member of a union."""


@dataclass(eq=False, repr=False)
class Index(Instruction):
    """All pointer arithmetic."""

    base: Instruction
    offset: Instruction
    element: Type


@dataclass(eq=False, repr=False)
class Declare(Instruction):
    """The variable starts a new life, with no value."""

    address: Local


@dataclass(eq=False, repr=False)
class Load(Instruction):
    address: Instruction


@dataclass(eq=False, repr=False)
class Store(Instruction):
    """Its `type` is that of the object."""

    address: Instruction
    value: Instruction


@dataclass(eq=False, repr=False)
class Alloc(Instruction):
    sizes: tuple[Instruction, ...]
    alignment: int = 0
    """If it asks for one."""


@dataclass(eq=False, repr=False)
class Free(Instruction):
    pointer: Instruction


# Calls


@dataclass(eq=False, repr=False)
class Call(Instruction):
    """Where a template hides the callee, arguments and result go by address, whatever the callee takes."""

    callee: Callee | None
    arguments: tuple[Operand, ...]
    receiver: Operand | None = None
    """`this`, or for a call with no callee the address of the functor or of the function pointer."""
    returns_address: bool = False
    implicit: ImplicitCall | None = None
    is_positional: bool = True
    """False if any parameter can get any of the arguments."""
    is_caught: bool = False
    """An exception can end it early, and the function goes on."""


@dataclass(eq=False, repr=False)
class Launch(Instruction):
    arguments: tuple[Instruction, ...]
    """The configuration comes first."""


@dataclass(eq=False, repr=False)
class Unknown(Instruction):
    """Reads, writes and keeps its operands and all escaped memory. Its value varies by thread."""

    description: str
    """Completes "it is passed to …"."""
    values: tuple[Instruction, ...] = ()


@dataclass(eq=False, repr=False)
class Unseen(Instruction):
    """Text with no syntax tree: an inactive `#if` branch, or an error. It may run anywhere in the function."""

    pointer: Instruction | None
    """To what it reads and writes. None for all escaped memory."""
    span: Span
    keeps: str = ""
    """Why it may keep the pointer, if it may."""
    assumption: str = ""
    """With which a `review` fix can go ahead although it may."""
    borrower: str = ""
    """The unknown function that it passes the pointer to, if that is all it does."""


# Control


@dataclass(eq=False, repr=False)
class Jump(Instruction):
    pass


@dataclass(eq=False, repr=False)
class Branch(Instruction):
    """To the block's first successor if the condition holds, else to its second."""

    condition: Instruction
    is_assertion: bool = False


@dataclass(eq=False, repr=False)
class Fork(Instruction):
    """Any successor may be taken: under an `#if`, in code that is not understood, or into a lambda's body."""


@dataclass(eq=False, repr=False)
class Return(Instruction):
    result: Operand | None


@dataclass(eq=False, repr=False)
class Trap(Instruction):
    pass


TERMINATORS = (Jump, Branch, Fork, Return, Trap)


def without_conversions(value: Instruction) -> Instruction:
    while isinstance(value, Convert):
        value = value.value
    return value


def is_zero(value: Instruction) -> bool:
    value = without_conversions(value)
    return isinstance(value, Const) and value.number == 0


def split_fields(address: Instruction) -> tuple[Instruction, tuple[str, ...]]:
    """From the address of `s.a.b`, that of `s` and the names."""
    names: tuple[str, ...] = ()
    while isinstance(address, Field):
        names = (address.name, *names)
        address = address.base
    return address, names
