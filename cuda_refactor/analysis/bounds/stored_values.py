"""Numbers in device memory that all threads of a launch see alike, and that the host can read before it."""

from cuda_refactor.analysis.memory.pointers.cells import WRITES, Cell, Object, Region, pointee
from cuda_refactor.analysis.memory.pointers.solver import points_to
from cuda_refactor.ir import instructions as ir
from cuda_refactor.ir.instructions import Function
from cuda_refactor.lowering.function import body_of
from cuda_refactor.model.types import Storage, TypeKind, Variable
from cuda_refactor.program.calls import reachable
from cuda_refactor.program.program import Program

from ..flow.contexts import call_chain
from ..flow.guards import guards
from ..memory.access import changes
from ..memory.pointers.cells import overlap
from ..values.frames import Frame
from ..values.symbolic import Atom, AtomKind, Poly


def stored_value(kernel: Function, atom: Atom) -> Atom | None:
    """The same value as a `STORED` atom, if there is no sign that the kernel changes it."""
    if atom.kind is AtomKind.VARIABLE and atom.variable and atom.type.is_arithmetic:
        if not _is_steady_symbol(atom.frame.program, kernel, atom.variable):
            return None
        scope = "::" * atom.frame.program.names(kernel.unit).is_ambiguous(atom.variable.name)
        text = scope + atom.variable.qualified_name + atom.name.removeprefix(atom.variable.name)
        return Atom(AtomKind.STORED, text, text, atom.type)
    is_load = isinstance(atom.instruction, ir.Load) and atom.address is not None and atom.type.is_integer
    return _through_parameter(kernel, atom) if is_load and not atom.type.volatile else None


def _is_steady_symbol(program: Program, kernel: Function, variable: Variable) -> bool:
    if variable.storage is not Storage.STATIC or not variable.at_file_scope or variable.type.volatile:
        return False
    return not any(
        changes(program, other, function.root) or program.mentions(function).may_change_unseen(other)
        for function in program.reach(kernel).functions
        for other in function.variables
        if other.qualified_name == variable.qualified_name
    )


def _through_parameter(kernel: Function, atom: Atom) -> Atom | None:
    """`*size`, `sizes[1]` or `graph->vertices`."""
    assert isinstance(atom.instruction, ir.Load)
    frame, load = atom.frame, atom.instruction
    pointer, fields = ir.split_fields(load.address)
    index: int | None = None
    if isinstance(pointer, ir.Index):
        index = frame.of(pointer.offset).folded().constant
        pointer = pointer.base
        if index is None:
            return None
    address = frame.of(pointer)
    parameter = next(
        (each for each in kernel.parameters if address == Frame(frame.program, kernel).on_entry(each)), None
    )
    if parameter is None or parameter.type.kind is not TypeKind.POINTER:
        return None
    is_as_declared = parameter.type.pointee.canonical == pointer.type.pointee.canonical
    if (
        not is_as_declared
        or _may_be_stored(frame.program, kernel, parameter, fields)
        or _is_optional(frame, load, address)
    ):
        return None
    text = parameter.name + ("->" if index is None else f"[{index}]" + "." * bool(fields)) + ".".join(fields)
    return Atom(AtomKind.STORED, text, text, load.type, variable=parameter)


def _is_optional(frame: Frame, load: ir.Load, address: Poly) -> bool:
    """Whether a guard tests the pointer, or can keep a whole launch from a load that would then come before it."""
    for outer, place in call_chain(frame, load.origin):
        for guard in (guard for guard in guards(frame.program, place) if not guard.is_assertion):
            inputs = _inputs(outer, guard.test)
            uses = [(home, each) for home, each in inputs if isinstance(each, ir.Load) and home.of(each) == address]
            are_dereferences = all(
                isinstance(user, ir.Index | ir.Field) for home, each in uses for user in home.body.users[each]
            )
            picks_some = any(_varies(atom) for home, each in inputs for atom in home.of(each).leaves())
            if not are_dereferences or not (uses or picks_some):
                return True
    return False


def _inputs(frame: Frame, test: ir.Instruction) -> list[tuple[Frame, ir.Instruction]]:
    """What a test is worked out from, also through variables."""

    def sources(value: tuple[Frame, ir.Instruction]) -> list[tuple[Frame, ir.Instruction]]:
        home, instruction = value
        atoms = home.of(instruction).leaves() if isinstance(instruction, ir.Load) else ()
        stored = [(atom.frame, atom.instruction) for atom in atoms if atom.kind is AtomKind.OPAQUE and atom.instruction]
        return [(home, operand) for operand in instruction.operands] + stored

    return reachable([(frame, test)], sources)


def _varies(atom: Atom) -> bool:
    """From thread to thread, or from pass to pass."""
    is_index = atom.kind is AtomKind.BUILTIN and "Idx" in atom.name
    return is_index or atom.loop is not None


def _may_be_stored(program: Program, kernel: Function, parameter: Variable, fields: tuple[str, ...]) -> bool:
    graph = points_to(program, kernel)
    given = pointee(Cell(Object(Region.ARGUMENT, kernel.parameters.index(parameter)))).object
    written = (cell for each in graph.effects.values() for cell, effect in each if effect.action in WRITES)
    if any(cell.object == given and overlap(cell.fields, fields) for cell in written):
        return True
    if not fields:
        return given in graph.leaked
    stores = (
        each
        for f in program.reach(kernel).functions
        for each in body_of(program, f).instructions
        if isinstance(each, ir.Store)
    )
    return any(ir.split_fields(store.address)[1][-1:] == fields[-1:] for store in stores)
