"""What any reducer comes down to: code to run before the fill, and code to run for each element."""

from collections.abc import Callable
from dataclasses import dataclass, field

from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.render import parenthesised
from cuda_refactor.analysis.symbolic import Poly
from cuda_refactor.findings.edit import Edit
from cuda_refactor.model.code import Node
from cuda_refactor.model.types import Type

from .fill import INT, Fill, Slot

Lines = Callable[[str, str], list[str]]
"""Statements for one element, given the text of its index and of its value."""


@dataclass(frozen=True)
class End:
    """One end of a range of indices."""

    index: Poly
    test: Callable[[str], str]
    """The condition that an index is on the right side of it. Raises `Obstacle` if a store cannot evaluate that."""


@dataclass(frozen=True)
class Seed:
    index: Poly
    text: Callable[[], str]
    lines: Lines


@dataclass
class Reduction:
    low: End
    high: End
    step: Lines
    seed: Seed | None = None
    before_fill: list[str] = field(default_factory=list)
    edits: list[Edit] = field(default_factory=list)
    moved: list[Node] = field(default_factory=list)
    """Declarations of variables that `before_fill` now declares."""
    doubt: str | None = None
    ends_at_counter: bool = False
    index_type: Type = INT
    """As which the reducer's code sees an index."""

    def _index_text(self, slot: Slot) -> str:
        text = parenthesised(slot.index_text)
        if slot.index_type.canonical == self.index_type.canonical:
            return text
        if (self.index_type.size or 4) < 4:
            raise Obstacle("the reducing loop counts in a narrower type than the fill", slot.elements[0])
        return f"({self.index_type.spelling}){text}"

    def lines(self, fill: Fill, slot: Slot, value: str, step: str) -> list[str]:
        """Tests that the slot's index decides are left out. `step` is one level of indentation."""
        ranges, index, text = fill.ranges(slot), slot.index, self._index_text(slot)
        seed, seeding, seed_test = self.seed, [], None
        if seed and not ranges.proves(index - seed.index - 1) and not ranges.proves(seed.index - index - 1):
            seeding = seed.lines(text, value)
            if not (ranges.proves(index - seed.index) and ranges.proves(seed.index - index)):
                seed_test = f"{text} == {seed.text()}"
        if ranges.proves(self.low.index - index - 1) or ranges.proves(index - self.high.index - 1):
            return guarded(seed_test, seeding, step)
        gaps = [(self.low, index - self.low.index)] + [(self.high, self.high.index - index)] * (
            not self.ends_at_counter
        )
        open_ends = [(end, gap) for end, gap in gaps if not ranges.proves(gap)]
        if seed and seed_test and len(open_ends) == 1:
            end, gap = open_ends[0]
            is_just_outside = (seed.index - end.index + (1 if end is self.low else -1)).folded() == 0
            if is_just_outside and ranges.proves(gap + 1):
                return [*guarded(seed_test, seeding, step), *guarded("", self.step(text, value), step)]
        test = " && ".join(end.test(text) for end, _ in open_ends) or None
        return guarded(seed_test, seeding, step) + guarded(test, self.step(text, value), step)


def guarded(test: str | None, lines: list[str], step: str) -> list[str]:
    """Under `if (test)`, under `else` for an empty test, or as they are for none."""
    if test is None or not lines:
        return lines
    head = f"if ({test})" if test else "else"
    if len(lines) == 1 and (
        ("\n" not in lines[0] and not lines[0].startswith("if")) or (not test and lines[0].startswith("if"))
    ):
        return [f"{head} {lines[0]}"]
    return [f"{head} {{" + "".join(f"\n{step}{part}" for line in lines for part in line.split("\n")) + "\n}"]
