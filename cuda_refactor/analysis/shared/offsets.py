"""Addresses in dynamic shared memory, as offsets from its start."""

from cuda_refactor.ir import instructions as ir
from cuda_refactor.model.types import Storage, Variable
from cuda_refactor.program.library_calls import library_name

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
    return atom.variable.type.is_indexable and _holds_only_starts(atom.frame, atom.variable, set())


def _holds_only_starts(frame: Frame, pointer: Variable, seen: set[Variable]) -> bool:
    """As the pointers of a double buffer do, which are swapped but never advanced."""
    if pointer in seen:
        return True
    seen.add(pointer)

    def is_start(value: ir.Instruction) -> bool:
        match ir.without_conversions(value):
            case ir.Load(ir.Local(_, other)) | ir.Local(_, other) if other:
                return _holds_only_starts(frame, other, seen)
            case ir.Global(_, array):
                return array.storage is Storage.DYNAMIC_SHARED
            case ir.Param() as parameter if frame.caller:
                return offset_of(frame.of(parameter)) == 0
        return False

    def keeps_a_start(mention: ir.Instruction, user: ir.Instruction) -> bool:
        match user:
            case ir.Store(address, value):
                return address is mention and is_start(value)
            case ir.Call(_, arguments) if library_name(user.origin) == "swap":
                return all(is_start(argument.value) for argument in arguments)
        return isinstance(user, ir.Load | ir.Declare)

    mentions = frame.body.mentions.get(pointer, []) if pointer.is_automatic else []
    return bool(mentions) and all(keeps_a_start(m, user) for m in mentions for user in frame.body.users.get(m, ()))
