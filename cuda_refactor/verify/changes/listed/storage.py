"""Reads where a buffer lies and what it starts with, and takes the statements that say so out of a function."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from cuda_refactor.project.tokens import Token

from ..definitions import Code
from .body import Body, Unit
from .checks import Refusal
from .declarations import Variable
from .operands import arms

ZEROS = "zeros"
_NULL = r"(?:NULL|nullptr|0)"
_ALIGNMENT = re.compile(r"(?:alignas|__align__) \( (?:\d+|sizeof \( \w+ \)) \) ")
_ARRAY = re.compile(r"[\w: ]+(?: \[ [^][]*\])+(?:(?: =)? \{ (?P<values>(?:(?:\d[\w.]*|[-,]) )*)\})? ;")
_POINTER = re.compile(r"[\w: ]+ (?:\* (?:const )?)?\w+(?: = (?P<value>.*))? ;")


class Place(Enum):
    HEAP = auto()
    STACK = auto()
    SHARED = auto()
    DYNAMIC = auto()
    POINTER = auto()
    """It points into other storage."""


@dataclass
class Storage:
    variable: Variable
    unit: Unit
    place: Place
    contents: str = ""
    """Empty if it starts unset."""
    allocation: str = ""
    length: str = ""
    size: str = ""
    """Of the heap block, in bytes."""
    value: Sequence[Token] = ()
    """What a pointer is set to, if not to the heap block."""
    setting: Sequence[Token] = ()
    """The statement that sets a pointer."""
    choice: str = ""
    """The test that chooses between the two."""

    @property
    def name(self) -> str:
        return self.variable.name.text

    @property
    def type(self) -> str:
        return " ".join(self.variable.base)


def take_storage(body: Body, name: str) -> Storage:
    variable, unit = body.declaration(name)
    text = _ALIGNMENT.sub("", body.text(unit))
    is_shared = variable.is_marked("__shared__")
    match = (_ARRAY if variable.rank else _POINTER).fullmatch(text)
    is_lasting = variable.is_marked("static", "extern") and not is_shared
    is_pointer = variable.is_pointer and not is_shared
    if not match or is_lasting or "__restrict" in text or not (is_pointer or (variable.rank and not variable.stars)):
        raise Refusal(f"`{name}` is no plain array or pointer")
    body.replace(unit.tokens)
    if variable.rank:
        place = Place.DYNAMIC if variable.is_marked("extern") else Place.SHARED if is_shared else Place.STACK
        is_zeroed = match["values"] is not None and re.fullmatch(r"(?:0(?:\.0*f?)? )?", match["values"])
        if match["values"] and not is_zeroed and variable.rank > 1:
            raise Refusal(f"the first values of `{name}` depend on the length of its rows")
        return Storage(variable, unit, place, ZEROS if is_zeroed else match["values"] or "")
    setting: Unit | None = unit
    if re.fullmatch(_NULL, match["value"] or "0"):
        setting = body.next_use(name, unit)
        if not setting or not re.fullmatch(rf"{name} = .* ;", body.text(setting)):
            raise Refusal(f"`{name}` is not set in the block that declares it")
        body.replace(setting.tokens)
    return _pointed_to(Storage(variable, unit, Place.HEAP), Code((setting or unit).tokens))


def _pointed_to(storage: Storage, code: Code) -> Storage:
    """One value, or a choice between one value and a heap block."""
    storage.setting = code.tokens
    start, stop = code.texts.index("=") + 1, len(code.texts) - 1
    spans = list(arms(code, start, stop))
    others = [each for each in spans if not _read_allocation(storage, " ".join(code.texts[slice(*each)]))]
    if len(others) > 1 or len(spans) != max(1, len(others) + bool(storage.allocation)):
        raise Refusal(f"`{storage.name}` has a choice other than between new storage and its heap block")
    if others:
        storage.place, storage.value, storage.contents = Place.POINTER, code.tokens[slice(*others[0])], ""
    if len(spans) > 1:
        storage.choice = " ".join(code.texts[start : spans[0][0] - 1])
    return storage


def _read_allocation(storage: Storage, text: str) -> bool:
    type_ = re.sub(r"^unsigned$", "unsigned(?: int)?", re.escape(storage.type))
    size_of = rf"sizeof (?:\( {type_} \)|\( \* {storage.name} \)|\* {storage.name})"
    by_new = re.fullmatch(rf"new {type_} \[ ([^][]*) \]( \( \)| \{{ (?:0 )?\}})?", text)
    by_malloc = re.fullmatch(
        rf"\( {type_} \* \) malloc \( (.*) \)|\w+_cast < {type_} \* > \( malloc \( (.*) \) \)", text
    )
    if by_new:
        storage.length, storage.contents = by_new[1], ZEROS if by_new[2] else ""
        storage.size = f"sizeof ( {storage.type} ) * {_as_factor(by_new[1])}"
    elif by_malloc and _is_balanced(size := by_malloc[1] or by_malloc[2]):
        length, count = re.subn(rf"^{size_of} \* | \* {size_of}$", "", size, count=1)
        storage.size = size
        storage.length = re.sub(r"^\( ([^()]*) \)$", r"\1", length) if count and _is_product(length) else ""
    else:
        return False
    storage.allocation = text
    return True


def _is_balanced(text: str) -> bool:
    return all(text[:at].count("(") >= text[:at].count(")") for at in range(len(text) + 1))


def _is_product(text: str) -> bool:
    return bool(re.fullmatch(r"(?:[\w.* ]|\([^()]*\))+", text))


def _as_factor(text: str) -> str:
    return text if _is_product(text) else f"( {text} )"


def take_zeroing(body: Body, storage: Storage, length: str, kept: set[str]) -> bool:
    """A first use that zeroes all of the `length`, unless it is one of the statements that both versions have."""
    unit, name = body.next_use(storage.name, storage.unit), storage.name
    if not unit or body.text(unit) in kept:
        return False
    count, size_of = re.escape(_as_factor(length)), rf"sizeof \( {re.escape(storage.type)} \)"
    sizes = [rf"{count} \* {size_of}", rf"{size_of} \* {count}"] if length else []
    sizes += [rf"sizeof (?:{name}|\( {name} \))"] if storage.place is Place.STACK else []
    store = rf"{name} \[ \1 \] = 0(?:\.0*f?)? ;"
    loop = rf"for \( int (\w+) = 0 ; \1 < {re.escape(length)} ; (?:\1 \+\+|\+\+ \1) \) (?:{store}|\{{ {store} \}})"
    match = re.fullmatch(rf"{loop}|memset \( {name} , 0 , (?:{'|'.join(sizes)}) \) ;", body.text(unit))
    if not match or match[1] in length.split():
        return False
    body.replace(unit.tokens)
    return True


def release_of(name: str) -> re.Pattern[str]:
    """Its groups are the test around it, if there is one, and the release."""
    return re.compile(rf"(?:if \( ([^;{{}}]*) \) (?:\{{ )?)?(delete \[ \] {name} ;|free \( {name} \) ;)(?: \}})?")


def take_null_tests(body: Body, names: set[str], kept: set[str]) -> None:
    """With what handles a full heap."""
    name = f"(?:{'|'.join(sorted(names))})"
    null = rf"(?:! {name}|{name} == {_NULL}|{_NULL} == {name})"
    test = re.compile(rf"if \( {null}(?: \|\| {null})* \) .*|assert \( {name}(?: != {_NULL})? \) ;")
    for unit in body.units if names else ():
        if test.fullmatch(body.text(unit)) and body.text(unit) not in kept:
            body.replace(unit.tokens)
