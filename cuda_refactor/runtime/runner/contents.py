"""Compares the bytes of one buffer in two runs."""

import math
import struct
from pathlib import Path
from typing import Callable, Dict, Iterator, List, NamedTuple, Optional, Set, Tuple

from .job import Options
from .layouts import POINTER, Field, Meaning
from .pairing import Addresses
from .trace import Buffer

FILL, SCRUB = 0xA5, 0xC3
"""The bytes that a dirty run leaves in new allocations, and in shared, local and heap memory."""
_BLOCK = 512
_MAX_WORDS = 4 << 20
_ROUNDING = 1e-3


class Finding(NamedTuple):
    text: str
    is_certain: bool = True
    """If not, the values may mean the same."""
    may_be_order: bool = False
    """Adding or storing in another order would explain it."""


class Chunks(NamedTuple):
    offset: int
    old: bytes
    new: bytes
    old_before: bytes
    new_before: bytes
    is_unset: Callable[[int], bool]
    """Whether the original only copied uninitialised memory to this byte."""


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.missed: Set[str] = set()
        """Hashes whose chunks were needed, but lay beyond the limit of what a run keeps."""

    def read(self, name: str) -> Optional[bytes]:
        try:
            return (self.folder / name).read_bytes()
        except OSError:
            self.missed.add(name)
            return None


def are_close(old: float, new: float, rtol: float, atol: float) -> bool:
    return math.isfinite(old) and math.isfinite(new) and abs(old - new) <= atol + rtol * abs(old)


