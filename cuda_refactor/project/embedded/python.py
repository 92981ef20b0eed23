"""Finds the CUDA programs in a Python script."""

import ast
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from cuda_refactor.project.skim import Skim, has_kernel, words_in
from cuda_refactor.project.source import SourceFile

from .compilers import LOADER_WORDS, MACRO_OPTION, Compilation, Library, has_unmarked_function
from .model import ALL_ON_DEVICE, EmbeddedFile
from .placeholders import Placeholder, Role, configurable, name_for, with_roles, with_whole_tokens
from .script import Flow, Script
from .strings import Evaluation, file_read_by, whole_strings
from .stubs import Stub
from .templates import apparent_style
from .text import Piece, Text, Unmappable
from .tracing import EVERY_KERNEL, Trace

_TORCH_HEADERS = "#include <torch/types.h>\n#include <cuda.h>\n#include <cuda_runtime.h>\n"
_OWN_STANDARD_TYPE = re.compile(r"typedef[\w\s]+\s(u?int(?:\d+|ptr|max)_t|u_?(?:int|long|short)|ssize_t)\s*;")
_DEVICE_BY_DEFAULT = re.compile("-default-device|--device-as-default-execution-space")


@dataclass
class _String:
    """A whole string. One template that is filled in at several places counts once."""

    node: ast.expr
    evaluation: Evaluation
    pieces: list[Piece]
    flow: Flow
    compilations: list[Compilation] = field(default_factory=list)

    @property
    def shape(self) -> tuple[object, ...]:
        numbers: dict[str, int] = {}
        texts = (piece.text for piece in self.pieces)
        fields = self.evaluation.placeholders
        shape = [numbers.setdefault(text, len(numbers)) if text in fields else text for text in texts]
        return *self.evaluation.literals, *self.evaluation.styles, *shape

    def join(self, other: "_String") -> None:
        self.flow = Flow(
            *(own + theirs for own, theirs in zip(vars(self.flow).values(), vars(other.flow).values(), strict=True))
        )
        self.compilations += other.compilations
        own, theirs = self.evaluation.placeholders, other.evaluation.placeholders
        renamed = {}
        for first, second in zip(self.pieces, other.pieces, strict=True):
            if first.text in own and first.text not in renamed:
                either = _either(own[first.text], theirs[second.text])
                own[either.name], renamed[first.text] = either, either.name
        self.pieces = [piece._replace(text=renamed.get(piece.text, piece.text)) for piece in self.pieces]


def _either(first: Placeholder, second: Placeholder) -> Placeholder:
    """Of two sizes, the larger decides what fits."""
    first = replace(first, arguments=first.arguments and ast.Constant(None))
    if first.name == second.name:
        return first
    value = first.value if second.value is not None else None
    if value and value.isdecimal() and second.value and second.value.isdecimal():
        value = max(value, second.value, key=int)
    return replace(first, name=name_for(first.name + second.name), value=value, expression=None)


