"""A function's IR, and the way from its syntax nodes to their instructions."""

from dataclasses import dataclass, field
from functools import cached_property

from cuda_refactor.model.types import Variable

from .dominators import Dominators
from .instructions import (
    Block,
    Call,
    Declare,
    Field,
    Function,
    Global,
    Instruction,
    Load,
    Local,
    Loop,
    Node,
    Return,
    Store,
)


@dataclass(eq=False, repr=False)
class Body:
    function: Function
    blocks: list[Block] = field(default_factory=list)
    instructions: list[Instruction] = field(default_factory=list)
    """In the order of lowering, so each node's are a slice."""
    slots: dict[Variable, int] = field(default_factory=dict)
    loops: dict[Node, Loop] = field(default_factory=dict)
    values: dict[Node, Instruction] = field(default_factory=dict)
    """Of the expressions whose value is used, after implicit conversions."""
    addresses: dict[Node, Instruction] = field(default_factory=dict)
    """Of the lvalues."""
    extents: dict[Node, range] = field(default_factory=dict)

    def code_of(self, node: Node) -> list[Instruction]:
        extent = self.extents.get(node, range(0))
        return self.instructions[extent.start : extent.stop]

    def start_of(self, node: Node) -> Instruction:
        """The instruction before which the node begins. One that is not evaluated begins with its parent."""
        while node not in self.extents:
            node = node.parent
        return self.instructions[self.extents[node].start]

    def end_of(self, node: Node) -> Instruction:
        """The node's last instruction."""
        while not self.extents.get(node):
            node = node.parent
        return self.instructions[self.extents[node].stop - 1]

    def calls_at(self, node: Node) -> list[Call]:
        return [each for each in self.code_of(node) if isinstance(each, Call) and each.origin is node]

    @cached_property
    def returns(self) -> list[Return]:
        """The function's own that can be reached."""
        ends = (block.instructions[-1] for block in self.dominators.order if not block.closure)
        return [end for end in ends if isinstance(end, Return)]

    @cached_property
    def dominators(self) -> Dominators:
        return Dominators(self.blocks[:1], lambda block: block.successors, lambda block: block.predecessors)

    @cached_property
    def post_dominators(self) -> Dominators:
        """A block's frontier holds the branches that it is control dependent on. Each lambda is a graph of its own."""

        def beside(block: Block, others: list[Block]) -> list[Block]:
            return [other for other in others if other.closure is block.closure]

        exits = [block for block in self.blocks if not block.successors]
        return Dominators(exits, lambda b: beside(b, b.predecessors), lambda b: beside(b, b.successors))

    @cached_property
    def users(self) -> dict[Instruction, list[Instruction]]:
        found: dict[Instruction, list[Instruction]] = {}
        for instruction in self.instructions:
            for operand in instruction.operands:
                found.setdefault(operand, []).append(instruction)
        return found

    @cached_property
    def mentions(self) -> dict[Variable, list[Local | Global]]:
        found: dict[Variable, list[Local | Global]] = {}
        for each in self.instructions:
            if isinstance(each, Local | Global) and each.variable:
                found.setdefault(each.variable, []).append(each)
        return found

    def direct_accesses(self, address: Instruction) -> list[Instruction] | None:
        """The loads and stores of an object or its fields. None if its address has any other use."""
        found = []
        for user in self.users.get(address, ()):
            if isinstance(user, Field):
                inner = self.direct_accesses(user)
                if inner is None:
                    return None
                found += inner
            elif isinstance(user, Load | Declare) or (isinstance(user, Store) and user.value is not address):
                found.append(user)
            else:
                return None
        return found

    @cached_property
    def registers(self) -> dict[int, list[Instruction]]:
        """The slots whose address is never taken, with their accesses. They need no analysis of pointers."""
        found: dict[int, list[Instruction] | None] = {}
        for mention in (each for each in self.instructions if isinstance(each, Local)):
            earlier, own = found.setdefault(mention.slot, []), self.direct_accesses(mention)
            if own is None:
                found[mention.slot] = None
            elif earlier is not None:
                earlier += own
        return {slot: accesses for slot, accesses in found.items() if accesses is not None}
