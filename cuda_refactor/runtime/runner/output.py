"""Compares what two runs printed and wrote, apart from times and addresses."""

import re
from itertools import zip_longest
from typing import Dict, Iterator, List, NamedTuple, Set, Tuple

from .contents import are_close
from .job import Options

Streams = Dict[str, bytes]
"""stdout, stderr and each file that the program wrote."""

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_UNIT = r"(?:[mµμun]?s|[mun]?secs?|(?:milli|micro|nano)?seconds?|minutes?|cycles|clocks|ticks)"
_RATE = r"(?:[\w-]+ ?/ ?s(?:ec)?|[KMGT]?(?:FL)?OPS|[KMGT]?FLOP|[KMGT][Bb]ps|fps)"
_TIME_WORD = r"(?:(?<![a-z])(?:time|elapsed|took|duration|runtime|latency|speed-?up|throughput|bandwidth)(?![a-z]))"
_VOLATILE = re.compile(
    "|".join(
        [
            r"\b0x(?:0*[4-7][0-9a-f]{11}|[2-9a-f][0-9a-f]{7}0)\b",
            r"(?:\b\w{3},? +\w{3} +\d+ +|\b\d{4}-\d\d-\d\d[ T])?\b\d?\d:\d\d:\d\d(?:[.,]\d+)?",
            rf"(?<![\w.])(?:\d+m)?{_NUMBER} *[(\[]?(?:{_RATE}|{_UNIT})\b(?! *[=:] *[-\d])",
            rf"(?P<label>(?:{_TIME_WORD}|[(\[](?:{_RATE}|{_UNIT})[)\]])[ \t:=]*){_NUMBER}",
        ]
    ),
    re.IGNORECASE,
)
_ABOUT_THE_MACHINE = re.compile(rf"{_TIME_WORD}|{_RATE}\b|\b(?:{_UNIT}|timer|timing|faster|slower|free|pid)\b", re.I)
_TOKEN = re.compile(rf"(?<![\w.]){_NUMBER}(?![\w.])|\w+|\S")
_A_RESULT = re.compile(r"\d|\b[0-9a-f]{8,}\b|\b(?:pass(?:ed)?|correct|match(?:es)?|ok)\b", re.IGNORECASE)


class Change(NamedTuple):
    stream: str
    line: int
    text: str
    places: Set[int]
    """The positions of the tokens that differ; -1 if their number does."""
    may_be_a_time: bool
    is_numeric: bool


class Output:
    def __init__(self, options: Options, order_varies: bool) -> None:
        self.options = options
        self.order_varies = order_varies
        """Threads print in any order."""
        self._ignored = [re.compile(pattern) for pattern in options.ignore_output]

    def _lines(self, data: bytes) -> List[Tuple[int, str]]:
        lines = enumerate(data.decode(errors="backslashreplace").split("\n"), 1)
        return [(number, line) for number, line in lines if not any(each.search(line) for each in self._ignored)]

    def has_results(self, streams: Streams) -> bool:
        """Whether anything is left that could depend on what the kernels computed."""
        return any(_A_RESULT.search(_masked(line)) for data in streams.values() for _, line in self._lines(data))

    def changes(self, first: Streams, second: Streams) -> Iterator[Change]:
        for name, data in first.items():
            if name not in second:
                yield Change(name, 0, f"{name} is no longer written", {-1}, False, False)
            elif data != second[name]:
                yield from self._stream(name, self._lines(data), self._lines(second[name]))

    def _stream(self, name: str, old: List[Tuple[int, str]], new: List[Tuple[int, str]]) -> Iterator[Change]:
        if self.order_varies and sorted(_masked(line) for _, line in old) == sorted(_masked(line) for _, line in new):
            return
        for (number, before), (_, after) in zip_longest(old, new, fillvalue=(0, "")):
            if before == after:
                continue
            mine, theirs = _TOKEN.findall(_masked(before)), _TOKEN.findall(_masked(after))
            places = {at for at, pair in enumerate(zip(mine, theirs)) if not self._are_equal(*pair)}
            is_numeric = all(re.fullmatch(rf"{_NUMBER}|inf|nan", each[at]) for at in places for each in (mine, theirs))
            if len(mine) != len(theirs):
                places, is_numeric = {-1}, False
            if places:
                where = f"line {number} of {name}" if number else f"the end of {name}"
                text = f"{where} was {before[:200]!r} and is {after[:200]!r}"
                yield Change(
                    name, number, text, places, is_numeric and bool(_ABOUT_THE_MACHINE.search(before)), is_numeric
                )

    def _are_equal(self, old: str, new: str) -> bool:
        """Whole numbers are counts and indices, which no tolerance covers."""
        if old == new or not (self.options.rtol or self.options.atol):
            return old == new
        are_reals = re.fullmatch(_NUMBER, old) and re.fullmatch(_NUMBER, new) and "." in old + new
        return bool(are_reals) and are_close(float(old), float(new), self.options.rtol, self.options.atol)


def _masked(line: str) -> str:
    return _VOLATILE.sub(lambda match: (match.group("label") or "") + "#", line)
