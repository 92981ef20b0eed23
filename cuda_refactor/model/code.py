"""Functions as flat tables of nodes, so that any depth is walked without recursion."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import Protocol

from cuda_refactor.project.source import SourceFile, Span
from cuda_refactor.project.tokens import Token

from .types import Callee, Field, ImplicitCall, Type, Variable


class Kind(Enum):
    """Parentheses and implicit conversions have no nodes. Comments list the children."""

    FUNCTION = auto()  # parameters…, member initialisers…, body; a constructor has the type of its class
    BLOCK = auto()
    DECLARATION = auto()  # variables…
    VARIABLE = auto()  # array sizes…, initialiser
    IF = auto()  # variables…, condition, then, else (EMPTY if there is none)
    FOR = auto()  # start, condition, step, body; EMPTY where left out
    WHILE = auto()  # condition, body
    DO = auto()  # body, condition
    RANGE_FOR = auto()  # variable, range, body
    SWITCH = auto()  # value, body
    CASE = auto()  # values…, statement
    LABEL = auto()
    GOTO = auto()
    RETURN = auto()
    BREAK = auto()
    CONTINUE = auto()
    EMPTY = auto()
    ASM = auto()
    LITERAL = auto()
    NULL = auto()
    NAME = auto()
    FUNCTION_NAME = auto()
    BUILTIN = auto()  # threadIdx.x and its kin
    THIS = auto()
    MEMBER = auto()  # object
    INDEX = auto()  # base, index
    UNARY = auto()
    BINARY = auto()
    ASSIGN = auto()  # target, value; `op` is `=`, `+=`, …
    CONDITIONAL = auto()
    CAST = auto()
    CALL = auto()  # arguments…, after the object if `op` is `.` or `->`, or after the pointer if it is `()`
    CONSTRUCT = auto()  # arguments…
    LAUNCH = auto()  # configuration…, arguments…
    NEW = auto()
    DELETE = auto()
    SIZEOF = auto()
    INIT_LIST = auto()
    LAMBDA = auto()  # captures…, parameters…, body
    OPAQUE = auto()  # anything else; `name` says what it is, and `op` is `UNKNOWN_FLOW` if it can jump or repeat

    __hash__ = object.__hash__  # Enum's own is written in Python


ANY_MEMBER = "?"
"""The name of a member that only an instantiation could tell."""
UNKNOWN_FLOW = "flow"
LOOPS = (Kind.FOR, Kind.WHILE, Kind.DO, Kind.RANGE_FOR)
JUMPS = (Kind.RETURN, Kind.BREAK, Kind.CONTINUE, Kind.GOTO)


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Node:
    function: "Function"
    index: int
    """Position in the function's table, which is in source order, parents first."""
    end: int
    parent_index: int
    child_indices: tuple[int, ...]
    kind: Kind
    span: Span
    outer: Span
    """With the parentheses around it."""
    exact: bool
    """The span's text means this node and no more. False for a part of a macro's body."""
    type: Type
    converted: Type
    """The type after implicit conversions."""
    is_loaded: bool
    """Clang reads the value of this lvalue here. Where a template hides what happens to it, this is false."""
    op: str
    name: str
    value: int | None
    variable: Variable | None
    callee: Callee | None
    spelled_at: tuple[str, int] | None
    """Where its name is written, which may be in a macro's body."""
    implicit: tuple[ImplicitCall, ...]
    """Those that are the same in every instantiation. `Program.implicit_calls` has all."""
    initialises: Field | None
    """For the value in a constructor's `member(value)`, that member. Its `offset` is where it is declared."""

    def __repr__(self) -> str:
        return f"<{self.kind.name} {self.text[:40]!r}>"

    def __getitem__(self, position: int) -> "Node":
        return self.function.nodes[self.child_indices[position]]

    @property
    def children(self) -> list["Node"]:
        nodes = self.function.nodes
        return [nodes[index] for index in self.child_indices]

    @property
    def parent(self) -> "Node":
        """The root is its own parent."""
        return self.function.nodes[self.parent_index]

    @property
    def position(self) -> int:
        return self.parent.child_indices.index(self.index)

    @property
    def source(self) -> SourceFile:
        return self.function.source

    @property
    def text(self) -> str:
        return self.source.slice(self.span)

    @property
    def tokens(self) -> list[Token]:
        return self.source.tokens.between(self.span.start, self.span.end)

    @property
    def line(self) -> int:
        return self.source.shown_line(self.span.start)

    def walk(self) -> list["Node"]:
        return self.function.nodes[self.index : self.end]

    def find(self, *kinds: Kind) -> list["Node"]:
        return [node for node in self.walk() if node.kind in kinds]

    def contains(self, other: "Node") -> bool:
        return self.function is other.function and self.index <= other.index < self.end

    def ancestors(self) -> Iterator["Node"]:
        node = self
        while node.index:
            node = node.parent
            yield node

    def enclosing(self, *kinds: Kind) -> "Node | None":
        return self.function.enclosing(kinds)[self.index]

    def child_towards(self, descendant: "Node") -> "Node":
        return next(child for child in self.children if child.contains(descendant))

    def common_ancestor(self, other: "Node") -> "Node":
        return next(node for node in (self, *self.ancestors()) if node.contains(other))

    def is_op(self, kind: Kind, *operators: str) -> bool:
        return self.kind is kind and self.op in operators

    def names(self, variable: Variable | None) -> bool:
        return self.kind is Kind.NAME and self.variable is variable

    @property
    def initialiser(self) -> "Node | None":
        return self[-1] if self.is_op(Kind.VARIABLE, "=") else None

    @property
    def receiver(self) -> "Node | None":
        return self[0] if self.is_op(Kind.CALL, ".", "->") else None

    @property
    def arguments(self) -> list["Node"]:
        return self.children[1:] if self.is_op(Kind.CALL, ".", "->", "()") else self.children

    @property
    def is_statement(self) -> bool:
        """Whether it stands where a statement does. An expression can."""
        parent = self.parent
        if parent.kind is Kind.IF:
            return self.index in parent.child_indices[-2:]
        if parent.kind is Kind.DO:
            return self.index == parent.child_indices[0]
        if parent.kind in (*LOOPS, Kind.SWITCH, Kind.CASE, Kind.LABEL, Kind.LAMBDA, Kind.FUNCTION):
            return self.index == parent.child_indices[-1]
        return parent.kind is Kind.BLOCK

    @property
    def statement(self) -> "Node":
        return next((node for node in (self, *self.ancestors()) if node.is_statement), self)

    @property
    def statements(self) -> list["Node"]:
        """A block's statements, or this one alone."""
        return [node for node in (self.children if self.kind is Kind.BLOCK else [self]) if node.kind is not Kind.EMPTY]


