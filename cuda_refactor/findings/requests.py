"""What a fix asks of the planner, because other fixes may need the same kernel, signature or launch."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, Flag, auto

from cuda_refactor.analysis.values.symbolic import Poly
from cuda_refactor.model.code import Function, Node
from cuda_refactor.model.types import Type, Variable
from cuda_refactor.project.source import Span

from .edit import Edit


class Option(Flag):
    """Limits on where a launch puts a kernel's buffers. The names are those of the support header."""

    NoShared = auto()
    NoStack = auto()
    NoGlobal = auto()
    PreferStack = auto()
    """For buffers that are used too little to be worth a multiprocessor with very few threads."""
    PerBlock = auto()


@dataclass(frozen=True)
class Need:
    """The most that a thread of one kernel takes at one allocation, in the terms of that kernel's parameters."""

    kernel: Function
    element_text: str
    element: Type
    count: Poly
    buffers: Poly
    """How many it has at once, as with the rows of a table."""
    alignment: int = 0
    """Set where casts rely on more than the element's own."""


@dataclass(frozen=True)
class Pointer:
    """A local variable that a statement points to a fresh buffer."""

    variable: Variable
    statement: Node
    first_edit: Node
    """The statement before which the fix may declare something."""
    sizes: tuple[Variable, ...]
    """The variables that its size is written in, if they never change."""
    constant_count: str | None = None
    """The text of its size, if every launch makes that one constant and the statement only takes the buffer."""


@dataclass(frozen=True)
class Lifetime:
    """Of a buffer, in the function where it stops."""

    allocation: Node
    last_use: Node | None
    """None if it may be in use until the function returns."""


@dataclass(frozen=True)
class Slice:
    """A buffer as a plain pointer into dynamic shared memory, which needs no support header."""

    name: str
    """For the pointer where it is made apart from the allocation, or passed down to it."""
    needs: tuple[Need, ...]
    variable: str | None
    """The buffer's own pointer, if a statement of the kernel's body declares it and it never moves."""
    edits: Callable[[str, bool], list[Edit]]
    """Given the pointer's value, and whether the elements of a block's threads alternate."""


@dataclass(frozen=True)
class ScratchRequest:
    """Memory for the buffers that `function` uses. The planner makes it in every kernel and passes it down."""

    function: Function
    needs: tuple[Need, ...]
    options: Option
    edits: Callable[[bool], list[Edit]]
    """Of the allocations and releases, given whether the buffers become `Strided`."""
    lifetimes: tuple[Lifetime, ...]
    can_stride: bool = False
    is_scattered: bool = False
    """Subscripts come from data, so that the threads of a warp use unrelated elements."""
    pointers: tuple[Pointer, ...] = ()
    is_uniform: bool = False
    """All threads of a launch make the same allocations or, `PerBlock`, the first thread makes them."""
    slices: tuple[Slice, ...] = ()
    """The plain form, if there is one. It is used where it is proven to fit, or `is_assumed_to_fit`."""
    is_assumed_to_fit: bool = False
    constant_bytes: int = 0
    """What a thread takes, if every launch makes that one constant."""


class Change(Enum):
    KEEP = auto()
    REPLACE = auto()
    AT_LEAST = auto()
    ADD = auto()
    OPT_IN = auto()
    """The count stays, and the launch opts in to it."""


@dataclass(frozen=True)
class BytesRequest:
    """The dynamic shared memory that a kernel's own code needs."""

    kernel: Function
    size: Poly
    changes: Mapping[Span, Change]
    """For each launch, how `size` goes into its byte count."""
    may_pass_default_limit: bool
    host_lengths: Mapping[str, Mapping[Span, str]] = field(default_factory=dict)
    """Lengths in `size` that only the host knows, each with its text at each launch."""
    parameters: tuple[str, ...] = ()
    """Those of them that the kernel needs too."""


@dataclass(frozen=True)
class ParameterRequest:
    """A new parameter, after all those without default values, with an argument for every call."""

    function: Function
    declaration: str
    arguments: Mapping[Node, str]
    is_optional: bool = False
    """It comes last instead and is null by default, so that other calls need not be known."""


@dataclass(frozen=True)
class RegistersRequest:
    """Bytes of local arrays added to a kernel, which the compiler keeps in registers or on the stack."""

    kernel: Function
    size: int
    budget: int | None = None
    """The most that all the kernel's arrays may then take, if that is not `max_local_bytes`."""


@dataclass(frozen=True)
class StaticRequest:
    """Bytes of `__shared__` variables added to a kernel."""

    kernel: Function
    size: int


@dataclass(frozen=True)
class ArrayRequest:
    """A local array that moves to dynamic shared memory under every launch that has room for it."""

    declaration: Node
    storage: str
    """The name of its `Slice`."""
    types: Mapping[Function, str]
    """For each kernel, the array's type in that kernel's terms."""
    edits: Callable[[str], list[Edit]]
    """Given the bytes that a thread's earlier arrays take, or an empty text."""


@dataclass(frozen=True)
class RemovalRequest:
    """Variables to take out of their declarations, from which other fixes may take more."""

    declarations: tuple[Node, ...]


Request = (
    ScratchRequest | BytesRequest | ParameterRequest | RegistersRequest | StaticRequest | ArrayRequest | RemovalRequest
)
