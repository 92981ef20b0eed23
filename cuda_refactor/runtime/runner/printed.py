"""Weighs the differences in output between a patched run and the original's runs.

What a line says is no evidence of what it is. A token is set aside only if it varies between runs of the original.
"""

import re
from typing import Container, Dict, Iterator, List, NamedTuple, Sequence, Set, Tuple

from .job import DIFFERENT, INCONCLUSIVE, Job, Problem
from .output import DIGEST, LENGTH, SPACING, Change, Output, Streams, form_of, real_number, tokens_of
from .values import ROUNDING, SPREADS

_WORD = re.compile(r"\D*[g-zG-Z]\D*")


class MemoryEvidence(NamedTuple):
    """What device memory has shown of the same runs."""

    is_compared: bool
    is_noisy: bool


class Variation:
    """How the original's output varies by itself. The runs of each group are under like conditions."""

    def __init__(self, output: Output, groups: Sequence[Sequence[Streams]]) -> None:
        self._output, self._groups = output, groups
        names = {name for group in groups for name in group[0]}
        in_order, in_any_order = self._changes(()), self._changes(names)
        self.unordered = {name for name in names if _count(in_any_order, name) < _count(in_order, name)}
        self.changes = self._changes(self.unordered)
        self.places: Dict[Tuple[str, int], Set[int]] = {}
        self._optional_forms: Set[Tuple[str, Tuple[str, ...]]] = set()
        self._optional_lines: Set[Tuple[str, int]] = set()
        self._values: Dict[Tuple[str, int, int], Set[str]] = {}
        for change in self.changes:
            if change.old is None or change.new is None:
                self._optional_forms.add(_form(change))
                self._optional_lines.add((change.stream, change.line))
            elif change.line:
                self.places.setdefault((change.stream, change.line), set()).update({SPACING, *change.places})
            for at, *values in change.pairs:
                self._values.setdefault((change.stream, change.line, at), set()).update(values)

    def _changes(self, unordered: Container[str]) -> List[Change]:
        pairs = ((group[0], other) for group in self._groups for other in group[1:])
        return [change for first, other in pairs for change in self._output.changes(first, other, unordered)]

    def explains(self, change: Change) -> bool:
        if change.old is None or change.new is None:
            return _form(change) in self._optional_forms
        if change.is_numeric and (change.stream, change.line) in self._optional_lines:
            return True
        return change.places <= self.places.get((change.stream, change.line), set())

    def rounded_values(self, change: Change, at: int) -> List[float]:
        """The values of a token that varies only as much as rounding would make it."""
        tokens = self._values.get((change.stream, change.line, at), ())
        values = [value for value in map(real_number, tokens) if value is not None]
        return values if values and len(values) == len(tokens) and ROUNDING.covers(min(values), max(values)) else []

    def has_results(self) -> bool:
        """Whether anything steady is left that could depend on what the program computed."""
        for name, data in self._groups[0][0].items():
            for number, line in self._output.lines(data):
                varying = self.places.get((name, number), set())
                if any(word == "#" and at not in varying for at, word in enumerate(form_of(tokens_of(line)))):
                    return True
        return False


