"""What happens to one piece of memory, in terms of the syntax that a rule edits.

A *path* leads from a value to that memory: `()` is the memory itself, `("*",)` a pointer or array into it, and
`(".data", "*")` a structure whose field `data` points into it.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.ir.instructions import Node
from cuda_refactor.model.types import Variable

from .cells import Object

Path = tuple[str, ...]
POINTER: Path = ("*",)
RESULT = -2
Exit = tuple[int, Path]
"""How a function hands memory to its caller: through a parameter, by position, or as its `RESULT`."""


@dataclass
class Flow:
    """What happens to the memory. Nodes are of the function traced; what a callee does is put down to the call."""

    objects: frozenset[Object] = frozenset()
    """The memory, in the function's points-to graph."""
    alias_variables: dict[Variable, set[Path]] = field(default_factory=dict)
    alias_expressions: set[Node] = field(default_factory=set)
    """Expressions whose value leads to the memory."""
    reads: list[Node] = field(default_factory=list)
    writes: list[Node] = field(default_factory=list)
    lends: list[Node] = field(default_factory=list)
    frees: list[Node] = field(default_factory=list)
    inner_frees: dict[Node, list[Node]] = field(default_factory=dict)
    """For each release that is a call of the user's, the `delete` and `free` that the memory reaches there."""
    common_frees: dict[Node, Obstacle] = field(default_factory=dict)
    """Releases, here or in a callee, that may see other memory too. They stay, behind a test of the pointer."""
    has_other_sources: bool = False
    """A pointer to it can also point to other memory, apart from the value that a parameter starts with."""
    returns: list[tuple[Node, Path]] = field(default_factory=list)
    stores: set[tuple[int, Path]] = field(default_factory=set)
    """Parameters, by position, through which the caller is left holding the pointer."""
    escapes: list[Obstacle] = field(default_factory=list)
    borrowers: dict[Obstacle, str] = field(default_factory=dict)
    """For an escape that is only a call of an unknown function, its name."""
    doubts: list[str | None] = field(default_factory=list)
    assumptions: list[tuple[str | None, Obstacle]] = field(default_factory=list)
    """What has to be assumed of code that is out of sight, with the obstacle for a rule that will not."""
    atomics: list[Node] = field(default_factory=list)
    global_only: list[Node] = field(default_factory=list)
    alignment: int = 1
    """The largest that a cast of the pointer relies on."""

    @property
    def own_frees(self) -> list[Node]:
        return [release for release in self.frees if release not in self.common_frees]

    def with_common_frees(self, why: Obstacle) -> "Flow":
        return replace(self, common_frees={**dict.fromkeys(self.frees, why), **self.common_frees})

    def innermost(self, releases: Iterable[Node]) -> list[Node]:
        return list(dict.fromkeys(inner for each in releases for inner in self.inner_frees.get(each, [each])))

    @property
    def all_doubts(self) -> list[str | None]:
        return [*self.doubts, *(doubt for doubt, _ in self.assumptions)]

    @property
    def obstacles(self) -> list[Obstacle]:
        """For a rule that neither tests releases nor assumes anything."""
        return [*self.escapes, *self.common_frees.values(), *(obstacle for _, obstacle in self.assumptions)]

    @property
    def exits(self) -> list[Exit]:
        return sorted(self.stores | {(RESULT, path) for _, path in self.returns})