class ScriptReader:
    def __init__(self, script: Script, lines: SourceFile, outer: tuple[Text, ...] = ()) -> None:
        self.script, self.lines, self.outer = script, lines, outer
        self.skipped: list[tuple[int, str]] = []
        """Offsets in the script, each with a reason."""
        self.literals: list[ast.expr] = []
        self._unread: list[ast.expr] = []

    def files(self, path_of: Callable[[int], str]) -> list[EmbeddedFile]:
        strings: dict[tuple[object, ...], _String] = {}
        for string in self._strings():
            if (known := strings.setdefault(string.shape, string)) is not string:
                known.join(string)
        users = Counter(literal for string in strings.values() for literal in string.evaluation.literals)
        self.literals = list(users)
        read = [*self.literals, *self._unread]
        for seed in self._seeds():
            if seed not in read and re.search(r"__global__\s+void\s+[\w%{$]", self.script.spelling(seed)):
                self._skip(seed, "it is only a part of a program, and the rest is added out of sight")
        shared = [self.script.range(literal) for literal, count in users.items() if count > 1]
        return [self._file(path_of(number), each, shared) for number, each in enumerate(strings.values(), 1)]

    def without_programs(self, files: list[EmbeddedFile]) -> str:
        """The script with a mark in place of each program's literals, their values and its launches' arguments."""
        script = self.script
        ranges = set(map(script.range, self.literals))
        for file in files:
            calls = [stub.launch.call for stub in file.stubs]
            calls += [each.arguments for each in file.placeholders.values() if isinstance(each.arguments, ast.Call)]
            ranges.update((script.range(call.func)[1], script.range(call)[1]) for call in calls)
            tuples = (each.arguments for each in file.placeholders.values() if each.arguments in script.parents)
            ranges.update(script.range(node) for node in tuples if not isinstance(node, ast.Call))
        text, position = "", 0
        for start, end in sorted(ranges):
            text += script.text[position:start] + "\0"
            position = max(position, end)
        return re.sub(r"\0[\0\s+]*\0", "\0", text) + script.text[position:]

    def _seeds(self) -> list[ast.expr]:
        script = self.script
        found: list[ast.expr] = []
        compiles = bool(LOADER_WORDS.search(script.text))
        for node in script.nodes:
            parent = script.parents.get(node)
            if isinstance(node, ast.Constant | ast.JoinedStr) and not isinstance(parent, ast.JoinedStr | ast.Expr):
                is_inner = isinstance(parent, ast.FormattedValue)
                found += [node] if not is_inner and "__global__" in script.spelling(node) else []
            elif compiles and isinstance(node, ast.Call) and file_read_by(script, node):
                found.append(node)
        return sorted(found, key=script.range)

    def _strings(self) -> Iterator[_String]:
        seen: set[tuple[ast.expr, ast.expr]] = set()
        for seed in self._seeds():
            for node, flow in whole_strings(self.script, seed):
                try:
                    if (node, seed) not in seen and (string := self._string(node, seed, flow)):
                        seen.update((node, literal) for literal in string.evaluation.literals)
                        yield string
                except Unmappable as error:
                    self._skip(seed, str(error))

    def _skip(self, literal: ast.expr, reason: str) -> None:
        self._unread.append(literal)
        self.skipped.append((self.script.range(literal)[0], f"the string was skipped, because {reason}"))

    def _string(self, node: ast.expr, seed: ast.expr, flow: Flow) -> _String | None:
        evaluation = Evaluation(self.script)
        pieces = evaluation.pieces(node)
        if seed not in evaluation.literals:  # it goes into something that is not understood
            evaluation, flow = Evaluation(self.script), Flow(lost=[node], exposed=flow.exposed)
            pieces = evaluation.pieces(seed)
        compilations = [found for place in flow.places if (found := Compilation.of(self.script, place))]
        text = Text(pieces).text
        if not has_kernel(text) and not evaluation.files:
            return None
        if not compilations and not evaluation.styles and (style := apparent_style(text)):
            pieces = evaluation.fill(pieces, style, lambda _: None)
        code = Skim(Text(pieces).text).code
        if code.count("{") != code.count("}") and "#if" not in code:
            raise Unmappable("it is only a part of a program, and the rest is added out of sight")
        return _String(node, evaluation, pieces, flow, compilations)

    def _file(self, path: str, string: _String, shared: list[tuple[int, int]]) -> EmbeddedFile:
        script, evaluation = self.script, string.evaluation
        compilation = next(iter(string.compilations), None)
        pieces = [
            piece._replace(write=None) if any(start <= piece.start < end for start, end in shared) else piece
            for piece in with_whole_tokens(string.pieces, evaluation.placeholders)
        ]
        start, end = pieces[0].start, pieces[-1].end
        options = self._options(compilation, evaluation) if compilation else ""
        before, after = _surroundings(compilation, options, Text(pieces).text)
        body = Text(piece for piece in [Piece(before, start, start), *pieces, Piece(after, end, end)] if piece.text)
        macros = "".join(configurable(name, value or "1") for name, value in MACRO_OPTION.findall(options))
        placeholders = with_roles(macros + body.text, evaluation.placeholders)

        trace = self._trace(string, placeholders, words_in(body.text))
        stubs = tuple(Stub(script, evaluation, launch, number) for number, launch in enumerate(trace.launches))
        in_stubs = words_in("".join(stub.text for stub in stubs))
        placeholders = {name: each for name, each in evaluation.placeholders.items() if name in in_stubs} | placeholders
        return EmbeddedFile(
            path,
            compilation.library if compilation else Library.UNKNOWN,
            "".join(placeholder.definition for placeholder in placeholders.values()) + macros,
            body,
            self.lines,
            self.outer,
            script,
            placeholders,
            stubs,
            trace.lost,
            tuple(dict.fromkeys(trace.exposed)),
            uses_nvrtc=not compilation or any(each.uses_nvrtc for each in string.compilations),
            reads=evaluation.files,
            first=min(script.range(literal)[0] for literal in self.literals),
        )

    def _options(self, compilation: Compilation, evaluation: Evaluation) -> str:
        own = Evaluation(self.script)
        own.placeholders = evaluation.placeholders
        try:
            return " ".join(Text(own.pieces(option)).text for option in compilation.options())
        except Unmappable:
            return ""

    def _trace(self, string: _String, placeholders: dict[str, Placeholder], words: set[str]) -> Trace:
        trace = Trace(self.script, exposed=list(string.flow.exposed))
        for compilation in string.compilations:
            trace.add(compilation)
        elsewhere = [place for place in string.flow.places if not Compilation.of(self.script, place)]
        for place in [*elsewhere, *string.flow.lost, *[string.node] * (not string.compilations)][:1]:
            trace.lost.setdefault(EVERY_KERNEL, place)
        names = {each.value: name for name, each in placeholders.items() if each.role is Role.NAME}
        launches = [each._replace(kernel=names.get(each.kernel, each.kernel)) for each in trace.launches]
        trace.launches = []
        for launch in sorted(launches, key=lambda each: self.script.range(each.call)):
            is_defined = string.evaluation.files or words_in(launch.kernel.partition("<")[0]) <= words
            if is_defined and not any(each.call is launch.call for each in trace.launches):
                trace.launches.append(launch)
            else:
                trace.lost.setdefault(EVERY_KERNEL, launch.call)
        trace.lost = {names.get(kernel, kernel): place for kernel, place in trace.lost.items()}
        return trace


def _surroundings(compilation: Compilation | None, options: str, text: str) -> tuple[str, str]:
    """What the library puts before and after the string."""
    if compilation and compilation.wraps_in_extern_c:
        return 'extern "C" {\n', "\n}\n"
    if compilation and compilation.library is Library.TORCH:
        return _TORCH_HEADERS, "\n"
    # NVRTC has no headers, so code defines their types itself. Renamed, they do not clash with ours.
    before = "".join(f"#define {name} {name}_\n" for name in sorted(set(_OWN_STANDARD_TYPE.findall(text))))
    is_cupys = compilation and compilation.library is Library.CUPY and compilation.uses_nvrtc  # it passes that flag
    if _DEVICE_BY_DEFAULT.search(options) or (is_cupys and has_unmarked_function(text)):
        return f"{before}{ALL_ON_DEVICE} begin\n", f"\n{ALL_ON_DEVICE} end\n"
    return before, "\n"