class Printed:
    def __init__(self, job: Job, output: Output, variation: Variation, memory: MemoryEvidence) -> None:
        self.job, self.output, self.variation, self.memory = job, output, variation, memory
        self.notes: List[str] = []
        self.formats = [text for kernel in job.kernels if kernel.prints for text in kernel.formats or [""]]

    def problems(self, original: Streams, patched: Streams, repeats: Sequence[Streams] = ()) -> Iterator[Problem]:
        """`repeats` are more runs of the patched program."""
        yield from self._noise()
        unordered = self.variation.unordered
        changes = [each for each in self.output.changes(original, patched, unordered) if not self._is_set_aside(each)]
        if changes and all(map(self._is_set_aside, self.output.changes(original, patched, original))):
            verdict = INCONCLUSIVE if self.formats or not self.job.changes_host else DIFFERENT
            yield Problem(verdict, f"the same lines come in another order: {changes[0].text}")
            return
        again = [
            {(each.stream, each.line) for each in self.output.changes(original, run, unordered)} for run in repeats
        ]
        for change in changes:
            if self._may_be_noise(change) or any((change.stream, change.line) not in each for each in again):
                text = f"{change.text}, which may be noise: see --ignore-output"
                yield Problem(INCONCLUSIVE, text, is_another_result=_is_another_result(change))
            else:
                is_another_result = any(map(_is_another_result, changes))
                yield Problem(
                    DIFFERENT, change.text, is_rounding=_is_rounding(change), is_another_result=is_another_result
                )
                return

    def _noise(self) -> Iterator[Problem]:
        """What varies is left out only beside device memory, and only if no changed code can have made it."""
        for change in self.variation.changes:
            is_rounding = bool(change.pairs) and all(
                self.variation.rounded_values(change, at) for at, *_ in change.pairs
            )
            is_opaque = self.job.changes_host and (f"'{DIGEST}" in change.text or not (change.old or change.new))
            if not self.memory.is_compared or is_opaque or (self._is_from_kernel(change) and not is_rounding):
                text = "the original prints something else on each run (see --rtol and --ignore-output)"
                yield Problem(INCONCLUSIVE, f"{text}: {change.text}")
                return
        for change in self.variation.changes[:1]:
            self.notes.append(f"output that varies by itself was left out, such as: {change.text}")

    def _is_from_kernel(self, change: Change) -> bool:
        lines = ["".join(tokens) for tokens in (change.old, change.new) if tokens]
        return change.stream == "stdout" and any(
            "".join(text.split()) in line for text in self.formats for line in lines
        )

    def _follows_memory(self, change: Change) -> bool:
        """Unchanged host code prints it, from memory that was compared."""
        return self.memory.is_compared and not self.job.changes_host and not self._is_from_kernel(change)

    def _is_set_aside(self, change: Change) -> bool:
        if not self.variation.explains(change):
            return False
        if self._follows_memory(change):
            return True
        if LENGTH in change.places:
            return not any(self.variation.rounded_values(change, at) for at in change.places)
        return all(_is_near(new, self.variation.rounded_values(change, at)) for at, _, new in change.pairs)

    def _may_be_noise(self, change: Change) -> bool:
        """A number that no difference in memory explains is likely a time, or a line number that the patch moved."""
        line_varies = (change.stream, change.line) in self.variation.places
        has_atomics = any(kernel.has_atomics for kernel in self.job.kernels)
        varies = any(map(self._is_from_kernel, self.variation.changes))
        threads_race = self._is_from_kernel(change) and (has_atomics or varies)
        is_unexplained = change.is_numeric and (self._follows_memory(change) or line_varies or threads_race)
        is_rounded = f"'{DIGEST}" in change.text and self.output.tolerance.is_given  # none applies to a binary file
        is_unruly = any(LENGTH in each.places and each.stream == change.stream for each in self.variation.changes)
        return is_unexplained or is_rounded or is_unruly or self.memory.is_noisy


def _form(change: Change) -> Tuple[str, Tuple[str, ...]]:
    """A file that a run lacks has a form that no line has."""
    tokens = change.new if change.old is None else change.old
    return change.stream, (" ",) if tokens is None else form_of(tokens)


def _is_near(token: str, values: List[float]) -> bool:
    """A number that varies widely is a measurement, and may be anything. One that only rounds must stay close."""
    if not values:
        return True
    number, margin = real_number(token), SPREADS * (max(values) - min(values))
    return number is not None and min(values) - margin <= number <= max(values) + margin


def _is_rounding(change: Change) -> bool:
    pairs = [(real_number(old), real_number(new)) for _, old, new in change.pairs]
    return bool(pairs) and all(old is not None and new is not None and ROUNDING.covers(old, new) for old, new in pairs)


def _is_another_result(change: Change) -> bool:
    """Another integer or word, or a float that is far off. A checksum in hexadecimal changes with any rounding."""
    for _, old, new in change.pairs:
        before, after = real_number(old), real_number(new)
        if all(each.lstrip("-").isdigit() for each in (old, new)) or _WORD.fullmatch(old) or _WORD.fullmatch(new):
            return True
        if before is not None and after is not None and abs(after - before) > 1e-3 * max(1, abs(before)):
            return True
    return False


def _count(changes: List[Change], stream: str) -> int:
    return sum(change.stream == stream for change in changes)
