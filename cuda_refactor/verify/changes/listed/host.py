"""Compares two versions of a host function.

Nothing watches the host's memory, threads or handles. So a patch may only give its launches bytes of shared memory
and more arguments, and one device buffer of its own. All else stays token for token.
"""

import re

from cuda_refactor.project.launch_brackets import launch_brackets

from ..definitions import Code, Definition
from ..outline import Outline
from .body import Body, Unit, first_difference
from .checks import Refusal
from .declarations import argument_spans, arguments, parameters
from .device import Device
from .values import Values

_SETTING = (
    r"cudaFuncSetAttribute \( (?P<kernel>\w+)[\w<> ]* , cudaFuncAttributeMaxDynamicSharedMemorySize , (?P<bytes>.*) \)"
)
_BYTE_COUNT = re.compile(r"(?:const )?(?:int|size_t) (\w+) = (.*) ;")
_ENDANGERS_A_WORKSPACE = re.compile(
    r"cu\w*(?:Capture|Graph)\w*|j?thread|async|pthread_create|omp\w*|cudaDeviceReset|cudaThreadExit"
)
_JUMPS = ("return", "break", "continue", "goto", "throw")


def compare_hosts(devices: tuple[Device, Device], twin: Definition, function: Definition, sized: set[str]) -> None:
    """Raises a `Refusal` unless the change is listed. Only the `sized` kernels have their dynamic memory checked."""
    known = devices[0].known_to(twin)
    old, new = (_Host(device, each, devices[0].outline) for device, each in zip(devices, (twin, function), strict=True))
    if [each.text for each in twin.head] != [each.text for each in function.head]:
        raise Refusal("its type or a parameter changes")
    workspace = new.take_workspace(known)
    for side in (old, new):
        side.take_launches(workspace, sized)
        side.take_settings(sized)
    new.values.take_new_numbers(known)
    for name in old.byte_counts() & new.byte_counts():
        for side in (old, new):
            side.body.mark(side.body.declaration(name)[1], name)
    was, now = (side.body.rest(devices[1].statement_macros) for side in (old, new))
    if was != now:
        raise Refusal(first_difference(was, now))


def is_always_launched_with_bytes(outline: Outline, kernel: str) -> bool:
    """Anywhere, since a run need not reach every launch. Through its address it could be launched with none."""
    for tokens in (source.tokens for source in outline.sources.values()):
        for name in tokens.spelling(kernel):
            after = tokens.after(name)
            after = tokens.after(tokens.angle_partner(after)) if after.text == "<" else after
            if brackets := launch_brackets(tokens, after):
                inside = tokens.between(brackets[0][-1].start, brackets[1][0].end)
                code = Code(each._replace(directive=-1) for each in inside)
                if arguments(code, 0, len(code.texts) - 1)[2:3] in ([], [("0",)]):
                    return False
            elif after.text != "(" and not tokens.after(name, -2).text.startswith("cudaFunc"):
                return False
    return True


class _Host:
    def __init__(self, device: Device, function: Definition, original: Outline) -> None:
        self.device, self.body, self.original = device, Body(function), original
        self.values = Values(device, self.body)

    def _call(self, unit: Unit, pattern: str) -> re.Match[str] | None:
        """Perhaps inside one of the original's own checks of the status."""
        text = self.body.text(unit)
        checked = re.fullmatch(r"(\w+) \( (cuda.*) \) ;", text)
        return re.fullmatch(pattern, checked[2] if checked and self.original.named(checked[1]) else text[:-2])

    def take_settings(self, sized: set[str]) -> None:
        for unit in self.body.units:
            if (
                (match := self._call(unit, _SETTING))
                and match["kernel"] in sized
                and self.values.is_plain(match["bytes"])
            ):
                self.body.replace(unit.tokens)

    def byte_counts(self) -> set[str]:
        """The numbers that nothing uses once the launches' bytes are taken out."""
        body = self.body
        found = filter(None, (_BYTE_COUNT.fullmatch(body.text(each)) for each in body.units))
        unused = (each for each in found if len(body.mentions(each[1])) == 1 and self.values.is_fixed(each[1]))
        return {each[1] for each in unused if self.values.is_plain(each[2])}

    def take_workspace(self, known: frozenset[str]) -> str:
        """It is declared, allocated and freed in one block, with no way out between."""
        body = self.body
        name = next((each.name.text for each in body.variables if each.is_pointer and each.name.text not in known), "")
        if not name:
            return ""
        refusal = Refusal(f"`{name}` is no workspace with one `cudaMalloc` and one `cudaFree` around its launches")
        _, declaration = body.declaration(name)
        if not re.fullmatch(rf"(?!static)[\w ]+ \* {name}(?: = (?:NULL|nullptr|0))? ;", body.text(declaration)):
            raise refusal
        body.replace(declaration.tokens)
        first = body.next_use(name, declaration)
        match = self._call(first, rf"cudaMalloc \( (?:\( void \* \* \) )?& {name} , (.*) \)") if first else None
        lasts = [each for each in body.units if self._call(each, rf"cudaFree \( {name} \)")]
        is_paired = [each.block for each in lasts] == [declaration.block]
        if not (first and match and is_paired and self.values.is_plain(match[1])):
            raise refusal
        body.replace([*first.tokens, *lasts[0].tokens])
        span = range(first.tokens[0].start, lasts[0].tokens[0].start)
        jumps = self.device.outline.standing_for(_JUMPS) & {*self.device.macros, *_JUMPS}
        is_left = any(each.text in jumps and each.start in span for each in body.code.tokens)
        is_at_risk = any(
            _ENDANGERS_A_WORKSPACE.fullmatch(word) for each in self.device.outline.own for word in each.words
        )
        if is_left or is_at_risk or any(body.code.tokens[at].start not in span for at in body.mentions(name)):
            raise refusal
        return name

    def take_launches(self, workspace: str, sized: set[str]) -> None:
        """Their bytes, and the arguments for new parameters."""
        code, tokens = self.body.code, self.body.function.source.tokens
        for opening, closing in filter(None, (launch_brackets(tokens, each) for each in code.tokens)):
            first, last = code.tokens.index(opening[-1]), code.tokens.index(closing[0])
            if macros := self.device.opaque_macros.intersection(code.texts[first:last]):
                raise Refusal(f"the macro `{min(macros)}` may hide a launch's stream")
            configuration = argument_spans(code, first, last)
            statement = re.split(r"[;{}]", " ".join(code.texts[:first]))[-1].split()
            name = next((word for word in reversed(statement) if word in self.original.kernels), "")
            for start, stop in configuration[2:3] if name in sized else ():
                if self.values.is_plain(" ".join(code.texts[start:stop])):
                    self.body.replace(code.tokens[start - 1 : stop], ", 0" if configuration[3:] else "")
            opener = last + len(closing)
            if name in self.device.outline.kernels:
                given = argument_spans(code, opener, code.end_of(opener))
                self._take_arguments(name, given, "" if configuration[3:] else workspace)

    def _take_arguments(self, kernel: str, given: list[tuple[int, int]], workspace: str) -> None:
        """Only launches in the default stream get the workspace, as no two of those overlap."""
        code, count = self.body.code, len(parameters(self.original.kernels[kernel]))
        added = list(parameters(self.device.outline.kernels[kernel]).values())[count:]
        for words, (start, stop) in zip(added, given[count:], strict=False):
            text = " ".join(code.texts[start:stop])
            if text == workspace if "*" in words else self.values.is_plain(text):
                self.body.replace(code.tokens[start - 1 : stop])
