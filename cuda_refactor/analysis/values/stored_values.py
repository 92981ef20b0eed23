"""Numbers in device memory that all threads of a launch see alike, and that the host can read before it."""

from collections.abc import Iterator

from cuda_refactor.analysis.memory.pointers.tracing import trace_variable
from cuda_refactor.model.code import LOOPS, Function, Kind, Node
from cuda_refactor.model.shapes import is_dereference, type_of
from cuda_refactor.model.types import Storage, TypeKind, Variable
from cuda_refactor.program.memo import memoised
from cuda_refactor.program.program import Program

from ..flow.contexts import call_chain
from ..flow.guards import guards
from ..memory.access import Access, access, changes
from .frames import Frame
from .symbolic import Atom, AtomKind, Poly


def stored_value(kernel: Function, atom: Atom) -> Atom | None:
    """The same value as a `STORED` atom, if there is no sign that the kernel changes it."""
    if atom.kind is AtomKind.VARIABLE and atom.variable and atom.type.is_arithmetic:
        if not _is_steady_symbol(atom.frame.program, kernel, atom.variable):
            return None
        scope = "::" * atom.frame.program.names(kernel.unit).is_ambiguous(atom.variable.name)
        text = scope + atom.variable.qualified_name + atom.name.removeprefix(atom.variable.name)
        return Atom(AtomKind.STORED, text, text, atom.type)
    is_load = atom.kind is AtomKind.OPAQUE and not atom.operands and atom.type.is_integer
    if is_load and atom.node and type_of(atom.node) == atom.type:
        return _through_parameter(kernel, atom.frame, atom.node)
    return None


def _is_steady_symbol(program: Program, kernel: Function, variable: Variable) -> bool:
    if variable.storage is not Storage.STATIC or not variable.at_file_scope or variable.type.volatile:
        return False
    return not any(
        changes(program, other, function.root) or program.mentions(function).may_change_unseen(other)
        for function in program.reach(kernel).functions
        for other in function.variables
        if other.qualified_name == variable.qualified_name
    )


def _through_parameter(kernel: Function, frame: Frame, load: Node) -> Atom | None:
    """`*size`, `sizes[1]` or `graph->vertices`."""
    node, fields = load, ""
    while node.is_op(Kind.MEMBER, "."):
        node, fields = node[0], f".{node.name}{fields}"
    index = frame.value(node[1]).folded().constant if node.kind is Kind.INDEX else 0
    if not (node.kind is Kind.INDEX or node.is_op(Kind.UNARY, "*") or node.is_op(Kind.MEMBER, "->")) or index is None:
        return None
    address = frame.value(node[0])
    parameter = next(
        (each for each in kernel.parameters if address == Frame(frame.program, kernel).on_entry(each)), None
    )
    if parameter is None or parameter.type.kind is not TypeKind.POINTER or load.type.volatile:
        return None
    is_as_declared = parameter.type.pointee.canonical == type_of(node[0]).pointee.canonical
    if (
        not is_as_declared
        or _may_be_stored(frame.program, kernel, parameter, load)
        or _is_optional(frame, load, address)
    ):
        return None
    text = parameter.name + (f"->{node.name}" if node.kind is Kind.MEMBER else f"[{index}]") + fields
    return Atom(AtomKind.STORED, text, text, load.type, variable=parameter)


def _is_optional(frame: Frame, load: Node, address: Poly) -> bool:
    """Whether a guard tests the pointer, or can keep a whole launch from a load that would then come before it."""
    for outer, place in call_chain(frame, load):
        for guard in (guard for guard in guards(place) if not guard.is_assertion):
            inputs = list(_inputs(outer, guard.condition))
            uses = [name for name, value in inputs if value == address]
            picks_some = any(_varies(atom) for _, value in inputs for atom in value.leaves())
            if not all(is_dereference(use.parent) for use in uses) or not (uses or picks_some):
                return True
    return False


def _inputs(frame: Frame, expression: Node) -> Iterator[tuple[Node, Poly]]:
    """The names that an expression is worked out from, also through variables, with their values."""
    pending = [(frame, expression)]
    for home, part in pending:
        for name in part.find(Kind.NAME, Kind.BUILTIN):
            value = home.value(name)
            yield name, value
            sources = [(atom.frame, atom.node) for atom in value.leaves() if atom.kind is AtomKind.OPAQUE and atom.node]
            pending += [source for source in sources if all(source[1] is not seen for _, seen in pending)]


def _varies(atom: Atom) -> bool:
    """From thread to thread, or from pass to pass."""
    is_index = atom.kind is AtomKind.BUILTIN and "Idx" in atom.name
    return is_index or (atom.node is not None and atom.node.kind in LOOPS)


@memoised
def _is_written_through(program: Program, parameter: tuple[Function, Variable]) -> bool:
    flow = trace_variable(program, *parameter)
    return bool(flow.writes or flow.escapes)


def _may_be_stored(program: Program, kernel: Function, parameter: Variable, load: Node) -> bool:
    if load.kind is not Kind.MEMBER:
        return _is_written_through(program, (kernel, parameter))
    namesakes = (node for each in program.reach(kernel).functions for node in each.root.find(Kind.MEMBER))
    return any(node.name == load.name and access(program, node) is not Access.READ for node in namesakes)
