"""Whether a value can differ between the threads of a block, or between blocks."""

from enum import Flag, auto

from cuda_refactor.model.code import LOOPS, Kind, Node
from cuda_refactor.model.shapes import whole_use
from cuda_refactor.model.types import Storage, TypeKind, Variable
from cuda_refactor.program.library_calls import is_pure, library_name
from cuda_refactor.program.memo import memoised
from cuda_refactor.program.program import Program

from ..memory.access import Access, access
from ..memory.readonly_arguments import may_change_unseen
from ..values.frames import Frame
from .cfg import escapes_from, step_of
from .guards import guards


class Varies(Flag):
    NEVER = 0
    BY_BLOCK = auto()
    BY_THREAD = auto()


_ALWAYS = Varies.BY_BLOCK | Varies.BY_THREAD


def variation(frame: Frame, node: Node) -> Varies:
    """Ignores the order of statements: a variable varies if anything that it is ever given does."""
    return _of(frame, node, _variables(frame.program, frame))


def _of(frame: Frame, node: Node, variables: dict[Variable, Varies]) -> Varies:
    result = Varies.NEVER
    for part in node.walk():
        if part.kind is Kind.BUILTIN:
            result |= {"threadIdx": Varies.BY_THREAD, "blockIdx": Varies.BY_BLOCK}.get(part.name[:-2], Varies.NEVER)
        elif part.variable and part.variable.storage in (Storage.SHARED, Storage.DYNAMIC_SHARED):
            result |= Varies.BY_BLOCK
        elif part.variable:
            result |= variables.get(part.variable, Varies.NEVER)
        elif part.kind in (Kind.NEW, Kind.ASM, Kind.THIS, Kind.OPAQUE) and part.value is None:
            result |= _ALWAYS
        if not _depends_on_arguments_alone(frame.program, part):
            result |= _ALWAYS
    return result


def _depends_on_arguments_alone(program: Program, node: Node) -> bool:
    """Of whatever the node calls, by name or implicitly."""
    inner = program.nodes_run_by(node)
    if any(part.kind in (Kind.BUILTIN, Kind.ASM, Kind.NEW) for part in inner):
        return False
    return not any(program.calls_unknown(part) or (library_name(part) and not is_pure(part)) for part in (node, *inner))


@memoised
def _variables(program: Program, frame: Frame) -> dict[Variable, Varies]:
    function = frame.function
    variables = {variable: Varies.NEVER for variable in function.variables if variable.is_automatic}
    for position, parameter in enumerate(function.parameters) if not function.is_kernel else ():
        given = frame.arguments[position : position + 1]
        variables[parameter] = variation(frame.caller, given[0]) if frame.caller and given else _ALWAYS
    sources: list[tuple[Variable, Node]] = []
    for variable in variables:
        declaration = function.declaration(variable)
        if declaration and declaration.initialiser:
            sources.append((variable, declaration[-1]))
        is_bound_unseen = declaration is not None and declaration.parent.kind in (Kind.LAMBDA, Kind.RANGE_FOR)
        if is_bound_unseen or may_change_unseen(program, function, variable):
            variables[variable] = _ALWAYS
        for mention in function.mentions(variable):
            how = access(program, mention)
            if how is Access.ALIAS and variable.type.kind is not TypeKind.REFERENCE:
                variables[variable] = _ALWAYS
            elif how in (Access.WRITE, Access.UPDATE):
                sources += [
                    (variable, source) for source in (whole_use(mention).parent, *_controls(mention, declaration))
                ]
    changed = True
    while changed:
        before = dict(variables)
        for variable, source in sources:
            variables[variable] |= _of(frame, source, variables)
        changed = variables != before
    return variables


def _controls(node: Node, declaration: Node | None) -> list[Node]:
    """The conditions that decide whether `node` runs, other than those that the declaration is under too."""
    shared = {guard.condition for guard in guards(declaration)} if declaration else set()
    loops = [above for above in node.ancestors() if above.kind in LOOPS]
    loops = [loop for loop in loops if not (declaration and loop[-1].contains(declaration))]
    breaks = [jump for loop in loops for jump in loop.find(Kind.BREAK) if jump.enclosing(Kind.SWITCH, *LOOPS) is loop]
    tests = [guard.condition for place in (node, *breaks) for guard in guards(place)]
    return [
        *(test for test in tests if test not in shared and not _only_ends_threads(test, node)),
        *(above[0] for above in node.ancestors() if above.kind is Kind.SWITCH),
        *(loop[1] for loop in loops if loop.kind is not Kind.WHILE),
    ]


def _only_ends_threads(test: Node, node: Node) -> bool:
    """Those that get past an early `return` still agree."""
    branch = step_of(test).parent
    jumps = escapes_from(branch) if branch.kind is Kind.IF and not branch.contains(node) else []
    return bool(jumps) and all(jump.kind is Kind.RETURN for jump in jumps)
