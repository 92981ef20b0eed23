"""SSA form for one piece of memory, built when it is asked for, with phis at the iterated dominance frontier."""

from bisect import bisect_left
from collections.abc import Iterable

from .body import Body
from .instructions import Block, Instruction

Definition = Instruction | Block | None
"""An instruction that may write the memory, a block at whose start several of those merge, or the function's entry."""


class Definitions:
    def __init__(self, body: Body, writers: Iterable[Instruction]) -> None:
        self.writers = sorted(set(writers), key=lambda writer: writer.index)
        self._dominators = body.dominators
        self._by_block: dict[Block, list[Instruction]] = {}
        for writer in self.writers:
            self._by_block.setdefault(writer.block, []).append(writer)
        self._merges = self._dominators.iterated_frontier(self._by_block)
        self._at_start: dict[Block, Definition] = {}

    def reaching(self, point: Instruction) -> Definition:
        """Just before `point`."""
        own = self._by_block.get(point.block, [])
        position = bisect_left(own, point.index, key=lambda writer: writer.index)
        return own[position - 1] if position else self._on_entry(point.block)

    def _on_entry(self, start: Block) -> Definition:
        passed = []
        found: Definition = None
        for block in self._dominators.ancestors(start):
            if block is not start and block in self._by_block:
                found = self._by_block[block][-1]
                break
            if block in self._merges or block in self._at_start:
                found = self._at_start.get(block, block)
                break
            passed.append(block)
        self._at_start.update(dict.fromkeys(passed, found))
        return found
