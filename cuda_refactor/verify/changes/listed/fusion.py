"""An array that one loop fills may go, if each read computes its element instead."""

import re

from cuda_refactor.project.tokens import Token

from ..definitions import Code
from .body import Body, Unit
from .checks import Refusal
from .expressions import CHANGE, calls, is_address_taken
from .storage import Storage
from .values import Values

_HEAD = r"for \( int (?P<counter>\w+) = (?P<first>\d+) ; (?P=counter) < "
_STEP = r" ; (?:(?P=counter) \+\+|\+\+ (?P=counter)) \)"
_RUNS_OR_BINDS = re.compile(r"(?<![);{}])(?<!\belse) \{|\] \(|\* \w+ \) \(|\bdelete\b")
"""An initialiser in braces, a call through a pointer, or a release."""
_WIDE = ("int", "unsigned", "long", "size_t", "float", "double")
_ON_FLOATS = re.compile(r"(?:fabs|fmin|fmax|sqrt|exp|log|sin|cos|pow)f")


class Fusion:
    def __init__(self, values: Values, storage: Storage) -> None:
        """Takes the loop out of the original, and leaves a mark for each read."""
        self.values, self.body, self.storage = values, values.body, storage
        self.refusal = Refusal(f"`{storage.name}` is gone, and was more than one loop's values, read unchanged")
        fill = self.body.next_use(storage.name, storage.unit)
        store = rf"(?:\{{ )?{storage.name} \[ (?P=counter) \] = (?P<value>[^;,]*(?:\([^;]*\)[^;,]*)?) ;(?: \}})?"
        match = re.fullmatch(rf"{_HEAD}(?P<bound>[^;]*){_STEP} {store}", self.body.text(fill)) if fill else None
        if not fill or not match or match["first"] != "0" or not values.is_plain(match["bound"]):
            raise self.refusal
        self.counter, self.bound, self.value = match["counter"], match["bound"], match["value"]
        self.body.replace(fill.tokens)
        self.forms: dict[str, list[str]] = {}
        """For each mark, the texts that may stand in its place."""
        reads = self.body.mentions(storage.name)
        last = self.body.code.tokens[reads[-1]] if reads else fill.tokens[-1]
        ends = [each.tokens[-1] for each in self.body.units if each.block == fill.block and last in each.tokens]
        if not ends or storage.contents or not self._is_repeatable():  # a loop with no pass leaves the first values
            raise self.refusal
        self._check_between(fill, ends[0])
        for at in reads:
            self._take_read(at)

    def _is_repeatable(self) -> bool:
        """It is made of the counter, and of variables and elements of pointers that keep their values."""
        arithmetic = self.value.replace("[", "+ (").replace("]", ")")
        words = [*self.values.expanded(self.value.split()), *self.values.expanded(self.bound.split())]
        own = {word for word in words if word != self.counter and self.body.named(word)}
        is_in_macro = not self.body.function.words.isdisjoint(self.values.device.macros_naming(self.counter))
        is_plain = self.values.is_plain(arithmetic) and "volatile" not in self.body.function.words and not is_in_macro
        is_counted = self.counter in self.value.split() and f". {self.counter} " not in f"{self.value} "
        return is_plain and is_counted and self.storage.name not in words and all(map(self.values.is_fixed, own))

    def _check_between(self, fill: Unit, end: Token) -> None:
        """Up to the last read nothing is called, and only numbers of the thread's own change."""
        code = Code(each for each in self.body.code.tokens if fill.tokens[-1].start < each.start <= end.start)
        numbers = {each.name.text for each in self.body.variables if self.values.device.is_number(each.base)}
        numbers -= {each.name.text for each in self.body.variables if each.stars or each.rank or each.is_reference}
        numbers -= {each.name.text for each in self.body.variables if each.is_marked("__shared__", "static")}
        numbers -= {word for at, word in enumerate(self.body.code.texts) if is_address_taken(self.body.code, at)}
        macros = [word for word in code.texts if word in self.values.device.macros]
        hides_code = _RUNS_OR_BINDS.search(" ".join(code.texts)) or not all(map(self.values.is_plain, macros))
        if any(calls(code, set())) or hides_code or self.values.device.types.intersection(code.texts):
            raise self.refusal
        for at in (at for at, word in enumerate(code.texts) if CHANGE.fullmatch(word)):
            is_prefix = not code.texts[at].endswith("=") and code.text(at + 1).isidentifier()
            target = at + 1 if is_prefix else at - 1
            is_element = code.text(target - 1) in (".", "->", "*") or code.text(target + 1) in (".", "[", "->")
            if code.texts[target] not in numbers or is_element:
                raise self.refusal

    def _take_read(self, at: int) -> None:
        code = self.body.code
        index, before, after = code.text(at + 2), code.text(at - 1), code.text(at + 4)
        is_read = (code.text(at + 1), code.text(at + 3)) == ("[", "]") and not is_address_taken(code, at)
        if not is_read or not (index == "0" or self._counts_within(code.tokens[at], index)):
            raise self.refusal
        value = " ".join(index if word == self.counter else word for word in self.value.split())
        is_whole = (CHANGE.fullmatch(before) or before in ("(", ",")) and after in (";", ",", ")")
        forms = [f"<{self.storage.type}> {value} </>"] if index != "0" else []
        for text in dict.fromkeys((value, value.replace(" + 0 ]", " ]"))):
            forms.append(f"( {self.storage.type} ) ( {text} )")
            if self._has_element_type():
                is_operand = re.fullmatch(r"\w+ (?:\[[^][]*\]|\([^()]*\))", text)
                forms += [f"( {text} )", text] if is_operand or is_whole else [f"( {text} )"]
        self.forms[mark := f"<{self.storage.name}{at}>"] = forms
        self.body.replace(code.tokens[at : at + 4], mark)

    def _counts_within(self, read: Token, index: str) -> bool:
        """It is the counter of one loop around the read, which has the bound of the loop that fills the array."""
        body = self.body
        heads = next((each.conditions for each in body.statements if read in each.tokens), ())
        own = [" ".join(head) for head in heads if head[0] == "for" and index in head]
        match = re.fullmatch(rf"{_HEAD}{re.escape(self.bound)}{_STEP}", own[0]) if len(own) == 1 else None
        texts = (" ".join(each.texts) for each in body.statements)
        others = (text for text in texts if not text.startswith(f"for ( int {index} = "))
        is_changed = any(
            re.search(rf"\b{index} (?:\)+ )*(?:{CHANGE.pattern}) |(?:\+\+|--) {index}\b", each) for each in others
        )
        is_only_counter = all(
            body.function.source.tokens.enclosing(each.name).text == "(" for each in body.named(index)
        )
        return bool(match and match["counter"] == index) and is_only_counter and not is_changed

    def _has_element_type(self) -> bool:
        """So that the store converted nothing."""
        text, count, type_ = self.value, 1, self.storage.type
        while count:
            text, count = re.subn(r" \[[^][]*\]", "", text)
        types = {self._type_of(word) for word in self.values.expanded(text.split()) if word not in "+-*/(),"}
        return type_ in types and (text.isidentifier() or (type_ in _WIDE and types <= {type_, "int"}))

    def _type_of(self, word: str) -> str:
        """`int` also stands for a function that keeps the type of its arguments."""
        if own := {" ".join(each.base) for each in self.body.named(word)}:
            return own.pop() if len(own) == 1 else ""
        if word[0].isdigit():
            return "int" if word.isdigit() and len(word) < 10 else "float" if word[-1] == "f" else "double"
        return "int" if word in ("min", "max", "abs") else "float" if _ON_FLOATS.fullmatch(word) else ""


def take_named_elements(body: Body, values: Values, known: frozenset[str]) -> None:
    """In the patched function, a new variable in a loop may hold the element. Its value goes where it is used."""
    for unit in (each for each in body.units if each.conditions and each.conditions[-1][0] == "for"):
        match = re.fullmatch(r"(?:const )?([\w ]+) (\w+) = (.*) ;", body.text(unit))
        if match and match[2] not in known and values.is_fixed(match[2]) and len(body.mentions(match[2])) > 1:
            body.replace(unit.tokens)
            for at in body.mentions(match[2]):
                body.replace([body.code.tokens[at]], f"<{match[1]}> {match[3]} </>")
