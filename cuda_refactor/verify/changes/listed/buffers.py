"""A patch's own buffers: which they are, and what they may hold. `addresses` follows their uses."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from ..definitions import Code
from ..statements import ALLOCATIONS, Statement, allocated_names, allocates, declared_variables
from .addresses import NULLS
from .declarations import Variable, declared_by, parameters, subscripts, variables
from .expressions import Meaning, expression_end, is_address_taken
from .footprint import Footprint, declared_in
from .operands import arms, sum_end


def only_in(side: Sequence[Statement], other: Sequence[Statement]) -> list[Statement]:
    kept = {statement.texts for statement in other}
    return [each for each in side if each.texts not in kept]


def ranks(among: list[Statement]) -> dict[str, int]:
    """How many subscripts lead to an element of each variable. The elements of an array may be pointers."""
    declared = (each for statement in among for each in declared_by(statement))
    return {each.name.text: each.rank or min(each.stars, 1) for each in declared}


def own_buffers(old: list[Statement], new: list[Statement]) -> set[str]:
    """Those that the patch declares, resizes or takes off the heap, and its new pointers into them."""
    changed = [*only_in(old, new), *only_in(new, old)]
    still_on_heap = allocated_names(each for each in new if "?" not in each.texts and not each.conditions)
    found = (allocated_names(changed) - still_on_heap) & declared_in([*old, *new])
    for statement in changed:
        is_shared = "__shared__" in statement.texts
        found |= {each.name.text for each in declared_variables(statement) if each.is_array or is_shared}
    found -= {
        each.name.text for own in new for each in declared_by(own) if each.is_pointer and each.is_marked("__shared__")
    }
    known = ranks(new)
    for statement in (each for each in new if _gives_address(each, found, known)):
        found |= {each.name.text for each in declared_by(statement) if each.is_pointer} - declared_in(old)
    return found


def _gives_address(statement: Statement, buffers: set[str], known: dict[str, int]) -> bool:
    code = Code(statement.tokens)
    mentions = (at for at, word in enumerate(code.texts) if word in buffers)
    return any(is_address_taken(code, at) or subscripts(code, at)[0] < known.get(code.texts[at], 1) for at in mentions)


def null_only_on_failure(old: list[Statement], new: list[Statement], buffers: set[str]) -> set[str]:
    """The heap blocks whose tests for null are no more than tests of the allocation."""
    return {
        name
        for name in buffers & allocated_names(old)
        if all(allocates(each.tokens) for each in _values(old, name))
        if not any(" ".join(each.texts) in NULLS for each in _values(new, name))
    }


def _values(among: list[Statement], pointer: str) -> list[Code]:
    """Without a first null that the next assignment always replaces."""
    found: list[Code] = []
    settings = [each for each in among if (pointer, "=") in pairwise(each.texts)]
    for code in (Code(each.tokens) for each in settings):
        for at in (at for at, word in enumerate(code.texts) if word == pointer and code.text(at + 1) == "="):
            found += [Code(code.tokens[slice(*each)]) for each in arms(code, at + 2, expression_end(code, at))]
    is_replaced = len(settings) > 1 and settings[0].conditions == settings[1].conditions
    return found[1:] if is_replaced and " ".join(found[0].texts) in NULLS else found


def unlisted_buffers(footprint: Footprint, original: Footprint | None, buffers: set[str]) -> Iterator[str]:
    name, found = footprint.function.names[0], footprint.expressions.statements
    if _allocations(footprint) - (_allocations(original) if original else set()):
        yield f"`{name}` allocates another heap block than it did"
    on_heap = buffers & allocated_names(found)
    if on_heap and footprint.device.runs_on_host(footprint.function):
        yield f"the patch changes what `{name}` allocates, and the host calls it too, where nothing watches for leaks"
    own = [each for each in variables(footprint.function) if each.name.text in buffers]
    local = {each.name.text for each in own} - parameters(footprint.function).keys()
    named = {word for before, word in pairwise(footprint.function.texts) if before not in (".", "->")}
    for text in sorted(buffers & named - local):
        yield f"`{text}` is no longer a variable of `{name}`"
    lasting = footprint.device.outline.standing_for(["static", "extern"])
    for variable in own:
        text = variable.name.text
        if variable.is_marked(*lasting) and not variable.is_marked("__shared__", "const", "constexpr"):
            yield f"the patch's buffer `{text}` in `{name}` lies in global memory, where no run shows a race"
        elif variable.is_reference or variable.base == ("auto",) or variable.stars + bool(variable.rank) > 1:
            yield f"the patch's buffer `{text}` is no plain array or pointer in `{name}`"
        elif text in on_heap and not _is_only_moved(footprint, original, text):
            yield f"`{name}` uses `{text}` in another way, though it may still lie on the heap"
        elif not _gets_junk(footprint, variable) and not _keeps_objects(footprint, original, variable):
            yield f"the patch does more than move the objects in `{text}`, whose members may start unset in `{name}`"
    for pointer in sorted(on_heap):
        forms = (_form(each) for each in found if pointer in each.texts and (each.is_release or allocates(each.tokens)))
        if len(set(forms)) > 1:
            yield f"`{name}` does not release `{pointer}` in the way that it allocates it"


def _allocations(footprint: Footprint) -> set[Meaning]:
    return {
        footprint.expressions.meaning(code.texts[at : _allocation_end(code, at)])
        for code in (Code(each.tokens) for each in footprint.expressions.statements)
        for at, word in enumerate(code.texts)
        if word in ALLOCATIONS
    }


def _allocation_end(code: Code, at: int) -> int:
    return expression_end(code, at) if "<" in code.texts[at : at + 3] else sum_end(code, at)


def _gets_junk(footprint: Footprint, variable: Variable) -> bool:
    """So that a run shows what is no longer set."""
    device = footprint.device
    return device.is_number(variable.base) or (variable.is_marked("__shared__") and device.holds_numbers(variable.base))


def _keeps_objects(footprint: Footprint, original: Footprint | None, variable: Variable) -> bool:
    """They are constructed and used as they were."""
    name = variable.name.text
    twins = [each for each in variables(original.function) if each.name.text == name] if original else []
    if not (original and twins and _is_only_moved(footprint, original, name)):
        return False
    settings = (
        each for each in original.expressions.statements if name in allocated_names([each]) | declared_in([each])
    )
    was_set = any(_has_initialiser(each.texts) for each in settings)
    if variable.is_on_stack:
        return _has_initialiser(variable.declaration) or not was_set
    is_constructed = name in allocated_names(footprint.expressions.statements) and "?" not in variable.declaration
    return is_constructed or footprint.device.holds_numbers(variable.base)


def _has_initialiser(words: Sequence[str]) -> bool:
    return "{" in words or ("]", "(") in pairwise(words)


def _is_only_moved(footprint: Footprint, original: Footprint | None, name: str) -> bool:
    def uses(side: Footprint) -> list[list[Meaning]]:
        return [
            [side.expressions.meaning(words, each.tokens[0].start) for words in (each.texts, *each.conditions)]
            for each in side.expressions.statements
            if name in each.texts and name not in declared_in([each]) and each.texts[:2] != (name, "=")
            if not each.is_incidental and (each.texts[0] != "if" or "[" in each.texts or "->" in each.texts)
        ]

    return original is not None and uses(footprint) == uses(original)


def _form(statement: Statement) -> tuple[bool, bool]:
    """Whether it is `new` or `delete`, and of an array."""
    at = next((at for at, word in enumerate(statement.texts) if word in ("new", "delete")), None)
    return at is not None, at is not None and "[" in statement.texts[at:]
