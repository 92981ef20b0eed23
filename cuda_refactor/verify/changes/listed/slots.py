"""A shared array of which each thread uses only its own element may become a variable."""

import re

from .body import Body
from .checks import Refusal
from .storage import Place, Storage
from .values import Values

_OWN = "threadIdx . x"
_OTHER_AXES = re.compile(r"threadIdx (?!\. x)|blockDim (?!\. x)|thread_rank|thread_index")


def take_slot(values: Values, storage: Storage, new: Body) -> None:
    """The original then reads as if it had the variable."""
    old, name, outline = values.body, storage.name, values.device.outline
    variable, unit = new.declaration(name)
    type_ = storage.type.removeprefix("volatile ")
    match = re.fullmatch(rf"{re.escape(type_)} {name} (= .*)?;", new.text(unit))
    reach = " ".join(word for each in outline.run_by(old.function.names[0]) for word in each.texts)
    is_outermost = (storage.unit.block, unit.block) == (old.function.body[0], new.function.body[0])
    is_plain = storage.place is Place.SHARED and storage.variable.rank == 1 and values.device.is_number(variable.base)
    if not (match and is_outermost and is_plain and old.function.is_kernel) or _OTHER_AXES.search(reach):
        raise Refusal(f"`{name}` is no shared array with an element for each thread of a 1-D block")
    new.replace(unit.tokens, f"{name} {match[1]};" if match[1] else "")
    code = old.code
    for at in old.mentions(name):
        end = code.end_of(at + 1)
        if code.text(at + 1) != "[" or code.text(at - 1) == "&" or not _is_own(values, code.texts[at + 2 : end]):
            raise Refusal(f"a thread may use more of `{name}` than its own element")
        old.replace(code.tokens[at + 1 : end + 1])


def _is_own(values: Values, index: list[str]) -> bool:
    if len(index) != 1 or not values.is_fixed(index[0]):
        return " ".join(values.expanded(index)) == _OWN
    declaration = " ".join(values.body.named(index[0])[0].declaration)
    return bool(re.match(rf"(?:const )?(?:int|unsigned|size_t) (?:.* )?{index[0]} = {_OWN} [,;]", declaration))