@dataclass(frozen=True)
class Declaration:
    """One declaration of a function, with or without a body."""

    symbol: str
    name: str
    name_span: Span
    is_kernel: bool
    is_host_only: bool


@dataclass(frozen=True)
class Survey:
    """What Clang shows of a function before its nodes are built."""

    inner_names: frozenset[str]
    """Of the members that it names, and of its variables other than those at file scope."""
    has_lambda: bool


@dataclass(frozen=True, eq=False, repr=False)
class Function:
    unit: "Unit"
    source: SourceFile
    symbol: str
    name: str
    qualified_name: str
    span: Span
    name_span: Span
    result: Type
    is_kernel: bool
    on_device: bool
    on_host: bool
    is_internal: bool
    is_method: bool
    is_virtual: bool
    is_special: bool
    """A constructor, destructor or operator, which can run without its name being written."""
    template_parameters: tuple[str, ...]
    """Its own, then those of enclosing class templates."""
    specializes: str | None

    def __repr__(self) -> str:
        return f"<function {self.name}>"

    @property
    def has_c_linkage(self) -> bool:
        return "#" not in self.symbol  # Clang puts one before the parameters, unless they are no part of the name

    @cached_property
    def nodes(self) -> list[Node]:
        """Lowered on first use, which costs far more than everything else about the function."""
        return self.unit.lowering.nodes(self)

    @cached_property
    def survey(self) -> Survey:
        return self.unit.lowering.survey(self)

    @cached_property
    def problems(self) -> "list[Problem]":
        _ = self.nodes  # the first parse may have skipped its body
        reported = [problem for problem in self.unit.problems if self.span.covers(problem.span)]
        return reported + self.unit.lowering.silent_errors(self, reported) if self.unit.problems else []

    @cached_property
    def unknown_macros(self) -> list[Token]:
        return self.unit.lowering.unknown_macros(self) if self.problems else []

    @cached_property
    def has_unseen_statements(self) -> bool:
        """An unknown macro starts a statement, or an inactive branch opens a block. Either may loop or jump."""
        code = self.source.skim.code
        inactive = (code[span.start : span.end] for span in self.unit.inactive if self.body.span.covers(span))
        opens_a_block = any(text.count("{") != text.count("}") for text in inactive)
        return opens_a_block or any(map(self.source.tokens.may_start_statement, self.unknown_macros))

    @property
    def root(self) -> Node:
        return self.nodes[0]

    @property
    def body(self) -> Node:
        return self.root[-1]

    @cached_property
    def parameters(self) -> list[Variable]:
        return [node.variable for node in self.root.children if node.kind is Kind.VARIABLE and node.variable]

    @cached_property
    def parameter_types(self) -> list[Type]:
        """Unlike `parameters`, these need no nodes."""
        return self.unit.lowering.parameter_types(self)

    @cached_property
    def _by_variable(self) -> dict[Variable, list[Node]]:
        table: dict[Variable, list[Node]] = {}
        for node in self.nodes:
            if node.variable:
                table.setdefault(node.variable, []).append(node)
        return table

    @property
    def variables(self) -> list[Variable]:
        """Every variable that it declares or names."""
        return list(self._by_variable)

    def mentions(self, variable: Variable) -> list[Node]:
        return [node for node in self._by_variable.get(variable, []) if node.kind is Kind.NAME]

    def declaration(self, variable: Variable) -> Node | None:
        return next((node for node in self._by_variable.get(variable, []) if node.kind is Kind.VARIABLE), None)

    def enclosing(self, kinds: tuple[Kind, ...]) -> list[Node | None]:
        """For each node, the nearest of these kinds around it. Climbing from each is quadratic in a long sum."""
        if kinds not in self._enclosing:
            table: list[Node | None] = [None]
            for node in self.nodes[1:]:
                parent = node.parent
                table.append(parent if parent.kind in kinds else table[parent.index])
            self._enclosing[kinds] = table
        return self._enclosing[kinds]

    @cached_property
    def _enclosing(self) -> dict[tuple[Kind, ...], list[Node | None]]:
        return {}

    @cached_property
    def kinds(self) -> frozenset[Kind]:
        return frozenset(node.kind for node in self.nodes)

    @cached_property
    def calls(self) -> list[Node]:
        return self.root.find(Kind.CALL, Kind.CONSTRUCT)

    @cached_property
    def type_declarations(self) -> list[Node]:
        """The statements that declare no variable, such as a `typedef`."""
        return [node for node in self.root.find(Kind.DECLARATION) if not node.child_indices]

    @cached_property
    def has_unknown_flow(self) -> bool:
        """It has a `goto` or a statement that is not understood, so its nesting does not tell what runs when."""
        is_opaque = self.has_unseen_statements or any(node.op == UNKNOWN_FLOW for node in self.nodes)
        return Kind.GOTO in self.kinds or is_opaque


