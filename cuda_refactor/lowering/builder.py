"""Emits instructions into blocks, and keeps the scopes that are open."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from typing import TypeVar

from cuda_refactor.ir.body import Body
from cuda_refactor.ir.instructions import (
    ANY_FIELD,
    Block,
    Const,
    Convert,
    Field,
    Fork,
    Global,
    Instruction,
    Jump,
    Load,
    Local,
    Loop,
    Operand,
    Store,
)
from cuda_refactor.model.code import Function, Kind, Node
from cuda_refactor.model.shapes import type_of
from cuda_refactor.model.types import ADDRESS, INT, UNKNOWN_TYPE, Type, TypeKind, Variable
from cuda_refactor.program.program import Program

Emitted = TypeVar("Emitted", bound=Instruction)


@dataclass(frozen=True)
class Exit:
    """Where a `break`, `continue` or `return` goes, and how many clean-ups it leaves pending."""

    block: Block | None
    clean_ups: int


class Builder(ABC):
    def __init__(self, program: Program, function: Function) -> None:
        self.program = program
        self.function = function
        self.body = Body(function)
        self.loop: Loop | None = None
        self.closure: Node | None = None
        self.clean_ups: list[Callable[[], object]] = []
        self.exits: dict[Kind, Exit] = {Kind.RETURN: Exit(None, 0)}
        self.labels: dict[Node, Block] = {}
        self.handler: Block | None = None
        """Where an exception goes, inside a `try`."""
        self.gotos: list[Block] = []
        self._slots = count()
        self._declared = {node.variable for node in function.nodes if node.kind is Kind.VARIABLE}
        self.block = self.new_block(function.root)

    @abstractmethod
    def operand(self, node: Node, as_value: bool = False) -> Operand:
        """Lowers an expression. With `as_value`, only its value will be used."""

    @abstractmethod
    def statement(self, node: Node) -> None: ...

    def value(self, node: Node) -> Instruction:
        return self.value_from(self.operand(node, as_value=True), node)

    def value_from(self, operand: Operand, node: Node) -> Instruction:
        value = self.loaded(operand, node)
        self.body.values[node] = value = self.converted(value, node.converted, node)
        self.body.extents[node] = range(self.body.extents[node].start, len(self.body.instructions))
        return value

    def loaded(self, operand: Operand, node: Node) -> Instruction:
        """An array decays to its address."""
        type_ = type_of(node)
        if not operand.is_address:
            return operand.value
        if type_.kind is TypeKind.ARRAY:
            return self.emit(Convert(operand.value, type=pointer_to(type_.pointee)), node)
        return self.emit(Load(operand.value, type=type_), node)

    def converted(self, value: Instruction, target: Type, node: Node) -> Instruction:
        is_number = target.is_arithmetic or target.kind is TypeKind.PARAMETER
        if not is_number or value.type.canonical == target.canonical:
            return value
        return self.emit(Convert(value, type=target), node)

    def address(self, node: Node) -> Instruction:
        """What a reference to the expression is bound to."""
        is_copied = node.is_loaded and node.type.kind is not TypeKind.ARRAY
        operand = self.operand(node, as_value=is_copied)
        if operand.is_address and not is_copied:
            return operand.value
        return self.spilled(self.value_from(operand, node), node)

    def address_from(self, operand: Operand, node: Node) -> Instruction:
        return operand.value if operand.is_address else self.spilled(operand.value, node)

    def spilled(self, value: Instruction, node: Node) -> Local:
        temporary = self.temporary(node)
        self.emit(Store(temporary, value, type=value.type), node)
        return temporary

    def store_anywhere(self, address: Instruction, value: Instruction, node: Node) -> None:
        """In some part of the object."""
        part = self.emit(Field(address, ANY_FIELD, False, type=ADDRESS), node)
        self.emit(Store(part, value, type=value.type), node)

    def temporary(self, node: Node) -> Local:
        return self.emit(Local(next(self._slots), None, type=ADDRESS), node)

    def variable(self, variable: Variable, node: Node) -> Local | Global:
        """One with no declaration in sight, like a lambda's `[q = p]`, can hold anything, as a global can."""
        if variable not in self.body.slots:
            self.body.slots[variable] = next(self._slots)
        kind = Local if variable.is_automatic and variable in self._declared else Global
        return self.emit(kind(self.body.slots[variable], variable, type=ADDRESS), node)

    def constant(self, number: int | None, node: Node, type_: Type = INT) -> Instruction:
        return self.emit(Const(number, type=type_), node)

    def nothing(self, node: Node) -> Operand:
        return Operand(self.constant(None, node, UNKNOWN_TYPE))

    def emit(self, instruction: Emitted, origin: Node) -> Emitted:
        instruction.origin, instruction.block, instruction.index = origin, self.block, len(self.body.instructions)
        self.body.instructions.append(instruction)
        self.block.instructions.append(instruction)
        return instruction

    def new_block(self, origin: Node) -> Block:
        self.body.blocks.append(Block(len(self.body.blocks), origin, self.loop, self.closure))
        return self.body.blocks[-1]

    def end(self, terminator: Emitted, origin: Node, *successors: Block, then: Block | None = None) -> Emitted:
        """Goes on in `then`, else in the first successor, else in a block that nothing reaches."""
        self.emit(terminator, origin)
        for successor in successors:
            link(self.block, successor)
        self.block = then or (successors[0] if successors else self.new_block(origin))
        return terminator

    def jump(self, target: Block, origin: Node, then: Block | None = None) -> Jump:
        return self.end(Jump(), origin, target, then=then)

    def may_throw(self, origin: Node) -> None:
        if self.handler and self.handler.closure is self.closure:
            self.end(Fork(), origin, self.new_block(origin), self.handler)

    @contextmanager
    def optional(self, origin: Node) -> Iterator[Block]:
        """Code that may or may not run. Gives the block after it."""
        inside, after = self.new_block(origin), self.new_block(origin)
        self.end(Fork(), origin, inside, after)
        yield after
        self.jump(after, origin)

    @contextmanager
    def scope(self) -> Iterator[None]:
        depth = len(self.clean_ups)
        yield
        self.clean_up_to(depth)
        del self.clean_ups[depth:]

    def clean_up_to(self, depth: int) -> None:
        for clean_up in reversed(self.clean_ups[depth:]):
            clean_up()

    @contextmanager
    def leaving_to(self, targets: dict[Kind, Block | None]) -> Iterator[None]:
        outer = self.exits
        self.exits = outer | {kind: Exit(block, len(self.clean_ups)) for kind, block in targets.items()}
        yield
        self.exits = outer


def link(block: Block, successor: Block) -> None:
    block.successors.append(successor)
    successor.predecessors.append(block)


def pointer_to(element: Type) -> Type:
    return Type(TypeKind.POINTER, f"{element.spelling} *", f"{element.canonical} *", 8, 8, element)
