from collections.abc import Iterator

from cuda_refactor.analysis.flow.contexts import under_launches
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.shared.accesses import SharedArray, shared_arrays
from cuda_refactor.analysis.shared.aliasing import ON_PURPOSE, Aliasing, Pair, Relation, relations
from cuda_refactor.analysis.shared.extents import runs_in_every_launch
from cuda_refactor.analysis.shared.launch_bytes import itemise, launches_of
from cuda_refactor.analysis.shared.shared_memory import require_size_unobserved
from cuda_refactor.analysis.shared.witnesses import doubt_about_reads, overlap
from cuda_refactor.findings.declarations import remove_declarators
from cuda_refactor.findings.finding import Finding, Fix, declined, fixable
from cuda_refactor.findings.requests import BytesRequest, Change
from cuda_refactor.model.code import Function, Node
from cuda_refactor.program.program import Program

from ..launch_bytes import change_for, needs_opt_in, unseen_launch_doubt
from .declarations import buffer_name, declarations_in, declare_pointers, pass_to_callees
from .layout import Carve, carve, has_hidden_uses, in_order, is_pinned, spelling_of
from .lengths import Lengths
from .scalars import extern_scalars

NAME = "carve-shared"


def check(program: Program, function: Function) -> Iterator[Finding]:
    yield from extern_scalars(NAME, program, function)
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
    layout = carve(regions, lengths, buffer)
    moved = [array for region in (regions[1:] if is_pinned(kernel, regions[0]) else regions) for array in region]
    edits = declare_pointers(program, kernel, moved, buffer, layout.lines, layout.used)
    requests = [request for array in moved for request in pass_to_callees(program, kernel, array)]
    for callee in dict.fromkeys(user for array in moved for user, _ in array.users if user is not kernel):
        edits += remove_declarators(declarations_in(callee, moved))

    launch_bytes, doubts = _launch_bytes(program, kernel, lengths, layout)
    doubts.append(program.doubt_about_callers(*(request.function for request in requests)))
    launches = launches_of(program, kernel)
    best = min((clash for _, clash in clashes), key=lambda clash: clash.doubt is not None)
    is_itemised = itemise(launches, layout.size)
    signs = [clash.doubt for _, clash in clashes if clash.doubt and (clash.is_like_a_view or not is_itemised)]
    doubts += [f"assumes that the aliasing is not meant, though {sign}" for sign in signs[:1]]
    for region in (region for region in regions if len(region) > 1):
        doubts.append(f"assumes that {' and '.join(f'`{array.name}`' for array in region)} {ON_PURPOSE}")
    for array in filter(has_hidden_uses, (array for region in regions[1:] for array in region)):
        doubts.append(f"assumes that what gets the address of `{array.name}` needs it aligned to 16 bytes at most")

    assert best.read and best.overwrite
    evidence = f"{best.read.described} can see what {best.overwrite.described} stored"
    witnesses = (overlap(launches, first.writes, second.writes) for (first, second), _ in clashes)
    if witness := next(filter(None, witnesses), None):
        evidence += f": {witness.text}"
    elif launches:
        doubts.append("assumes that some input makes a block store to both")
    if any(doubts):
        doubts += [doubt_about_reads(array, size, launches) for array, size in lengths.sizes.items()]
    fix = Fix(tuple(edits), (*requests, launch_bytes))
    return fixable(NAME, site, _message(clashes), fix, doubts, repairs=evidence)


def _launch_bytes(
    program: Program, kernel: Function, lengths: Lengths, layout: Carve
) -> tuple[BytesRequest, list[str | None]]:
    uses = program.uses(kernel)
    sizes = {launch: lengths.host.at(launch, layout.size) for launch in uses.launches}
    wanted = {launch: change_for(program, kernel, launch, size) for launch, size in sizes.items()}
    is_paid_for = set(wanted.values()) == {Change.KEEP}
    doubts = [None if is_paid_for and uses.is_closed else unseen_launch_doubt(program, kernel, layout.readable_size)]
    doubts += lengths.doubts
    for array, size in lengths.sizes.items() if not is_paid_for else ():
        depends_on_parameters = any(atom.variable for atom in size.leaves())
        if depends_on_parameters and array.writes and not any(map(runs_in_every_launch, array.writes)):
            doubts.append(f"assumes that `{array.name}` also fits in launches that do not use it")
        if any(atom.name.startswith("gridDim") for atom in size.atoms) and not _are_single_blocks(program, kernel):
            doubts.append(f"assumes that `{array.name}` is meant to be indexed across the grid, and so to grow with it")
    changed = {launch: size for launch, size in sizes.items() if launch.syntax and wanted[launch] is not Change.KEEP}
    changes = {launch.span: wanted[launch] for launch in changed}
    opts_in = needs_opt_in(program, kernel, layout.size, changed)
    parameters = tuple(name for name in lengths.host.texts if name in layout.used)
    return BytesRequest(kernel, layout.readable_size, changes, opts_in, lengths.host.texts, parameters), doubts


def _are_single_blocks(program: Program, kernel: Function) -> bool:
    return all(frame.builtin("gridDim.x").folded() == 1 for frame in under_launches(program, kernel) or ())


def _merge(program: Program, kernel: Function, site: Node, arrays: list[SharedArray]) -> Finding:
    buffer = buffer_name(program, kernel)
    spellings = {array.name: spelling_of(program, array) for array in arrays}
    lines = [f"{spelling.pointer(name)} = ({spelling.pointer()}){buffer};" for name, spelling in spellings.items()]
    edits = declare_pointers(program, kernel, arrays, buffer, lines, set())
    return fixable(
        NAME, site, "the arrays can be views of one explicit buffer, overlapping as before", Fix(tuple(edits))
    )
