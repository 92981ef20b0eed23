"""What any reducer comes down to: code to run before the fill, and code to run for each element."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from cuda_refactor.analysis.bounds.ranges import Ranges
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.source.render import parenthesised
from cuda_refactor.analysis.values.symbolic import Poly
from cuda_refactor.findings.edit import Edit, indent_step
from cuda_refactor.model.code import Node
from cuda_refactor.model.types import INT, Type

from .fill import Fill
from .region import FusionRegion
from .slots import Slot

Index = tuple[str, ...]
"""The text of an element's subscripts."""
Lines = Callable[[Index, str], list[str]]
"""Statements for one element, given its index and the text of its value."""


@dataclass(frozen=True)
class End:
    """One end of a range of indices."""

    index: Poly
    test: Callable[[str], str]
    """The condition that an index is on the right side of it. Raises `Obstacle` if a store cannot evaluate that."""


@dataclass(frozen=True)
class Range:
    """The subscripts that are reduced in one dimension."""

    low: End
    high: End
    type: Type = INT
    """As which the reducer's code sees a subscript."""


@dataclass(frozen=True)
class Seed:
    """An element that gives the results their first values."""

    index: tuple[Poly, ...]
    text: Callable[[], Index]
    lines: Lines
    has_default: bool = True
    """The results start as if the element held the array's preset."""


@dataclass
class Reduction:
    ranges: tuple[Range, ...] = ()
    step: Lines | None = None
    seeds: list[Seed] = field(default_factory=list)
    before_fill: list[str] = field(default_factory=list)
    edits: list[Edit] = field(default_factory=list)
    removed: list[Node] = field(default_factory=list)
    """Declarations that go, because `before_fill` has them or nothing needs them."""
    doubts: list[str] = field(default_factory=list)

    def lines(self, fill: Fill, slot: Slot, value: str, at: Node) -> list[str]:
        """For the reducer that stands at `at`. Tests that the slot's index decides are left out."""
        known, index, count = fill.ranges(slot), self._index(slot), fill.final_count(at)
        known.facts += [count - 1 - slot.index] if count is not None else []
        lines, open_ends, seed_test = list[str](), [], None
        for seed in self.seeds:
            seed_test, seeding = _seeding(seed, known, slot, index, value)
            lines += guarded(seed_test, seeding, at)
        values = [subscript.value for subscript in slot.subscripts]
        for wanted, subscript, text in zip(self.ranges, values, index, strict=False):
            for end, sign in ((wanted.low, 1), (wanted.high, -1)):
                gap = (subscript - end.index) * sign
                if known.proves(-gap - 1):
                    return lines
                if not known.proves(gap):
                    open_ends.append((end, sign, gap, text))
        if self.step is None:
            return lines
        if (
            len(self.seeds) == 1
            and seed_test
            and len(open_ends) == 1
            and self.seeds[0].index[:-1] == tuple(values[:-1])
        ):
            end, sign, gap, _ = open_ends[0]
            is_beside_seed = (self.seeds[0].index[-1] - end.index + sign).folded() == 0 and known.proves(gap + 1)
            if is_beside_seed and end in (self.ranges[-1].low, self.ranges[-1].high):
                return lines + guarded("", self.step(index, value), at)
        test = " && ".join(end.test(text) for end, _, _, text in open_ends) or None
        return lines + guarded(test, self.step(index, value), at)

    def _index(self, slot: Slot) -> Index:
        texts = [parenthesised(subscript.text) for subscript in slot.subscripts]
        for axis, wanted in enumerate(self.ranges):
            if slot.subscripts[axis].type.canonical != wanted.type.canonical:
                if (wanted.type.size or 4) < 4:
                    reason = "the reducing loop counts in a narrower type than the fill"
                    raise Obstacle(reason, slot.elements[0], "count both in `int`")
                texts[axis] = f"({wanted.type.spelling}){texts[axis]}"
        return tuple(texts)


def _seeding(seed: Seed, known: Ranges, slot: Slot, index: Index, value: str) -> tuple[str | None, list[str]]:
    """The test for being the seed's element, and what to do then."""
    gaps = [each.value - at for each, at in zip(slot.subscripts, seed.index, strict=True)]
    if any(known.proves(gap - 1) or known.proves(-gap - 1) for gap in gaps):
        return None, []
    unsure = [axis for axis, gap in enumerate(gaps) if not (known.proves(gap) and known.proves(-gap))]
    return " && ".join(f"{index[axis]} == {seed.text()[axis]}" for axis in unsure) or None, seed.lines(index, value)


class Reducer(Protocol):
    @property
    def parts(self) -> list[Node]:
        """All that it has in the array's function. The first is where it stands."""

    @property
    def acts_alone(self) -> bool:
        """Whether it can change a result at an element without reading that element."""

    def is_plain(self, region: FusionRegion) -> bool:
        """Whether it is so clearly a reduction that a reader should learn why it stays."""

    def reduction(self, fill: Fill) -> Reduction: ...


def guarded(test: str | None, lines: list[str], at: Node) -> list[str]:
    """Under `if (test)`, under `else` for an empty test, or as they are for none. Indented as the code at `at` is."""
    if test is None or not lines:
        return lines
    head, is_branch = f"if ({test})" if test else "else", lines[0].startswith("if")
    is_short = len(lines) == 1 and (not test if is_branch else "\n" not in lines[0])
    return [f"{head} {lines[0] if is_short else block(lines, at)}"]


def block(lines: list[str], at: Node) -> str:
    step = indent_step(at.function)
    return "{" + "".join(f"\n{step}{part}" for line in lines for part in line.split("\n")) + "\n}"


def require_order(fill: Fill, direction: int, at: Node) -> None:
    if fill.direction != direction:
        reason = "it is reduced in another order than it is filled, and the order can show in the result"
        raise Obstacle(reason, at, "let both loops run the same way")
