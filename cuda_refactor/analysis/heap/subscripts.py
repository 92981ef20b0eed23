"""How a buffer is subscripted, which decides where it is fastest. Results never depend on the answers."""

from dataclasses import dataclass

from cuda_refactor.analysis.memory.pointers.flow import Flow
from cuda_refactor.model.code import Kind, Node
from cuda_refactor.program.library_calls import library_name

from ..values.frames import Frame
from ..values.symbolic import Atom, AtomKind, Poly
from .buffer_accesses import BufferAccess, buffer_accesses

_MOST_TRIANGULAR_PASSES = 32
"""Of a loop whose inner loop depends on its counter, as both have to be unrolled."""


@dataclass(frozen=True)
class Subscripts:
    unroll: bool
    """All are constants once loops are unrolled, so a local array can live in registers."""
    vary_in_loop: bool
    """One that is not such a constant is evaluated again and again."""
    scatter: bool
    """One in a loop comes from data, so the threads of a warp use unrelated elements."""
    repeat: bool
    """The code goes over the buffer again and again, rather than a few times."""
    first_rolled: Node | None = None
    """The first use that does not unroll."""


def subscripts_of(frame: Frame, flow: Flow) -> Subscripts:
    rolled, vary_in_loop, scatter, repeat = None, False, False, False
    for access in buffer_accesses(frame, flow):
        is_whole_call = access.node.kind is Kind.CALL and any(each.type.is_indexable for each in access.node.children)
        if access.subscript is None:
            if access.node.kind is not Kind.CALL or (is_whole_call and "mem" not in library_name(access.node)):
                rolled, vary_in_loop, repeat = rolled or access.node, True, True
            continue
        subscripts = (access.subscript, *access.other_subscripts)
        carried = {atom.node for each in subscripts for atom in each.leaves() if _is_carried(access, atom)}
        repeat |= len(access.loops) - len(carried) > len(subscripts)
        for subscript in (each for each in subscripts if not _unrolls(access, each, None)):
            rolled, vary_in_loop = rolled or access.node, vary_in_loop or bool(access.loops)
            scatter |= bool(access.loops) and _comes_from_data(access, subscript)
    return Subscripts(rolled is None, vary_in_loop, scatter, repeat or scatter, rolled)


def _unrolls(access: BufferAccess, value: Poly, most_passes: int | None) -> bool:
    for atom in value.in_this_build().leaves():
        if atom.kind is AtomKind.CONSTANT:  # a template's argument
            continue
        if atom.name == "either" and atom.node:
            parts = (*atom.operands, *map(atom.frame.value, atom.node.children or [atom.node]))
            if all(atom not in part.leaves() and _unrolls(access, part, most_passes) for part in parts):
                continue
        loop = access.counters.get(atom)
        if loop is None or not loop.step.constant or atom in (*loop.first.leaves(), *loop.last.leaves()):
            return False
        if most_passes and abs((loop.last - loop.first).in_this_build().constant or 0) > most_passes:
            return False
        if not all(_unrolls(access, end, _MOST_TRIANGULAR_PASSES) for end in (loop.first, loop.last)):
            return False
    return True


def is_cursor(access: BufferAccess, atom: Atom) -> bool:
    """A variable that a loop changes without counting with it, such as the top of a stack."""
    return atom.kind is AtomKind.VARIABLE and atom.node is not None and atom not in access.counters


def _is_carried(access: BufferAccess, atom: Atom) -> bool:
    """A cursor that goes on from where the outer loop's last pass left it, so that the two loops make one pass."""
    if not is_cursor(access, atom) or not atom.is_loop_variable or atom.variable is None or atom.node is None:
        return False
    entry = atom.frame.before_loop(atom.variable, atom.node)
    return any(each.variable is atom.variable and each.is_loop_variable for each in entry.leaves())


def _comes_from_data(access: BufferAccess, subscript: Poly) -> bool:
    is_loaded = any(atom.kind is AtomKind.OPAQUE and not atom.operands for atom in subscript.leaves())
    hashes = [atom for atom in subscript.atoms if atom.kind is AtomKind.OPERATION and atom.name in ("%", "&", ">>")]
    return is_loaded or any(is_cursor(access, leaf) for atom in hashes for leaf in atom.operands[0].leaves())
