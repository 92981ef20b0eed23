"""Recognises calls to the library functions that rules treat specially."""

import re

from cuda_refactor.model.code import Kind, Node

from .library import Use, library_function

_BARRIERS = ("__syncthreads", "__syncthreads_count", "__syncthreads_and", "__syncthreads_or", "sync")
_CONVERSION = re.compile(r"%([-+ #0-9.*hlLzjt]*)(.)")
ALIGNED_MALLOC = "__nv_aligned_device_malloc"
ALLOCATORS = ("malloc", "cudaMalloc", ALIGNED_MALLOC)
DEALLOCATORS = ("free", "cudaFree")
MINIMA = ("min", "fmin", "fminf", "umin", "llmin", "ullmin")
MAXIMA = ("max", "fmax", "fmaxf", "umax", "llmax", "ullmax")


def library_name(call: Node) -> str:
    """The callee's name if the call can only be to a library, else ''."""
    callee = call.callee
    return callee.name if call.kind is Kind.CALL and callee and callee.library and not callee.candidates else ""


def is_pure(call: Node) -> bool:
    """As a library function, its result depends on its arguments alone, and nothing else happens."""
    known = library_function(call.callee)
    return known is not None and known.is_pure


def is_barrier(call: Node) -> bool:
    return library_name(call) in _BARRIERS


def aligns_pointer(call: Node) -> bool:
    """The support header's `align_up`, which moves a pointer up by a few bytes."""
    return call.callee is not None and call.callee.qualified_name in (
        "cuda_refactor::align_up",
        "cuda_refactor::aligned",
    )


def tests_for_heap(call: Node) -> bool:
    """The support header's `is_on_heap`, which only looks at the address."""
    return call.callee is not None and call.callee.qualified_name in (
        "cuda_refactor::is_on_heap",
        "cuda_refactor::on_heap",
    )


def is_atomic(call: Node) -> bool:
    known = library_function(call.callee)
    return known is not None and known.use_of(0) is Use.UPDATES_ATOMICALLY


def printed_as(argument: Node) -> str:
    """The letter of the conversion that `printf` applies to an argument, or '' if that cannot be told."""
    template = argument.parent[0]
    if not argument.position:
        return "s"
    if not template.exact or any(token.text[0] != '"' for token in template.tokens):
        return ""
    conversions = _CONVERSION.findall("".join(token.text[1:-1] for token in template.tokens))
    letters = [each for flags, letter in conversions if letter != "%" for each in "d" * flags.count("*") + letter]
    return "".join(letters[argument.position - 1 : argument.position])


def is_sequential_algorithm(call: Node) -> bool:
    """A standard or Thrust algorithm that runs in the calling thread."""
    known = library_function(call.callee)
    if known is None or not known.is_algorithm or not library_name(call) or not call.callee or not call.children:
        return False
    return not call.callee.qualified_name.startswith("thrust") or _policy(call) in ("seq", "device")


def _policy(call: Node) -> str:
    return call[0].tokens[-1].text if call[0].tokens else ""


def doubt_about_algorithm(call: Node) -> str | None:
    if _policy(call) != "device":
        return None
    return f"assumes that `{call.name}` runs in the calling thread, as it does unless an old Thrust is built with -rdc"


def is_malloc(call: Node) -> bool:
    """A call with an error in it can have any number of arguments."""
    return (library_name(call), len(call.children)) in (("malloc", 1), (ALIGNED_MALLOC, 2))