class Contents:
    def __init__(self, store: Store, options: Options) -> None:
        self.store = store
        self.options = options
        self.words = 0
        self._harmless: Set[Tuple[str, ...]] = set()

    @property
    def is_sampling(self) -> bool:
        return self.words > _MAX_WORDS

    def compare(
        self,
        old: Buffer,
        new: Buffer,
        meaning: Meaning,
        addresses: Addresses,
        unset: Callable[[int], Callable[[int], bool]],
    ) -> Optional[Finding]:
        """The first difference that nothing excuses, or else the first that may be one."""
        if not old.after or not new.after:
            return Finding("it could not be read", False) if old.after or new.after or old.before else None
        doubt = None
        for at, offset in enumerate(old.offsets):
            names = (old.after[at], new.after[at], *(each.before[at] for each in (old, new) if each.before))
            if names[0] == names[1] or names in self._harmless:
                continue
            data = [self.store.read(name) for name in names]
            if data[0] is None or data[1] is None:
                if names[:2] != names[2:]:
                    doubt = doubt or Finding(f"offset {offset}: the next MiB differs, and was not kept", False)
                continue
            before = [chunk or b"" for chunk in data[2:]] if len(data) == 4 else [b"", b""]
            chunks = Chunks(offset, data[0], data[1], before[0], before[1], unset(at))
            findings = self._findings(chunks, meaning, addresses)
            is_harmless = True
            for finding in findings:
                if finding.is_certain:
                    return finding
                doubt, is_harmless = doubt or finding, False
            if is_harmless:
                self._harmless.add(names)
        return doubt

    def _findings(self, chunks: Chunks, meaning: Meaning, addresses: Addresses) -> Iterator[Finding]:
        old, new = chunks.old, chunks.new
        for start in range(0, len(old), _BLOCK):
            if old[start : start + _BLOCK] == new[start : start + _BLOCK]:
                continue
            for at in range(start, min(start + _BLOCK, len(old)), 8):
                if old[at : at + 8] != new[at : at + 8]:
                    self.words += 1
                    yield from self._word(chunks, at, meaning, addresses)
            if self.is_sampling:
                return

    def _word(self, chunks: Chunks, at: int, meaning: Meaning, addresses: Addresses) -> Iterator[Finding]:
        start, parameter, layout = meaning.part_at(chunks.offset + at)
        base = start - chunks.offset
        first = layout.field_at(at - base) if layout else None
        words = [int.from_bytes(data[at : at + 8], "little") for data in (chunks.old, chunks.new)]
        if addresses.are_same(words[0], words[1], first is not None and first.code == POINTER):
            return
        could_be_address = layout is None or (first is not None and first.code in "qQbB")
        if could_be_address and not (words[0] | words[1]) % 16 and addresses.are_valid(*words):
            yield Finding(
                f"offset {chunks.offset + at}: was {words[0]:#x}, is {words[1]:#x}; both may be addresses", False
            )
            return
        byte, end = at, min(at + 8, len(chunks.old))
        while byte < end:
            field = layout.field_at(byte - base) if layout else Field(byte - base - byte % 4, "I")
            if chunks.old[byte] == chunks.new[byte] or field is None or not _counts(chunks, byte):
                byte += 1
                continue
            field = Field(field.offset + base, field.code)
            if field.offset < 0 or field.offset + field.size > len(chunks.old):
                field = Field(byte, "B")
            finding = self._value(chunks, field, layout is not None)
            if finding:
                element = f" (`{parameter}[{(byte - base) // layout.size}]`)" if layout and parameter else ""
                yield finding._replace(text=f"offset {chunks.offset + field.offset}{element}: {finding.text}")
            byte = field.offset + field.size

    def _value(self, chunks: Chunks, field: Field, is_typed: bool) -> Optional[Finding]:
        old, new = (
            struct.unpack_from("=" + field.code.replace(POINTER, "Q"), data, field.offset)[0] for data in chunks[1:3]
        )
        rtol, atol = self.options.rtol, self.options.atol
        if field.is_float:
            if (math.isnan(old) and math.isnan(new)) or ((rtol or atol) and are_close(old, new, rtol, atol)):
                return None
            shown = ["%.*g" % (17 if field.code == "d" else 9, value) for value in (old, new)]  # noqa: UP031
            is_near = old != new and are_close(old, new, _ROUNDING, 0)
            hint = " (if rounding may differ, give --rtol)" * (is_near and not rtol)
            return Finding(f"was {shown[0]}, is {shown[1]}{hint}", True, is_near or _is_reordered(chunks))
        if is_typed and field.code != POINTER:
            return Finding(f"was {old}, is {new}", True, _is_reordered(chunks))
        guesses = [] if is_typed else _as_floats(chunks, field.offset)
        if (rtol or atol) and any(are_close(*pair, rtol, atol) for pair in guesses):
            return Finding(f"was {old:#x}, is {new:#x}, which is within the tolerance if they are floats", False)
        is_near = any(are_close(*pair, _ROUNDING, 0) for pair in guesses)
        return Finding(f"was {old:#010x}, is {new:#010x}", True, is_near or _is_reordered(chunks))


def _counts(chunks: Chunks, byte: int) -> bool:
    """A byte that neither launch wrote came from the host, and matters only if one version never set it."""
    word = slice(byte - byte % 4, byte - byte % 4 + 4)
    old, new = chunks.old[word], chunks.new[word]
    if old == chunks.old_before[word] and new == chunks.new_before[word]:
        return bytes([FILL]) * 4 in (old, new)
    return not chunks.is_unset(byte)


def _as_floats(chunks: Chunks, offset: int) -> List[Tuple[float, float]]:
    """The pairs of ordinary floats and doubles that the bytes could be."""
    pairs: Dict[str, Tuple[float, float]] = {}
    for code, start in (("f", offset), ("d", offset - offset % 8)):
        if start + struct.calcsize(code) <= len(chunks.old):
            pairs[code] = struct.unpack_from(code, chunks.old, start)[0], struct.unpack_from(code, chunks.new, start)[0]
    if offset % 8 == 0 and chunks.old[offset + 4 : offset + 8] != chunks.new[offset + 4 : offset + 8]:
        pairs.pop("d", None)
    return [pair for pair in pairs.values() if all(1e-30 < abs(value) < 1e30 for value in pair)]


def _is_reordered(chunks: Chunks) -> bool:
    old, new = (sorted(memoryview(data[: len(data) // 4 * 4]).cast("I")) for data in (chunks.old, chunks.new))
    return old == new
