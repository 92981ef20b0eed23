"""Addresses in dynamic shared memory, as offsets from its start."""

from cuda_refactor.model.code import Kind
from cuda_refactor.model.shapes import strip_casts
from cuda_refactor.model.types import Storage, Variable
from cuda_refactor.program.library_calls import library_name

from ..memory.access import changes
from ..values.frames import Frame
from ..values.symbolic import Atom, AtomKind, Poly


def offset_of(address: Poly) -> Poly | None:
    """An address, less the start of the dynamic shared array that it points into."""
    bases = [atom for atom in address.atoms if _is_start(atom)]
    if len(bases) != 1:
        return None
    factor, offset = address.split(bases[0])
    return offset if factor == 1 else None


def _is_start(atom: Atom) -> bool:
    if atom.name == "either" and atom.operands:
        return all(offset_of(operand) == 0 for operand in atom.operands)
    if atom.variable is None:
        return False
    if atom.kind is AtomKind.ADDRESS:
        return atom.variable.storage is Storage.DYNAMIC_SHARED
    return atom.variable.type.is_indexable and _holds_only_starts(atom.frame, atom.variable, frozenset())


def _holds_only_starts(frame: Frame, pointer: Variable, assumed: frozenset[Variable]) -> bool:
    """As the pointers of a double buffer do, which are swapped but never advanced."""
    if pointer in assumed or pointer.storage is Storage.DYNAMIC_SHARED:
        return True
    declaration = frame.function.declaration(pointer)
    if declaration is None or pointer.storage is not Storage.LOCAL:
        return False
    sources = [declaration[-1]] if declaration.initialiser else []
    for change in changes(frame.program, pointer, frame.function.root):
        if not (change.parent.is_op(Kind.ASSIGN, "=") or library_name(change.parent) == "swap"):
            return False
        sources.append(change.parent[1 - change.position])
    variables = [strip_casts(source).variable for source in sources]
    return all(each is not None and _holds_only_starts(frame, each, assumed | {pointer}) for each in variables)
