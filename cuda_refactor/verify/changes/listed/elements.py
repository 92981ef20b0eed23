"""An element of a diff's own buffer may be read, written, or bound to a reference. Its address goes no further."""

import re
from collections.abc import Iterator
from itertools import pairwise

from ..definitions import Code, Definition
from .checks import LEAVES, Refusal
from .declarations import NUMBER, parameters, result_type, variables
from .device import Device
from .expressions import CHANGE, expression_end, is_address_taken
from .operands import Span, assigned_to, is_in_parentheses, opener_around, passed_to

ON_ONE_ELEMENT = re.compile(r"atomic[A-Z]\w*|(?:__)?(?:sincos|modf|frexp)f?|curand(?:_init|_uniform|_normal)?")
_KEEPS_NO_REFERENCE = re.compile(r"printf|assert|swap|mem(?:set|cpy|move)|malloc|atomic[A-Z]\w*|(?:__|curand|tex)\w+")
_TO_A_REFERENCE = re.compile(r"& [)>]|(?<!&)& (?:\w+ = )?(?:\w+ :: )*(?:min|max|clamp) \(")


def receivers(device: Device, function: Definition, code: Code, element: Span) -> Iterator[tuple[Definition, str]]:
    """The variables and parameters that are initialised with it, which may be references."""
    start, stop = _with_members(code, *element)
    opener = opener_around(code, start)
    returns_reference = {"&", "&&", "decltype"} & set(result_type(function)) or ("&", "{") in pairwise(function.texts)
    if "return" in code.texts and returns_reference:
        raise Refusal(LEAVES)
    if code.text(opener) == "{" or (code.text(opener) == "(" and _follows_address_sign(device, code, opener)):
        raise Refusal(LEAVES)
    if _TO_A_REFERENCE.search(" ".join(code.texts[:start])):
        raise Refusal("is cast to a reference")
    if _follows_address_sign(device, code, start):
        call = passed_to(code, (start - 1, stop))
        if not call or not ON_ONE_ELEMENT.fullmatch(code.texts[call[0]]):
            raise Refusal(LEAVES)
    elif code.text(start - 1) in ("++", "--"):  # these give the element again, and so does an assignment
        yield from receivers(device, function, code, (start - 1, stop))
    elif CHANGE.fullmatch(code.text(stop)) and code.texts[stop].endswith("="):
        yield from receivers(device, function, code, (start, expression_end(code, stop)))
    elif (target := assigned_to(code, (start, stop))) is not None:
        yield from [(function, code.texts[target])] if code.text(target - 1) in ("&", "&&") else []
    elif call := passed_to(code, (start, stop)):
        yield from _parameters_for(device, function, code, call[0], call[2])


def _parameters_for(
    device: Device, function: Definition, code: Code, name: int, number: int
) -> Iterator[tuple[Definition, str]]:
    declared = next((each for each in variables(function) if each.name == code.tokens[name]), None)
    if declared and (declared.is_reference or device.is_number(declared.base)):
        yield function, declared.name.text
        return
    callee = declared.base[0] if declared else code.texts[name]
    own = device.outline.named(callee)
    if callee in device.macros or (not own and not _KEEPS_NO_REFERENCE.fullmatch(callee)):
        raise Refusal(LEAVES)
    for each in own:
        for parameter in list(parameters(each))[number : number + 1] if each.body else ():
            if {parameter, "&"} <= set(result_type(each)):  # among a constructor's initialisers
                raise Refusal(LEAVES)
            yield each, parameter


def _with_members(code: Code, start: int, stop: int) -> Span:
    """And with its parentheses."""
    while code.text(stop) in (".", "->"):
        stop += 2
    return _with_members(code, start - 1, stop + 1) if is_in_parentheses(code, start, stop) else (start, stop)


def _follows_address_sign(device: Device, code: Code, start: int) -> bool:
    """Also after a cast, which looks like the left side of a bitwise `&`."""
    if is_address_taken(code, start) or code.texts[:start][-2:] != [")", "&"]:
        return is_address_taken(code, start)
    last = code.text(start - 3)
    is_type = bool(NUMBER.fullmatch(last)) or last.endswith("_t") or last in device.types
    return is_type and code.text(opener_around(code, start - 2) - 1) != "sizeof"
