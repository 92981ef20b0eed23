from collections.abc import Iterator

from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.shared_accesses import SharedArray, shared_arrays
from cuda_refactor.analysis.shared_aliasing import Aliasing, Pair, Relation, relations
from cuda_refactor.analysis.shared_extents import runs_in_every_launch
from cuda_refactor.analysis.shared_memory import is_dynamic_array, require_size_unobserved
from cuda_refactor.findings.declarations import remove_declarators
from cuda_refactor.findings.edit import remove_span
from cuda_refactor.findings.finding import Finding, Fix, declined, fixable
from cuda_refactor.findings.requests import BytesRequest, Change
from cuda_refactor.model.code import Function, Node
from cuda_refactor.model.types import Storage
from cuda_refactor.program.program import Program

from ..launch_bytes import change_for, needs_opt_in, unseen_launch_doubt
from .declarations import buffer_name, declarations_in, declare_pointers, pass_to_callees
from .layout import carve, in_order, is_pinned, spelling_of
from .lengths import Lengths

NAME = "carve-shared"


def check(program: Program, function: Function) -> Iterator[Finding]:
    yield from _extern_scalars(program, function)
    arrays = shared_arrays(program, function) if function.is_kernel else []
    if len(arrays) < 2:
        return
    regions = _regions(arrays, relations(program, function))
    clashes = [
        (pair, found)
        for pair, found in relations(program, function).items()
        if found.relation is Relation.CLASH and not any(set(pair) <= set(region) for region in regions)
    ]
    own = declarations_in(function, arrays)
    site = own[0] if own else function.body
    try:
        if clashes:
            yield _carve(program, function, site, regions, clashes)
        elif program.settings.merge_shared and len(own) > 1:
            yield _merge(program, function, site, [array for array in arrays if declarations_in(function, [array])])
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


def _regions(arrays: list[SharedArray], pairs: dict[Pair, Aliasing]) -> list[list[SharedArray]]:
    regions = [[array] for array in arrays]
    for pair, found in pairs.items():
        first, second = (next(region for region in regions if array in region) for array in pair)
        if found.relation is Relation.ONE_OBJECT and first is not second:
            first += second
            regions.remove(second)
    return regions


Clashes = list[tuple[Pair, Aliasing]]


def _message(clashes: Clashes) -> str:
    *others, last = dict.fromkeys(f"`{array.name}`" for pair, _ in clashes for array in pair)
    return f"{', '.join(others)} and {last} start at the same address and overwrite each other"


def _carve(
    program: Program, kernel: Function, site: Node, regions: list[list[SharedArray]], clashes: Clashes
) -> Finding:
    require_size_unobserved(program, kernel)
    regions = in_order(program, kernel, regions)
    lengths = Lengths(program, kernel, [array for region in regions for array in region])
    buffer = buffer_name(program, kernel)
    lines, size, used = carve(kernel, regions, lengths, buffer)
    moved = [array for region in regions[is_pinned(kernel, regions[0]) :] for array in region]
    edits = declare_pointers(program, kernel, moved, buffer, lines, used)
    requests = [request for array in moved for request in pass_to_callees(program, kernel, array)]
    for callee in dict.fromkeys(user for array in moved for user, _ in array.users if user is not kernel):
        edits += remove_declarators(declarations_in(callee, moved))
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
    buffer = buffer_name(program, kernel)
    spellings = {array.name: spelling_of(program, array) for array in arrays}
    lines = [f"{spelling.pointer(name)} = ({spelling.pointer()}){buffer};" for name, spelling in spellings.items()]
    edits = declare_pointers(program, kernel, arrays, buffer, lines, set())
    return fixable(
        NAME, site, "the arrays can be views of one explicit buffer, overlapping as before", Fix(tuple(edits))
    )
