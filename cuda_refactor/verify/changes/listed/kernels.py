"""Compares two versions of a device function.

A race, or an overrun within an object, need not show in any run. So a patch may only move buffers. Every other
statement, and every access to those buffers, stays token for token.
"""

import re
from itertools import pairwise

from ..definitions import Definition
from .body import Body, first_difference
from .checks import Refusal, Roots
from .declarations import parameters
from .device import Device
from .expressions import CHANGE
from .fusion import Fusion, take_named_elements
from .layout import add_parts, add_slices, add_workspace, origin
from .slots import take_slot
from .storage import ZEROS, Place, Storage, release_of, take_null_tests, take_storage, take_zeroing
from .values import Values

_HIDES_USES = re.compile(r"\b(?:goto|_*asm_*|try|endif)\b|\[ =")
"""A lambda that captures by value would copy an array, where it copied a pointer."""
_EFFECT = re.compile(r"\+\+|--|[^=!<>]= |\b(?!sizeof|min|max)\w+ \(")
"""In the size of a heap block, which goes with the block."""
_DYNAMIC = re.compile(r'extern (?!")')


class DeviceChange:
    def __init__(self, devices: tuple[Device, Device], twin: Definition, function: Definition) -> None:
        """`twin` is the function as it was. Raises a `Refusal` unless the change is listed."""
        self.device, self.function = devices[1], function
        self.old, self.new = Body(twin), Body(function)
        self.was, self.now = Values(devices[0], self.old), Values(devices[1], self.new)
        self.roots = Roots()
        self._known = devices[0].known_to(twin)
        self._kept = set(map(self.old.text, self.old.units)) & set(map(self.new.text, self.new.units))
        self._added = self._new_parameters(twin)
        self._forms: dict[str, list[str]] = {}
        self._slices: list[tuple[Storage, str]] = []
        self._parts: list[Storage] = []
        self._origins: set[str] = set()
        self.has_dynamic_memory = False
        if hidden := _HIDES_USES.search(" ".join(function.texts)):
            raise Refusal(f"it has `{hidden[0]}`")
        if macros := self.device.opaque_macros & function.words:
            raise Refusal(f"the macro `{min(macros)}` holds `&` or a comma")
        self._take_buffers()
        self._place_in_dynamic_memory()
        if self._forms:
            take_named_elements(self.new, self.now, self._known)
        self.now.take_new_numbers(self._known)
        self._compare_the_rest()

    def _new_parameters(self, twin: Definition) -> list[str]:
        """They come last, and only a kernel gets any. `__launch_bounds__` can only make a launch fail."""
        old, new = (
            re.sub(r"__launch_bounds__ \( [\w ,]* \) ", "", " ".join(token.text for token in each.head))
            for each in (twin, self.function)
        )
        added = dict(list(parameters(self.function).items())[len(parameters(twin)) :])
        text = "".join(f" , {' '.join(each)}" for each in added.values())
        is_plain = all(re.fullmatch(r"[\w ]+(?: \* \w+)?", " ".join(each)) for each in added.values())
        is_plain = is_plain and self.function.is_kernel and self._known.isdisjoint(added)
        if new != (f"{old[:-2]}{text} )" if added and is_plain else old):
            raise Refusal("its type, its qualifiers or a parameter changes")
        return list(added)

    def _changed_buffers(self) -> list[str]:
        """Those of the original whose declaration or allocation is not in the patched function."""
        changed = [each for each in self.old.units if self.old.text(each) not in self._kept]
        simple = [each for each in changed if each.tokens[0].text not in ("if", "for", "while", "switch")]
        tokens = {token for each in simple for token in each.tokens}
        assigned = {each.tokens[0].text for each in simple if re.match(r"\w+ = ", self.old.text(each))}
        buffers = (each for each in self.old.variables if (each.rank or each.stars) and each.declaration)
        return list(
            dict.fromkeys(each.name.text for each in buffers if each.name in tokens or each.name.text in assigned)
        )

    def _take_buffers(self) -> None:
        storages = [take_storage(self.old, name) for name in self._changed_buffers()]
        moved = {
            each.name: take_storage(self.new, each.name)
            for each in storages
            if any(own.rank or own.stars for own in self.new.named(each.name))
        }
        fallbacks = {name for name, each in moved.items() if each.allocation}
        take_null_tests(self.old, {each.name for each in storages if each.place is Place.HEAP} - fallbacks, self._kept)
        for old in storages:
            if not self.function.words.isdisjoint(self.device.macros_naming(old.name)):
                raise Refusal(f"a macro names `{old.name}`")
            if old.place is Place.POINTER or not self.device.can_move(old.variable.base):
                raise Refusal(f"`{old.name}` is no heap block or array of plain data")
            self._take_releases(old, old.name in fallbacks)
        for old in storages:
            if old.name in moved:
                self._move(old, moved[old.name])
            elif self.new.named(old.name):
                take_slot(self.was, old, self.new)
                self.roots.names.add(old.name)
            elif old.place in (Place.HEAP, Place.STACK) and old.variable.rank < 2:
                self._forms |= Fusion(self.was, old).forms
            else:
                raise Refusal(f"`{old.name}` is gone")

    def _take_releases(self, old: Storage, stays: bool) -> None:
        """Where the heap block stays, its release does too, and may get a test."""
        body, values = (self.new, self.now) if stays else (self.old, self.was)
        for unit in body.units if old.place is Place.HEAP else ():
            match = release_of(old.name).fullmatch(body.text(unit))
            if match and values.is_plain(match[1] or "") and not (stays and body.text(unit) in self._kept):
                body.replace(unit.tokens, match[2] if stays else "")
            if match and stays:
                self.roots.skipped.update(unit.tokens)

    def _move(self, old: Storage, new: Storage) -> None:
        name, code = old.name, self.new.code
        for body, storage in ((self.old, old), (self.new, new)):
            body.mark(storage.unit, name)
            if old.allocation and new.allocation:  # it stays between the same jumps
                body.replace(storage.setting, f"<{name}>")
        self.roots.names.add(name)
        if old.type != new.type or max(1, old.variable.rank) != max(1, new.variable.rank):
            raise Refusal(f"`{name}` gets other elements")
        if old.place in (Place.SHARED, Place.DYNAMIC):
            self._move_shared(old, new)
        else:
            self._move_private(old, new)
        for at in self.new.mentions(name):
            is_stepped = code.text(at - 1) in ("++", "--") and code.text(at + 1) != "["
            is_set = CHANGE.fullmatch(code.text(at + 1)) and code.text(at - 1) != "*"
            is_measured = {"sizeof", "decltype"} & set(code.texts[at - 2 : at]) and code.text(at + 1) != "["
            if is_stepped or is_set or is_measured:
                raise Refusal(f"`{name}` is set again, or its type is used")

    def _move_shared(self, old: Storage, new: Storage) -> None:
        if new.place in (Place.DYNAMIC, Place.POINTER) and not new.allocation:
            self._parts.append(new)
            self._origins.add(origin(self.now, new) if new.value else new.name)
        elif (old.place, new.place) != (Place.SHARED, Place.SHARED):
            raise Refusal(f"`{old.name}` is no longer shared as it was")

    def _move_private(self, old: Storage, new: Storage) -> None:
        """Its first values stay, unless it had none."""
        length = old.length if self.was.stays_the_same(old.length) else ""
        was = ZEROS if take_zeroing(self.old, old, length, self._kept) else old.contents
        if new.place is Place.POINTER and old.place is Place.HEAP:
            contents = self._point(old, new)
        elif new.place is Place.STACK and not _EFFECT.search(old.size):
            contents = new.contents
        else:
            raise Refusal(f"`{old.name}` lies neither on the stack nor in a thread's own slice")
        is_zeroed = take_zeroing(self.new, new, length, self._kept)
        if new.allocation and old.contents != ZEROS:
            contents = ""
        if was and was != (ZEROS if is_zeroed else contents):
            raise Refusal(f"`{old.name}` may start with other values")

    def _point(self, old: Storage, new: Storage) -> str:
        """Gives the first values of what it points to."""
        name, source = old.name, origin(self.now, new)
        is_fallback = new.allocation == old.allocation and not self.device.is_for_host(self.function)
        if (new.allocation and not is_fallback) or not self.now.is_plain(new.choice):
            raise Refusal(f"`{name}` has another heap block than it had, or one that the host may leak")
        if any(each.is_on_stack for each in self.new.named(source)):
            if source in self._known | self.roots.names:
                raise Refusal(f"`{name}` does not have a new array to itself")
            array = take_storage(self.new, source)
            is_whole = len(new.value) == 1 and array.type == new.type and array.variable.rank == 1
            if not (is_whole and array.unit.block == new.unit.block and self.was.stays_the_same(old.size)):
                raise Refusal(f"`{name}` is no whole array of its block, for a length that stays")
            self.roots.names.add(source)
            return array.contents
        if not (self.function.is_kernel and self.was.is_plain(old.size, is_steady=True)):
            raise Refusal(f"`{name}` is no kernel's block with one length for all threads")
        self.roots.skipped.update(new.value)
        if source not in self._added:
            self._slices.append((new, old.size))
            self._origins.add(source)
        elif any(row.within.text in self._added for row in self.roots.rows.values()):
            raise Refusal("it has more than one buffer in a workspace")
        else:
            add_workspace(self.roots, new, old.size, source)
        return ""

    def _place_in_dynamic_memory(self) -> None:
        """The kernel has one `extern __shared__` array, which holds either threads' slices or the block's arrays."""
        own = sorted([*self._parts, *(each for each, _ in self._slices)], key=lambda each: each.variable.name.start)
        if not own:
            return
        reach = self.device.outline.run_by(self.function.names[0])
        count = sum(len(_DYNAMIC.findall(" ".join(each.texts))) for each in reach)
        pools = [each.name.text for each in self.new.variables if each.is_marked("extern") and each.rank == 1]
        names = [each.name for each in own]
        is_alone = count == len(pools) == 1 and self.function.is_kernel and not (self._parts and self._slices)
        if not is_alone or not self._origins <= {*pools, *names} or len({each.unit.block for each in own}) > 1:
            raise Refusal("its buffers do not have one `extern __shared__` array to themselves")
        [pool], self.has_dynamic_memory = pools, True
        if pool in self._known and pool not in names and self._parts:
            take_storage(self.old, pool)
            take_storage(self.new, pool)
            names.insert(0, pool)
        elif pool not in self._known:
            take_storage(self.new, pool)
        elif pool not in names:
            raise Refusal(f"`{pool}` has other uses")
        if self._slices:
            self._slices.sort(key=lambda each: each[0].variable.name.start)
            add_slices(self.roots, self._slices, pool, self._origins != {pool})
            return
        uses = [self.new.code.tokens[at].start for name in names for at in self.new.mentions(name)]
        last = max(token.start for each in own for token in (*each.unit.tokens, *each.value))
        pairs = (pair for each in own for pair in pairwise(["", *(token.text for token in each.value)]))
        offsets = (
            word for before, word in pairs if word.isidentifier() and before != "." and word not in (*names, pool)
        )
        if min(uses, default=last) < last or not all(self.now.is_plain(each, is_steady=True) for each in offsets):
            raise Refusal("its shared arrays are not all placed before the first is used, and alike in all threads")
        self.roots.names.update(names)
        self.roots.skipped.update(token for each in own for token in (*each.unit.tokens, *each.value))
        add_parts(self.roots, names, pool)

    def _compare_the_rest(self) -> None:
        old, new = self.old.rest(self.device.statement_macros), self.new.rest(self.device.statement_macros)
        forms = {mark: f"(?:{'|'.join(map(re.escape, texts))})" for mark, texts in self._forms.items()}
        if not re.fullmatch(" ".join(forms.get(word) or re.escape(word) for word in old.split(" ")), new):
            for mark, texts in self._forms.items():
                old = old.replace(mark, next((each for each in texts if each in new), texts[0]))
            raise Refusal(first_difference(old, new))
