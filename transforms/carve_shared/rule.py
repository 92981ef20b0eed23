from collections.abc import Iterator
from itertools import combinations

from cuda_refactor.analysis.access import changes
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.shared_accesses import SharedArray, shared_arrays
from cuda_refactor.analysis.shared_aliasing import Aliasing, Relation, aliasing
from cuda_refactor.analysis.shared_extents import runs_in_every_launch
from cuda_refactor.analysis.shared_memory import is_dynamic_array, require_size_unobserved
from cuda_refactor.findings.declarations import declarator_span, remove_declarators, specifiers
from cuda_refactor.findings.edit import Edit, prologue, remove_span, replace_statement
from cuda_refactor.findings.finding import Finding, Fix, declined, fixable
from cuda_refactor.findings.naming import fresh_name
from cuda_refactor.findings.requests import BytesRequest, Change, ParameterRequest, Request
from cuda_refactor.model.code import Function, Kind, Node
from cuda_refactor.model.types import Storage
from cuda_refactor.program.program import Program

from ..launch_bytes import change_for, needs_opt_in, unseen_launch_doubt
from .layout import carve, in_order, is_pinned, spelling_of
from .lengths import Lengths

NAME = "carve-shared"


def check(program: Program, function: Function) -> Iterator[Finding]:
    yield from _extern_scalars(program, function)
    arrays = shared_arrays(program, function) if function.is_kernel else []
    if len(arrays) < 2:
        return
    relations = {pair: aliasing(*pair) for pair in combinations(arrays, 2)}
    regions = _regions(arrays, relations)
    clashes = [
        (pair, found)
        for pair, found in relations.items()
        if found.relation is Relation.CLASH and not any(set(pair) <= set(region) for region in regions)
    ]
    own = _declarations(function, arrays)
    site = own[0] if own else function.body
    try:
        if clashes:
            yield _carve(program, function, site, regions, clashes)
        elif program.settings.merge_shared and len(own) > 1:
            yield _merge(program, function, site, [array for array in arrays if _declarations(function, [array])])
    except Obstacle as obstacle:
        yield declined(NAME, site, _message(clashes) if clashes else "the arrays stay separate declarations", obstacle)


def _extern_scalars(program: Program, function: Function) -> Iterator[Finding]:
    """nvcc gives each its own storage, unless it builds relocatable code, in which they all overlap."""
    for variable in function.variables:
        if variable.storage is not Storage.DYNAMIC_SHARED or is_dynamic_array(program, function, variable):
            continue
        source = program.tree.source(variable.span.path)
        tokens, token = source.tokens, source.tokens.at(variable.span.start)
        while token.text not in ("extern", ";", "{", "}", ""):
            token = tokens.after(token, -1)
        end = next(each for each in tokens.all[token.position :] if each.text == ";")
        reached = [f for kernel in program.kernels_reaching(function) for f in program.reach(kernel).functions]
        twins = {
            other.span
            for f in reached
            for other in f.variables
            if (other.name, other.storage) == (variable.name, variable.storage)
        }
        if (
            token.text == "extern"
            and len(twins) <= 1
            and not any(t.text == "[" for t in tokens.between(token.start, end.end))
        ):
            site = function.declaration(variable) or function.mentions(variable)[0]
            message = f"`{variable.name}` is a single value, so it should be a plain `__shared__`"
            yield fixable(NAME, site, message, Fix((remove_span(source, source.span(token)),)))


def _regions(
    arrays: list[SharedArray], relations: dict[tuple[SharedArray, SharedArray], Aliasing]
) -> list[list[SharedArray]]:
    regions = [[array] for array in arrays]
    for pair, found in relations.items():
        first, second = (next(region for region in regions if array in region) for array in pair)
        if found.relation is Relation.ONE_OBJECT and first is not second:
            first += second
            regions.remove(second)
    return regions


