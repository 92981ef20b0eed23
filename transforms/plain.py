"""Buffers that can be plain pointers into dynamic shared memory, and constants that launches make known."""

from functools import partial

from cuda_refactor.analysis.bounds.constant_launches import constant_parameters
from cuda_refactor.analysis.memory.access import changes, never_changes
from cuda_refactor.analysis.source.expressing import visible_variables
from cuda_refactor.analysis.source.render import parenthesised, render
from cuda_refactor.analysis.values.symbolic import AtomKind, Poly
from cuda_refactor.findings.edit import Edit, prologue, surround
from cuda_refactor.findings.naming import fresh_name
from cuda_refactor.findings.requests import Slice
from cuda_refactor.model.code import Function, Kind
from cuda_refactor.program.names import words
from cuda_refactor.program.program import Program

from .heap import first_stores, release_edits, remove_null_checks, use_pointer
from .interleaving import scaled_subscripts
from .lending import ends_its_statement
from .regions import Site, Sites

_MOST_WORTH_KNOWING = 1024
"""Loops over more elements than this wait for memory, whether or not they are unrolled."""


def plain_slices(sites: Sites) -> tuple[Slice, ...]:
    """None unless all of the group have that form."""
    program, function = sites.program, sites.function
    chain = [caller for caller in program.callers(function) if caller.on_device]
    if sites.group.is_block_wide or sites.group.flow.common_frees or any(caller.on_host for caller in chain):
        return ()
    if any(program.uses(caller).others for caller in chain if not caller.is_kernel):
        return ()
    if any(variable.name in ("threadIdx", "blockDim") for caller in chain for variable in caller.variables):
        return ()
    if not all(_can_be_plain(program, site) for site in sites.sites):
        return ()
    return tuple(
        Slice(
            site.route.name(program, "slice", chain), site.needs, _variable(program, site), partial(_edits, sites, site)
        )
        for site in sites.sites
    )


def _can_be_plain(program: Program, site: Site) -> bool:
    allocation, function = site.allocation, site.allocation.node.function
    if (
        site.is_unproven
        or site.route.results
        or site.buffer.rows
        or site.constructs
        or allocation.node.enclosing(Kind.LAMBDA)
    ):
        return False
    if not function.is_kernel and not set(words(allocation.element_text)).isdisjoint(function.template_parameters):
        return False
    if allocation.initialiser and not (allocation.element.is_arithmetic and ends_its_statement(site.route)):
        return False
    kinds = {atom.kind for need in site.needs for atom in (*need.count.atoms, *need.count.leaves())}
    return kinds.isdisjoint((AtomKind.FORMULA, AtomKind.STORED)) and not site.needs[0].alignment


def _variable(program: Program, site: Site) -> str | None:
    target, function = site.buffer.target, site.allocation.node.function
    if not function.is_kernel or function.has_unknown_flow or target is None or target.kind is not Kind.VARIABLE:
        return None
    assert target.variable is not None
    variables = [atom.variable for atom in site.needs[0].count.leaves() if atom.variable]
    is_steady = all(each in visible_variables(target) and never_changes(program, each, target) for each in variables)
    is_steady = is_steady and not changes(program, target.variable, function.root)
    is_typed = target.type.pointee == site.allocation.element
    return target.variable.name if is_steady and is_typed and target.parent.parent is function.body else None


def _edits(sites: Sites, site: Site, pointer: str, is_interleaved: bool) -> list[Edit]:
    program, allocation, target = sites.program, site.allocation, site.buffer.target
    is_whole_value = allocation.expression.parent.kind in (Kind.VARIABLE, Kind.ASSIGN)
    edits = use_pointer(allocation, pointer if is_whole_value else parenthesised(pointer))
    if target and target.kind is Kind.VARIABLE and target.variable and never_changes(program, target.variable, target):
        edits += remove_null_checks(target.variable, target)
    if allocation.initialiser:
        function, name = allocation.node.function, allocation.name
        taken = program.names(function.unit).expanded_words(f"{name} {allocation.count_text}")
        counter = "i" if "i" not in taken else fresh_name(program, "at", [function], None)
        element = f"{name}[{counter}{' * blockDim.x' * is_interleaved}]"
        loop = (
            f"for (int {counter} = 0; {counter} < {parenthesised(allocation.count_text)}; {counter}++) {element} = 0;"
        )
        edits += surround(allocation.node.statement, after=[loop, *first_stores(allocation)])
    return edits + (scaled_subscripts(site) if is_interleaved else []) + release_edits(program, sites.group.flow)


def constants_made_known(program: Program, kernel: Function, size: Poly) -> list[Edit]:
    """The compiler can then unroll the loops over the buffer, as for a template's argument."""
    edits = []
    for parameter, value in constant_parameters(program, kernel, size).items():
        is_named = all(is_declared_before(program, kernel, word) for word in words(render(value)))
        assumption = (
            f"__builtin_assume({parameter.name} == {parenthesised(render(value if is_named else value.folded()))});"
        )
        is_stated = f"__builtin_assume({parameter.name} ==" in kernel.body.text
        edits += (
            []
            if is_stated or (value.folded().constant or 0) > _MOST_WORTH_KNOWING
            else [prologue(kernel, [assumption])]
        )
    return edits


def is_declared_before(program: Program, function: Function, word: str) -> bool:
    """Whether the word has one meaning in the file, which it has where the function starts."""
    names = program.names(function.unit)
    places = [span for name, span in function.unit.named_values if name == word]
    places += [source.span(macro.name) for source, macro in names.macros.get(word, [])]
    is_earlier = all(span.path == function.span.path and span.start < function.span.start for span in places)
    return bool(places) and is_earlier and not names.is_ambiguous(word)
