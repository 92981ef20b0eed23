"""Dominator trees, by the iterative algorithm of Cooper, Harvey and Kennedy."""

from collections.abc import Callable, Iterable, Sequence

from .instructions import Block

Edges = Callable[[Block], Iterable[Block]]


class Dominators:
    """Given the edges reversed, it is the tree of post-dominators. Blocks that no root reaches are not in it."""

    def __init__(self, roots: Sequence[Block], successors: Edges, predecessors: Edges) -> None:
        self.order = _reverse_postorder(roots, successors)
        self._rank: dict[Block | None, int] = {None: -1} | {block: rank for rank, block in enumerate(self.order)}
        self.parent: dict[Block, Block | None] = dict.fromkeys(roots)
        inner = [block for block in self.order if block not in self.parent]
        changed = True
        while changed:
            changed = False
            for block in inner:
                parent = self.common(each for each in predecessors(block) if each in self.parent)
                changed |= self.parent.get(block, block) is not parent
                self.parent[block] = parent
        self.frontier: dict[Block, list[Block]] = {}
        """The blocks where each one's dominance ends."""
        for block in self.order:
            for runner in (each for each in predecessors(block) if each in self.parent):
                for above in self.ancestors(runner):
                    if above is self.parent[block] or self.frontier.get(above, [None])[-1] is block:
                        break
                    self.frontier.setdefault(above, []).append(block)

    def common(self, blocks: Iterable[Block]) -> Block | None:
        """The nearest that dominates them all."""
        first, *others = blocks
        left: Block | None = first
        for other in others:
            right: Block | None = other
            while left and right and left is not right:
                if self._rank[left] > self._rank[right]:
                    left = self.parent[left]
                else:
                    right = self.parent[right]
            left = left and right
        return left

    def ancestors(self, start: Block) -> Iterable[Block]:
        """The block itself comes first."""
        block: Block | None = start
        while block:
            yield block
            block = self.parent.get(block)

    def dominates(self, first: Block, second: Block) -> bool:
        return first in self.parent and second in self.parent and self.common((first, second)) is first

    def iterated_frontier(self, blocks: Iterable[Block]) -> set[Block]:
        found: set[Block] = set()
        pending = list(blocks)
        while pending:
            fresh = [block for block in self.frontier.get(pending.pop(), ()) if block not in found]
            found.update(fresh)
            pending += fresh
        return found


def _reverse_postorder(roots: Sequence[Block], successors: Edges) -> list[Block]:
    order, seen = [], set(roots)
    stack = [(root, iter(successors(root))) for root in roots]
    while stack:
        block, remaining = stack[-1]
        following = next((each for each in remaining if each not in seen), None)
        if following is None:
            order.append(block)
            stack.pop()
        else:
            seen.add(following)
            stack.append((following, iter(successors(following))))
    return order[::-1]
