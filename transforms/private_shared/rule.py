from collections.abc import Iterator

from cuda_refactor.analysis.access import Access, access, type_of
from cuda_refactor.analysis.contexts import under_launches
from cuda_refactor.analysis.effects import side_effect
from cuda_refactor.analysis.flow import can_repeat
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.ranges import is_launch_wide
from cuda_refactor.analysis.shared_memory import is_fully_seen, shared_variables
from cuda_refactor.analysis.sizes import at_launch
from cuda_refactor.analysis.symbolic import Poly, builtin
from cuda_refactor.analysis.values import Frame
from cuda_refactor.findings.declarations import declare, written_type
from cuda_refactor.findings.edit import replace, replace_statement, surround
from cuda_refactor.findings.finding import Finding, Fix, declined, fixable
from cuda_refactor.findings.requests import RemovalRequest
from cuda_refactor.model.code import Function, Kind, Node
from cuda_refactor.model.types import Storage, TypeKind, Variable
from cuda_refactor.program.program import Program

NAME = "private-shared"
_AXES = "xyz"
_LARGEST_ELEMENT = 16


def check(program: Program, function: Function) -> Iterator[Finding]:
    frame = Frame(program, function)
    for declaration in function.root.find(Kind.VARIABLE) if function.is_kernel else ():
        variable = declaration.variable
        if variable is None or not _is_candidate(program, declaration, variable):
            continue
        elements = _elements(frame, variable)
        slots = {frame.location(element).folded() - frame.address_of(variable) for element in elements}
        if len(slots) != 1 or all(access(program, element) is Access.WRITE for element in elements):
            continue
        slot = slots.pop()
        if not slot.only(lambda atom: is_launch_wide(atom) or atom.name.startswith(("threadIdx", "blockIdx"))):
            continue
        launches = under_launches(program, function)
        if launches is not None and not all(_is_own(launch, slot) for launch in launches):
            continue
        unused = [axis for axis in _AXES if _stride(slot, axis) == 0]
        if launches is None and (
            unused != ["y", "z"] or not _is_own(None, slot) or _uses_other_axes(program, function)
        ):
            continue
        doubt = (
            None
            if launches
            else f"not all launches of `{function.name}` are in sight: assumes that its blocks have one dimension"
        )
        message = f"each thread touches only its own slot of `{variable.name}`, so it can be a plain variable"
        try:
            yield fixable(NAME, declaration, message, _fix(program, declaration, variable, elements), [doubt])
        except Obstacle as obstacle:
            yield declined(NAME, declaration, message, obstacle)


def _is_candidate(program: Program, declaration: Node, variable: Variable) -> bool:
    """Inside a loop, a local would lose the value that the slot keeps from pass to pass."""
    kernel, element = declaration.function, variable.type.scalar
    if variable.storage is Storage.DYNAMIC_SHARED:
        if len(shared_variables(program, kernel, Storage.DYNAMIC_SHARED)) > 1 or not is_fully_seen(program, kernel):
            return False
    elif variable.storage is not Storage.SHARED:
        return False
    is_small = element.kind is TypeKind.PARAMETER or (
        element.plain and (element.size or _LARGEST_ELEMENT + 1) <= _LARGEST_ELEMENT
    )
    is_whole = not program.mentions(kernel).hidden(variable) and not declaration.enclosing(Kind.LAMBDA)
    return (
        variable.type.kind is TypeKind.ARRAY
        and is_small
        and is_whole
        and not element.volatile
        and not can_repeat(declaration)
    )


def _elements(frame: Frame, variable: Variable) -> list[Node]:
    """Each use of the array as one element; nothing if any use is something else."""
    elements = []
    for node in frame.function.mentions(variable):
        while type_of(node).kind is TypeKind.ARRAY and node.parent.kind is Kind.INDEX and node.position == 0:
            node = node.parent
        is_element = (
            node.kind is Kind.INDEX and type_of(node).kind is not TypeKind.ARRAY and not node.enclosing(Kind.LAMBDA)
        )
        if not is_element or access(frame.program, node) not in (Access.READ, Access.WRITE, Access.UPDATE):
            return []
        if side_effect(frame.program, node) or _may_be_bound(node):
            return []
        elements.append(node)
    return elements


def _may_be_bound(element: Node) -> bool:
    """Through a `const &`, code can take the slot's address and step to a neighbour."""
    parent = element.parent
    if parent.kind is Kind.CALL and parent.callee and parent.callee.candidates:
        return parent.callee.parameters is None or any(
            type_.kind is TypeKind.REFERENCE for type_ in parent.callee.parameters
        )
    return parent.type.kind is TypeKind.REFERENCE


def _stride(slot: Poly, axis: str) -> Poly:
    return slot.split(builtin(f"threadIdx.{axis}").atoms[0])[0]


def _is_own(launch: Frame | None, slot: Poly) -> bool:
    """Whether no two threads of a block share the slot: each axis steps over all that the smaller ones span."""
    axes = []
    if any(atom.name.startswith("threadIdx") for outer in slot.atoms if outer.operands for atom in outer.poly.leaves()):
        return False
    for axis in _AXES if launch else "x":
        stride, size = _stride(slot, axis), builtin(f"blockDim.{axis}")
        if not stride.only(is_launch_wide):
            return False
        if launch:
            stride, size = at_launch(launch, stride).folded(), at_launch(launch, size).folded()
        if size != 1:
            axes.append((stride, size))
    reach = Poly(0)
    while axes:
        gaps = [(stride * (-1 if (stride.constant or 0) < 0 else 1), size) for stride, size in axes]
        fitting = [position for position, (stride, _) in enumerate(gaps) if _is_positive(stride - reach)]
        if not fitting:
            return False
        position = min(fitting, key=lambda each: (len(gaps[each][0].atoms), sum(gaps[each][0].terms.values())))
        reach += gaps[position][0] * (gaps[position][1] - 1)
        del axes[position]
    return True


def _is_positive(value: Poly) -> bool:
    """`sizeof` is the only unknown that is surely not zero."""
    is_known = all(atom.is_sizeof for atom in value.atoms)
    return is_known and bool(value.terms) and all(factor > 0 for factor in value.terms.values())


def _uses_other_axes(program: Program, kernel: Function) -> bool:
    builtins = [node.name for function in program.reach(kernel).functions for node in function.root.find(Kind.BUILTIN)]
    return any(name.startswith(("threadIdx", "blockDim")) and not name.endswith("x") for name in builtins)


def _fix(program: Program, declaration: Node, variable: Variable, elements: list[Node]) -> Fix:
    statement = declaration.parent
    line = f"{declare(written_type(program, declaration.function.unit, variable).text, variable.name)};"
    edits = [replace(element, variable.name) for element in elements]
    if len(statement.children) == 1:
        return Fix((replace_statement(statement, [line]), *edits))
    return Fix((*surround(statement, before=[line]), *edits), (RemovalRequest((declaration,)),))
