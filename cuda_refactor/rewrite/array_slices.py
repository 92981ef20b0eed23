"""Lays out the local arrays that move to a kernel's dynamic shared memory, and sizes its launches."""

from itertools import pairwise

from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.source.render import RUNTIME
from cuda_refactor.findings.edit import Edit
from cuda_refactor.findings.requests import ArrayRequest
from cuda_refactor.program.launches import BLOCK

from .launch_editor import LaunchEditor

_WORDS = {1: "char", 2: "short", 4: "int", 8: "double", 16: "int4"}


def _in_order(requests: list[ArrayRequest]) -> list[ArrayRequest]:
    return sorted(requests, key=lambda request: request.declaration.span)


def array_edits(by_kernel: list[list[ArrayRequest]]) -> list[Edit]:
    """An array starts where the earlier ones end, so their slices must be in scope."""
    edits = []
    for requests in map(_in_order, by_kernel):
        for earlier, later in pairwise(request.declaration for request in requests):
            if not earlier.parent.parent.contains(later):
                raise Obstacle(
                    "an array of another scope already moves to this kernel's dynamic shared memory", earlier
                )
        for position, request in enumerate(requests):
            edits += request.edits(" + ".join(f"{each.storage}.stride" for each in requests[:position]))
    return list(dict.fromkeys(edits))


def array_bytes(editor: LaunchEditor, requests: list[ArrayRequest]) -> str:
    """The count is a hint: an array for which it is too small stays in local memory."""
    if not editor.launch.passes_no_bytes:
        raise Obstacle("the launch already passes shared memory", editor.launch.span)
    types = ", ".join(_type_at_launch(editor, request) for request in _in_order(requests))
    return f"{RUNTIME}slice_bytes<{types}>({editor.names.kernel_address()}, {editor.configuration(BLOCK)})"


def _type_at_launch(editor: LaunchEditor, request: ArrayRequest) -> str:
    """Where the launch cannot name the type, an array of numbers with its size and alignment does as well."""
    text = next(text for kernel, text in request.types.items() if kernel.name_span == editor.kernel.name_span)
    size, alignment = request.declaration.type.size, request.declaration.type.alignment
    if size and alignment in _WORDS and not editor.names.is_visible(text):
        return f"{_WORDS[alignment]}[{size // alignment}]"
    return editor.names.in_host_terms(text)