def _declarations(function: Function, arrays: list[SharedArray]) -> list[Node]:
    found = (function.declaration(variable) for array in arrays for user, variable in array.users if user is function)
    return sorted(filter(None, found), key=lambda node: node.index)


Clashes = list[tuple[tuple[SharedArray, SharedArray], Aliasing]]


def _message(clashes: Clashes) -> str:
    *others, last = dict.fromkeys(f"`{array.name}`" for pair, _ in clashes for array in pair)
    return f"{', '.join(others)} and {last} start at the same address and overwrite each other"


def _carve(
    program: Program, kernel: Function, site: Node, regions: list[list[SharedArray]], clashes: Clashes
) -> Finding:
    require_size_unobserved(program, kernel)
    regions = in_order(program, kernel, regions)
    lengths = Lengths(program, kernel, [array for region in regions for array in region])
    buffer = _buffer_name(program, kernel)
    lines, size, used = carve(kernel, regions, lengths, buffer)
    moved = [array for region in regions[is_pinned(kernel, regions[0]) :] for array in region]
    edits = _declare(program, kernel, moved, buffer, lines, used)
    requests = [request for array in moved for request in _pass_to_callees(program, kernel, array)]
    for callee in dict.fromkeys(user for array in moved for user, _ in array.users if user is not kernel):
        edits += remove_declarators(_declarations(callee, moved))
    launches = program.uses(kernel).launches
    wanted = {launch.span: change_for(program, kernel, launch, lengths.at_launch(launch, size)) for launch in launches}
    is_paid_for = bool(launches) and all(change is Change.KEEP for change in wanted.values())
    doubts = [None if is_paid_for and program.uses(kernel).is_closed else unseen_launch_doubt(program, kernel, size)]
    doubts += lengths.doubts
    for array in lengths.arrays if not is_paid_for else ():
        depends_on_parameters = any(atom.variable for atom in lengths.sizes[array].leaves())
        if depends_on_parameters and array.writes and not any(map(runs_in_every_launch, array.writes)):
            doubts.append(f"assumes that `{array.name}` also fits in launches that do not use it")
    wanted |= {launch.span: Change.KEEP for launch in launches if launch.syntax is None}
    parameters = tuple(name for name in lengths.host_texts if name in used)
    requests.append(
        BytesRequest(kernel, size, wanted, needs_opt_in(program, kernel, size, wanted), lengths.host_texts, parameters)
    )
    (_, best) = min(clashes, key=lambda clash: clash[1].doubt is not None)
    if best.doubt and not is_paid_for:
        doubts.append(f"assumes that the aliasing is not meant, though {best.doubt}")
    for region in (region for region in regions if len(region) > 1):
        doubts.append(f"assumes that {' and '.join(f'`{array.name}`' for array in region)} alias on purpose")
    assert best.read and best.overwrite
    read, store = best.read.node, best.overwrite.node
    evidence = f"`{read.text}` on line {read.line} can see what `{store.text}` stored on line {store.line}"
    return fixable(NAME, site, _message(clashes), Fix(tuple(edits), tuple(requests)), doubts, repairs=evidence)


def _merge(program: Program, kernel: Function, site: Node, arrays: list[SharedArray]) -> Finding:
    buffer = _buffer_name(program, kernel)
    spellings = {array.name: spelling_of(program, array) for array in arrays}
    lines = [f"{spelling.pointer(name)} = ({spelling.pointer()}){buffer};" for name, spelling in spellings.items()]
    edits = _declare(program, kernel, arrays, buffer, lines, set())
    return fixable(
        NAME, site, "the arrays can be views of one explicit buffer, overlapping as before", Fix(tuple(edits))
    )


def _buffer_name(program: Program, kernel: Function) -> str:
    """An extern name has one type in a whole file."""
    users = [
        f for f in kernel.unit.functions if f is kernel or any(v.storage is Storage.DYNAMIC_SHARED for v in f.variables)
    ]
    return fresh_name(program, "shared_bytes", users, owner=NAME)


