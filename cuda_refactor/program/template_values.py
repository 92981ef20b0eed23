"""A template's value parameter has its own type. The argument's text, written in its place, may have another."""

import re

from cuda_refactor.model.code import Function
from cuda_refactor.model.types import Storage, Type

from .names import Names

_UNSIGNED = re.compile(r"unsigned|sizeof|size_t|uint\w*|\b(?:0[xX][\da-fA-F]+|\d+[lL]*[uU])")


def value_parameters(template: Function) -> dict[str, Type]:
    """Those that its body uses."""
    return {each.name: each.type for each in template.variables if each.storage is Storage.TEMPLATE}


def may_be_unsigned(names: Names, caller: Function, text: str) -> bool:
    """Judging by the literals, macros, constants and locals that it spells."""
    spelled = set(names.expanded_words(text))
    if any(each.name in spelled and each.type.is_integer and not each.type.signed for each in caller.variables):
        return True
    sources = names.unit.sources
    homes = (span for name, span in names.unit.named_values if name.rpartition("::")[2] in spelled)
    texts = [sources[span.path].slice(span) for span in homes if span.path in sources]
    texts += [token.text for word in spelled for _, macro in names.macros.get(word, ()) for token in macro.body]
    return any(map(_UNSIGNED.search, (text, *texts)))


def in_signed_arithmetic(names: Names, caller: Function, template: Function, texts: dict[str, str]) -> dict[str, str]:
    """The template's arguments, with a cast where an unsigned one would make a size's arithmetic unsigned."""
    suspects = [name for name, text in texts.items() if not text.isdecimal() and may_be_unsigned(names, caller, text)]
    types = value_parameters(template) if suspects else {}
    signed = (name for name in suspects if name in types and types[name].is_integer and types[name].signed)
    return texts | {name: f"({types[name].canonical})({texts[name]})" for name in signed}
