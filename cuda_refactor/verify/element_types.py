"""The types that kernels find in memory: for the comparison to read, and for a driver to fill."""

from collections.abc import Iterable, Iterator
from typing import Any

from cuda_refactor.model.code import Function
from cuda_refactor.model.types import Storage, Type, TypeKind, Variable
from cuda_refactor.program.program import Program
from cuda_refactor.runtime.runner.layouts import POINTER, SCALAR_CODES

_MAX_RECORD_BYTES = 4096
_INTEGER_CODES = {1: "B", 2: "H", 4: "I", 8: "Q"}


def device_variables(program: Program, kernels: Iterable[Function]) -> list[Variable]:
    reached = (function for kernel in kernels for function in program.reach(kernel).functions)
    variables = (variable for function in reached for variable in function.variables)
    return list({each.span: each for each in variables if each.storage is Storage.STATIC}.values())


def records_of(kernels: Iterable[Function], variables: Iterable[Variable]) -> list[Type]:
    """The structs that the kernels' parameters and the variables are or point to, in any instantiation."""
    types = [variable.type for variable in variables]
    for kernel in kernels:
        types += [parameter.type for parameter in kernel.parameters]
        for arguments in kernel.unit.instances.get(kernel.symbol, []) if kernel.template_parameters else ():
            types += [value for value in arguments.values() if isinstance(value, Type)]
    found = {}
    for type_ in types:
        while type_.element:
            type_ = type_.element
        if type_.fields is not None and type_.size:
            found[plain_name(type_)] = type_
    return list(found.values())


def plain_name(type_: Type) -> str:
    return type_.canonical.removeprefix("const ").removeprefix("volatile ")


def layouts(records: Iterable[Type]) -> dict[str, Any]:
    """As the runner reads them. A struct with bytes of unknown meaning is left out, lest they pass for padding."""
    found = {}
    for record in (each for each in records if (each.size or 0) <= _MAX_RECORD_BYTES):
        fields = list(_scalars(record, 0))
        if fields and all(code for _, code in fields):
            found[plain_name(record)] = {"size": record.size, "fields": fields}
    return found


def _scalars(type_: Type, offset: int) -> Iterator[tuple[int, str]]:
    if type_.kind is TypeKind.ARRAY and type_.element and type_.element.size and type_.count:
        for index in range(type_.count):
            yield from _scalars(type_.element, offset + index * type_.element.size)
    elif type_.fields is not None and not type_.is_union and plain_name(type_) not in SCALAR_CODES:
        for field in type_.fields:
            yield from _scalars(field.type, offset + field.offset)
    elif type_.kind is TypeKind.POINTER:
        yield offset, POINTER
    else:
        yield offset, SCALAR_CODES.get(plain_name(type_)) or _INTEGER_CODES.get(type_.size or 0, "") * type_.is_integer


def generators(records: Iterable[Type]) -> Iterator[str]:
    """C++ that fills each struct by the offsets of its members, so that private ones are no obstacle."""
    for record in records:
        if "(" not in record.canonical and plain_name(record) != "dim3":  # else it has no name to write
            calls = " ".join(_member_calls(record, "", 0))
            head = f"template <> struct Generate< {plain_name(record)} >"
            yield f"{head} {{ static void at(const Place &place, void *target) {{ {calls} }} }};"


def _member_calls(type_: Type, name: str, offset: int) -> Iterator[str]:
    element = type_.scalar
    if type_.fields is not None:
        for field in type_.fields[: 1 if type_.is_union else None]:
            own = f"{name}.{field.name}" if field.name.isidentifier() else name
            yield from _member_calls(field.type, own, offset + field.offset)
    elif element.fields is not None and type_.element and type_.element.size:
        for index in range(min(type_.count or 0, 64)):
            yield from _member_calls(type_.element, f"{name}[{index}]", offset + index * type_.element.size)
    elif "(" not in type_.canonical and (element.is_arithmetic or element.kind is TypeKind.POINTER):
        text = "void *" if element.kind is TypeKind.POINTER and not element.element else type_.canonical
        yield f'generate< {text} >(place.member("{name}", {offset}), (char *)target + {offset});'
