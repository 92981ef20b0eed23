"""`extern __shared__` on a single value."""

from collections.abc import Iterator

from cuda_refactor.analysis.flow.accesses import Accesses, MemoryAccess
from cuda_refactor.analysis.memory.pointers.tracing import trace_variable
from cuda_refactor.analysis.shared.shared_memory import is_dynamic_array, shared_variables
from cuda_refactor.analysis.values.frames import Frame
from cuda_refactor.analysis.values.symbolic import Poly
from cuda_refactor.findings.edit import remove_span
from cuda_refactor.findings.finding import Finding, Fix, fixable
from cuda_refactor.ir import instructions as ir
from cuda_refactor.ir.paths import inputs_of
from cuda_refactor.model.code import Function
from cuda_refactor.model.shapes import type_of
from cuda_refactor.model.types import Storage, TypeKind, Variable
from cuda_refactor.program.program import Program


def extern_scalars(rule: str, program: Program, function: Function) -> Iterator[Finding]:
    """nvcc gives each its own storage, unless it builds relocatable code, in which they all overlap."""
    for variable in function.variables:
        if variable.storage is not Storage.DYNAMIC_SHARED or is_dynamic_array(program, function, variable):
            continue
        source = program.tree.source(variable.span.path)
        tokens, token = source.tokens, source.tokens.at(variable.span.start)
        while token.text not in ("extern", ";", "{", "}", ""):
            token = tokens.after(token, -1)
        end = next(each for each in tokens.all[token.position :] if each.text == ";")
        twins = {
            other.span
            for kernel in program.kernels_reaching(function)
            for _, other in shared_variables(program, kernel, Storage.DYNAMIC_SHARED)
            if other.name == variable.name
        }
        has_array = any(each.text == "[" for each in tokens.between(token.start, end.end))
        is_alone = len(twins) <= 1 and not _may_be_shared_between_files(program, variable)
        if token.text == "extern" and is_alone and not has_array and not _may_be_a_base(program, function, variable):
            site = function.declaration(variable) or function.mentions(variable)[0]
            message = f"`{variable.name}` is a single value, so it should be a plain `__shared__`"
            doubt = "assumes that it is not meant to overlap the dynamic shared memory, as it does with -rdc"
            doubts = [doubt] if program.is_relocatable(function) else []
            yield fixable(rule, site, message, Fix((remove_span(source, source.span(token)),)), doubts)


def _may_be_a_base(program: Program, function: Function, variable: Variable) -> bool:
    """In relocatable code, its address is that of all the dynamic shared memory. So each use must be of it alone."""
    users = function.unit.functions if variable.at_file_scope else [function]
    for user in (user for user in users if program.mentions(user).spells(variable.name)):
        frame, flow = Frame(program, user), trace_variable(program, user, variable)
        mentions = frame.body.mentions.get(variable, [])
        if program.mentions(user).hidden(variable):
            return True
        if all(frame.body.direct_accesses(mention) is not None for mention in mentions):
            continue
        if flow.escapes or flow.exits:
            return True
        if not all(_is_within(access, frame.of(mentions[0]), variable) for access in Accesses(frame, flow.objects).all):
            return True
    return False


def _is_within(access: MemoryAccess, start: Poly, variable: Variable) -> bool:
    """An array of one element at the end of a structure stands for whatever follows."""
    if access.pointer is None or access.address != start:
        return False
    fields = (type_of(each.origin) for each in inputs_of(access.pointer) if isinstance(each, ir.Field))
    spare = (access.frame.size_of(variable.type) - access.size).in_this_build().constant
    return (
        spare is not None
        and spare >= 0
        and not any(each.kind is TypeKind.ARRAY and (each.count or 0) <= 1 for each in fields)
    )


def _may_be_shared_between_files(program: Program, variable: Variable) -> bool:
    """In relocatable code, `extern` can name a variable that another file defines or also declares."""
    tree, home = program.tree, variable.span.path
    if variable.at_file_scope and (tree.units_of(home) != [home] or not tree.defines_main(home)):
        return True
    lines = (
        (source.span(token), source.line(token.start))
        for source in map(tree.source, tree.containing(variable.name))
        for token in source.tokens.spelling(variable.name)
    )
    return any("__shared__" in line and "extern" not in line and span != variable.span for span, line in lines)
