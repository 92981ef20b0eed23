"""A static shared array of bytes that is used as a wider type, though nothing aligns it."""

from collections.abc import Iterator

from cuda_refactor.analysis.memory.pointers.tracing import trace_variable
from cuda_refactor.analysis.shared.shared_memory import shared_variables
from cuda_refactor.findings.declarations import written_type
from cuda_refactor.findings.edit import insert
from cuda_refactor.findings.finding import Finding, Fix, fixable
from cuda_refactor.model.code import Function, Kind
from cuda_refactor.model.types import Storage, TypeKind, Variable
from cuda_refactor.program.program import Program


def may_have_static_bytes(program: Program, function: Function) -> bool:
    statements = program.outline(function).code.split(";")
    return any(
        "__shared__" in each and "extern" not in each and ("char" in each or "int8_t" in each) for each in statements
    )


def unaligned_bytes(rule: str, program: Program, function: Function) -> Iterator[Finding]:
    for declaration in function.root.find(Kind.VARIABLE):
        array, statement = declaration.variable, declaration.parent
        if array is None or array.storage is not Storage.SHARED or array.type.kind is not TypeKind.ARRAY:
            continue
        keyword = next((token for token in statement.tokens if token.text == "__shared__"), None)
        if array.type.scalar.alignment != 1 or keyword is None or not statement.exact:
            continue
        has_attribute = written_type(program, function.unit, array).has_attribute or any(
            "align" in token.text.lower() for token in statement.tokens
        )
        needed = trace_variable(program, function, array).alignment
        if needed > 1 and not has_attribute and _may_be_misaligned(program, function, array, needed):
            message = f"`{array.name}` is used as a type that needs {needed}-byte alignment, and may start at any byte"
            fix = Fix((insert(statement.span.path, keyword.end, f" __align__({needed})"),))
            yield fixable(rule, declaration, message, fix, ["assumes that the padding still fits in shared memory"])


def _may_be_misaligned(program: Program, function: Function, array: Variable, alignment: int) -> bool:
    """Shared memory starts aligned, so it takes another variable of an odd size to come before the array."""
    kernels = [function] if function.is_kernel else program.kernels_reaching(function)
    others = (each for kernel in kernels for _, each in shared_variables(program, kernel, Storage.SHARED))
    return not kernels or any((each.type.size or 1) % alignment for each in others if each.span != array.span)
