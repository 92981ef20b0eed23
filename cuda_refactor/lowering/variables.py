"""Declarations of variables and parameters."""

from cuda_refactor.ir.instructions import Declare, Local, Param, Store
from cuda_refactor.model.code import Node
from cuda_refactor.model.types import ADDRESS, TypeKind

from . import implicit, unknown
from .builder import Builder
from .objects import initialise


def receive(b: Builder, node: Node, position: int) -> None:
    assert node.variable is not None
    start, address, type_ = len(b.body.instructions), b.variable(node.variable, node), node.type
    stored = ADDRESS if type_.kind is TypeKind.REFERENCE else type_
    b.emit(Store(address, b.emit(Param(position, type=stored), node), type=stored), node)
    b.body.extents[node] = range(start, len(b.body.instructions))
    if isinstance(address, Local):
        implicit.destroy_at_end_of_scope(b, node, address, type_)


def declare(b: Builder, node: Node) -> None:
    variable, value = node.variable, node.initialiser
    assert variable is not None
    address, type_ = b.variable(variable, node), variable.type
    b.body.addresses[node] = address
    for length in node.children[: -1 if value else None]:
        b.value(length)
    if not isinstance(address, Local):
        if value and variable.constant is None:
            with b.optional(node):  # only the first call does it
                initialise(b, address, type_, value, node)
        return
    b.emit(Declare(address), node)
    depth = len(b.clean_ups)
    given = initialise(b, address, type_, value, node) if value else []
    b.clean_up_to(depth)
    if type_.kind is not TypeKind.REFERENCE and type_.has_independent_fields:  # else a temporary may live on
        del b.clean_ups[depth:]
    implicit.construct(b, node, address, type_, given)
    implicit.bind_references(b, node, type_, given)
    if value and unknown.is_extended(node):
        b.emit(Store(address, unknown.left_out(b, node), type=type_), node)
    implicit.destroy_at_end_of_scope(b, node, address, type_)