def _declare(
    program: Program, kernel: Function, arrays: list[SharedArray], buffer: str, lines: list[str], used: set[str]
) -> list[Edit]:
    """The pointers go where the first array was declared, if they mean the same there, and else open the kernel."""
    for array in arrays:
        _require_can_be_pointer(program, kernel, array)
    declarations, lines = (
        _declarations(kernel, arrays),
        [f"extern __shared__ __align__(16) unsigned char {buffer}[];", *lines],
    )
    statements = list(dict.fromkeys(declaration.parent for declaration in declarations))
    home = statements[0] if statements and statements[0].parent is kernel.body else None
    if home and statements[-1].parent is kernel.body:
        between = kernel.body.children[home.position : statements[-1].position]
        declares_a_type = any(each.kind is Kind.DECLARATION and not each.children for each in between)
        home = statements[-1] if declares_a_type else home
    names = {array.name for array in arrays}
    for earlier in kernel.body.children[: home.position] if home else ():
        is_changed = any(
            changes(program, p, earlier) for p in kernel.parameters if any(n.partition(".")[0] == p.name for n in used)
        )
        if is_changed or any(node.name in names for node in earlier.walk()):
            home = None
    edits = [] if home else [prologue(kernel, lines)]
    for statement in statements:
        edits.append(
            replace_statement(statement, (lines if statement is home else []) + _kept(program, statement, declarations))
        )
    return edits


def _kept(program: Program, statement: Node, moved: list[Node]) -> list[str]:
    """What else a declaration of several variables declares."""
    lines = []
    for other in (child for child in statement.children if child not in moved and child.variable):
        assert other.variable is not None
        is_array = is_dynamic_array(program, statement.function, other.variable)
        words = [word for word in specifiers(statement).split() if is_array or word != "extern"]
        lines.append(f"{' '.join(words)} {other.source.slice(declarator_span(other))};")
    return lines


def _require_can_be_pointer(program: Program, kernel: Function, array: SharedArray) -> None:
    for user, variable in array.users:
        for span in program.mentions(user).hidden_pointer_uses(variable):
            raise Obstacle(
                f"`{array.name}` is also used in code that this build does not compile, or that has errors", span
            )
        for mention in user.mentions(variable):
            if mention.parent.is_op(Kind.UNARY, "&") or mention.source.tokens.before(mention.span.start).text == "::":
                raise Obstacle(
                    f"`{mention.parent.text}` would mean something else for a pointer",
                    mention,
                    f"write `{array.name}` alone",
                )
        declaration = user.declaration(variable)
        branch_at = user.source.directives.branch_at
        if declaration and branch_at(declaration.span.start) != branch_at(user.body.span.start):
            raise Obstacle(f"`{array.name}` is declared under an #if", declaration)
    for function in {kernel, *(user for user, _ in array.users)}:
        for other in function.variables:
            if other.name == array.name and other.storage is not Storage.DYNAMIC_SHARED:
                raise Obstacle(f"another variable is also called `{array.name}`", other.span, "rename one of them")


def _pass_to_callees(program: Program, kernel: Function, array: SharedArray) -> list[Request]:
    """A callee that uses a moved array gets it as a parameter of the same name."""
    requests: list[Request] = []
    callees = [user for user, _ in array.users if user is not kernel]
    for function in dict.fromkeys(caller for callee in callees for caller in program.callers(callee)):
        if function.name_span == kernel.name_span:
            continue
        if function.is_kernel or not function.on_device or not program.uses(function).is_closed:
            reason = f"`{array.name}` would become a parameter of a function that not only `{kernel.name}` calls"
            raise Obstacle(reason, function.name_span, "pass the arrays to the function as pointers")
        if function not in callees and program.mentions(function).spells(array.name):
            raise Obstacle(f"`{function.name}` has another use for the name `{array.name}`", function.name_span)
        arguments = dict.fromkeys(program.uses(function).calls, array.name)
        requests.append(ParameterRequest(function, spelling_of(program, array).pointer(array.name), arguments))
    return requests
