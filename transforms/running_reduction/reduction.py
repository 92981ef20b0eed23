"""What any reducer comes down to: code to run before the fill, and code to run for each element."""

from collections.abc import Callable
from dataclasses import dataclass, field

from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.ranges import Ranges
from cuda_refactor.analysis.render import parenthesised
from cuda_refactor.analysis.symbolic import Poly
from cuda_refactor.findings.edit import Edit
from cuda_refactor.model.code import Node
from cuda_refactor.model.types import Type

from .fill import Fill
from .slots import INT, Slot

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
    ends_at_counter: bool = False


@dataclass(frozen=True)
class Seed:
    index: tuple[Poly, ...]
    text: Callable[[], Index]
    lines: Lines


@dataclass
class Reduction:
    ranges: tuple[Range, ...]
    step: Lines
    seed: Seed | None = None
    before_fill: list[str] = field(default_factory=list)
    edits: list[Edit] = field(default_factory=list)
    removed: list[Node] = field(default_factory=list)
    """Declarations that go, because `before_fill` has them or nothing needs them."""
    doubts: list[str] = field(default_factory=list)

    def _index(self, slot: Slot) -> Index:
        texts = []
        for subscript, wanted in zip(slot.subscripts, self.ranges, strict=True):
            is_alike = subscript.type.canonical == wanted.type.canonical
            if not is_alike and (wanted.type.size or 4) < 4:
                raise Obstacle("the reducing loop counts in a narrower type than the fill", slot.elements[0])
            texts.append(f"({wanted.type.spelling})" * (not is_alike) + parenthesised(subscript.text))
        return tuple(texts)

    def _seeding(self, known: Ranges, slot: Slot, value: str) -> tuple[str | None, list[str]]:
        """The test for being the element that seeds the accumulators, and what to do then."""
        seed, index = self.seed, self._index(slot)
        gaps = [each.value - at for each, at in zip(slot.subscripts, seed.index, strict=True)] if seed else []
        if seed is None or any(known.proves(gap - 1) or known.proves(-gap - 1) for gap in gaps):
            return None, []
        unsure = [axis for axis, gap in enumerate(gaps) if not (known.proves(gap) and known.proves(-gap))]
        return " && ".join(f"{index[axis]} == {seed.text()[axis]}" for axis in unsure) or None, seed.lines(index, value)

    def lines(self, fill: Fill, slot: Slot, value: str, step: str) -> list[str]:
        """Tests that the slot's index decides are left out. `step` is one level of indentation."""
        known, index = fill.ranges(slot), self._index(slot)
        seed_test, seeding = self._seeding(known, slot, value)
        lines, open_ends = guarded(seed_test, seeding, step), []
        for wanted, subscript, text in zip(self.ranges, slot.subscripts, index, strict=True):
            for end, sign in ((wanted.low, 1), (wanted.high, -1)):
                gap = (subscript.value - end.index) * sign
                if known.proves(-gap - 1):
                    return lines
                if not known.proves(gap) and not (sign < 0 and wanted.ends_at_counter):
                    open_ends.append((end, sign, gap, text))
        if self.seed and seed_test and len(open_ends) == len(index) == 1:
            end, sign, gap, _ = open_ends[0]
            if (self.seed.index[0] - end.index + sign).folded() == 0 and known.proves(gap + 1):
                return lines + guarded("", self.step(index, value), step)
        test = " && ".join(end.test(text) for end, _, _, text in open_ends) or None
        return lines + guarded(test, self.step(index, value), step)


def guarded(test: str | None, lines: list[str], step: str) -> list[str]:
    """Under `if (test)`, under `else` for an empty test, or as they are for none."""
    if test is None or not lines:
        return lines
    head = f"if ({test})" if test else "else"
    if len(lines) == 1 and (
        ("\n" not in lines[0] and not lines[0].startswith("if")) or (not test and lines[0].startswith("if"))
    ):
        return [f"{head} {lines[0]}"]
    return [f"{head} {block(lines, step)}"]


def block(lines: list[str], step: str) -> str:
    return "{" + "".join(f"\n{step}{part}" for line in lines for part in line.split("\n")) + "\n}"