@dataclass(frozen=True)
class Problem:
    """A compiler error."""

    span: Span
    message: str


TemplateArguments = dict[str, Type | int | None]


@dataclass(frozen=True)
class InstantiatedCalls:
    """What the unit's templates run once they are instantiated."""

    calls: dict[Span, dict[ImplicitCall, None]]
    """By the extent of the code that makes them."""
    types: dict[Span, dict[Type, None]]
    """Of each variable, by the place of its name, and of each call and member access, by its extent."""
    templates: frozenset[str]
    """The symbols of the templates that have an instantiation."""


class Lowering(Protocol):
    """The frontend's side of a unit, which makes the costly parts on demand."""

    def nodes(self, function: Function) -> list[Node]: ...

    def survey(self, function: Function) -> Survey: ...

    def silent_errors(self, function: Function, reported: list[Problem]) -> list[Problem]: ...

    def unknown_macros(self, function: Function) -> list[Token]: ...

    def parameter_types(self, function: Function) -> list[Type]: ...

    def instances(self, unit: "Unit") -> dict[str, list[TemplateArguments]]: ...

    def instantiated_calls(self) -> InstantiatedCalls | None: ...

    def release(self) -> None:
        """Frees Clang's memory. The file is parsed again if more is lowered."""


@dataclass(frozen=True, eq=False, repr=False)
class Unit:
    """One parsed file with the user's headers that it includes."""

    path: str
    command_line_macros: dict[str, str]
    """Names, with what they stand for."""
    lowering: Lowering
    sources: dict[str, SourceFile]
    functions: list[Function] = field(default_factory=list)
    declarations: list[Declaration] = field(default_factory=list)
    named_values: list[tuple[str, Span]] = field(default_factory=list)
    """Qualified names of types and variables outside functions, with the extent of their declarations."""
    inactive: list[Span] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    """Those in a header's function may be missing until it is lowered: see `Function.problems`."""

    @cached_property
    def definitions(self) -> dict[str, Function]:
        return {function.symbol: function for function in self.functions}

    @cached_property
    def function_names(self) -> frozenset[str]:
        return frozenset(declaration.name for declaration in self.declarations)

    @cached_property
    def instances(self) -> dict[str, list[TemplateArguments]]:
        """By the template's symbol. This looks through every function and every instantiation."""
        return self.lowering.instances(self)

    @cached_property
    def instantiated_calls(self) -> InstantiatedCalls | None:
        """None if the instantiations are too many to look through."""
        return self.lowering.instantiated_calls()

    def is_inactive(self, path: str, offset: int) -> bool:
        return any(span.start <= offset < span.end for span in self.inactive_in(path))

    def inactive_in(self, path: str) -> list[Span]:
        return self._inactive_by_file.get(path, [])

    @cached_property
    def _inactive_by_file(self) -> dict[str, list[Span]]:
        """A template library has tens of thousands."""
        by_file: dict[str, list[Span]] = {}
        for span in self.inactive:
            by_file.setdefault(span.path, []).append(span)
        return by_file
