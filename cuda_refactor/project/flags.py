"""The part of a compiler's command line that affects parsing."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from .architectures import Architecture, architecture_macros, architectures_named
from .errors import UserError
from .quoting import as_one_item, list_items, macros_in, options_file_words, paths_in, split_command
from .source import SourceFile

_OPTIONS = {
    "-I": ("--include-path", "--include-directory", "-iquote", "-I"),
    "-isystem": ("--system-include", "-isystem", "-idirafter"),
    "-include": ("--pre-include", "-include", "-imacros"),
    "-D": ("--define-macro", "-D"),
    "-U": ("--undefine-macro", "-U"),
    "-std": ("--std", "-std"),
    "-optf": ("--options-file", "-optf", "@"),
    "-Xcompiler": ("--compiler-options", "-Xcompiler"),
    "-L": ("--library-path", "-L"),
    "-arch": ("--gpu-architecture", "-arch"),
    "-gencode": ("--generate-code", "-gencode", "--cuda-gpu-arch", "--offload-arch"),
    "-rdc": ("--relocatable-device-code", "-rdc"),
    "-default-stream": ("--default-stream", "-default-stream"),
}
_SWITCHES = {
    **dict.fromkeys(("-dc", "--device-c"), ("-rdc", "true")),
    **{
        spelling: ("switch", f"-D__CUDACC_{mode}__")
        for mode, spellings in {
            "EXTENDED_LAMBDA": "--extended-lambda -extended-lambda --expt-extended-lambda -expt-extended-lambda",
            "RELAXED_CONSTEXPR": "--expt-relaxed-constexpr -expt-relaxed-constexpr",
            "DEBUG": "--device-debug -G",
            "EWP": "--extensible-whole-program -ewp",
        }.items()
        for spelling in spellings.split()
    },
}
"""Flags without a value, as an option and a value."""
_MODE_MACROS = {
    ("-rdc", "true"): "-D__CUDACC_RDC__",
    ("-default-stream", "per-thread"): "-DCUDA_API_PER_THREAD_DEFAULT_STREAM=1",
}
_MEANING = {spelling: option for option, spellings in _OPTIONS.items() for spelling in spellings}
_SPELLING = re.compile("|".join(_MEANING))
_FOR_OTHER_TOOLS = re.compile(
    r"-X(?!compiler)\w+|--(?:linker|ptxas|nvlink|archive)-options|--?run-args|-include-pch|-o|--output-file|-M[TF]"
)
"""Their value is the next word, and can look like a flag of ours."""
_NAMES_PATHS = ("-I", "-isystem", "-include", "-optf", "-L")
_DRAFT_YEARS = {"98": "03", "0x": "11", "1y": "14", "1z": "17", "2a": "20", "2b": "23"}
_IN_A_PACKAGE = re.compile(r"/(?:(?:site|dist)-packages/.+|(?:lib)?torch)/include(?:/|$)")
_MAX_NESTING = 16


@dataclass(frozen=True)
class ParseFlags:
    include_dirs: tuple[str, ...] = ()
    macros: tuple[str, ...] = ()
    """`-DNAME=value` and `-UNAME`, in order."""
    forced_includes: tuple[str, ...] = ()
    standard: str | None = None
    toolkit_dirs: tuple[str, ...] = ()
    """Include folders of a CUDA toolkit. They are searched last, so that two versions of its headers do not mix."""
    architectures: tuple[Architecture, ...] = ()
    mode_macros: tuple[str, ...] = ()
    """What nvcc defines for options such as `-rdc` and `--extended-lambda`."""
    package_dirs: tuple[str, ...] = ()
    """Include folders of installed packages, such as PyTorch. Their code is a library's, and not the user's."""

    def __add__(self, later: "ParseFlags") -> "ParseFlags":
        return ParseFlags(
            self.include_dirs + later.include_dirs,
            self.macros + later.macros,
            self.forced_includes + later.forced_includes,
            later.standard or self.standard,
            self.toolkit_dirs + later.toolkit_dirs,
            later.architectures or self.architectures,
            tuple(sorted({*self.mode_macros, *later.mode_macros})),
            self.package_dirs + later.package_dirs,
        )

    @property
    def implied_macros(self) -> list[str]:
        return [*architecture_macros(self.architectures), *self.mode_macros]

    @property
    def macro_names(self) -> frozenset[str]:
        return frozenset(self.macro_bodies)

    @property
    def macro_bodies(self) -> dict[str, str]:
        return {re.split("[=(]", flag[2:])[0]: flag.partition("=")[2] for flag in self.macros}

    def for_nvcc(self) -> list[str]:
        listed = [*(f"-I{folder}" for folder in (*self.include_dirs, *self.package_dirs)), *self.macros]
        forced = [word for path in self.forced_includes for word in ("-include", path)]
        standard = [f"-std={self.standard}"] if self.standard else []
        return [*map(as_one_item, listed), *forced, *standard]


def parse_flags(
    words: Sequence[str], folder: Path, is_nvcc: bool = True, problems: list[str] | None = None
) -> ParseFlags:
    """Picks flags by an allow-list, with paths taken relative to `folder`.

    An options file that cannot be read is added to `problems`, or raises `UserError` if that is None.
    """
    found = list(_values(words, folder, is_nvcc, problems, 0))
    if is_nvcc:
        found.sort(key=lambda pair: pair[0] == "-U")  # nvcc undefines last, wherever the flag stands

    def given(*options: str) -> list[str]:
        return [value for wanted in options for option, value in found if option == wanted]

    folders = dict.fromkeys(os.path.normpath(folder / name) for name in given("-I", "-isystem"))
    toolkit = tuple(name for name in folders if _is_toolkit(name))
    packages = tuple(name for name in folders if name not in toolkit and _IN_A_PACKAGE.search(name))
    standards = [standard for standard in map(_standard, given("-std")) if standard]
    targets = [*given("-arch")[-1:], *given("-gencode")]
    modes = {(option, value) for option, _ in _MODE_MACROS for value in given(option)[-1:]}
    return ParseFlags(
        include_dirs=tuple(name for name in folders if name not in toolkit + packages),
        package_dirs=packages,
        macros=tuple(option + value for option, value in found if option in ("-D", "-U") and value[0] != "="),
        forced_includes=tuple(_forced_include(name, folder) for name in given("-include")),
        standard=standards[-1] if standards else None,
        toolkit_dirs=toolkit,
        architectures=tuple(sorted({each for name in targets for each in architectures_named(name)})),
        mode_macros=tuple(sorted({*given("switch"), *(_MODE_MACROS[mode] for mode in modes & _MODE_MACROS.keys())})),
    )


def anchored(words: Sequence[str], folder: Path) -> list[str]:
    """nvcc's flags with their paths made absolute, so that they mean the same in any working directory."""
    result = []
    for option, value, written in _options(words):
        if option in _NAMES_PATHS:
            for name in paths_in(value):
                path = _forced_include(name, folder) if option == "-include" else os.path.normpath(folder / name)
                result += [option + as_one_item(path)] if len(option) == 2 else [option, as_one_item(path)]
        else:
            result += written
    return result


def _options(words: Sequence[str]) -> Iterator[tuple[str, str, list[str]]]:
    """Each option's usual spelling (empty if it is not one of ours), its value, and the words that gave it."""
    if any("\0" in word for word in words):
        raise UserError("a flag has a NUL character in it")
    pending = iter(words)
    for word in pending:
        if _FOR_OTHER_TOOLS.fullmatch(word):
            yield "", "", [word, *filter(None, [next(pending, None)])]
        elif not (match := _SPELLING.match(word)):
            yield "", "", [word]
        elif value := word[match.end() :].removeprefix("="):
            yield _MEANING[match[0]], value, [word]
        elif (following := next(pending, None)) is not None:
            yield _MEANING[match[0]], following, [word, following]
        else:
            raise UserError(f"the flag {word} needs a value")


def _items(option: str, value: str) -> list[str]:
    if option == "-gencode":
        return re.findall(r"(?:arch=|^)\W*(\w+_\w+)", value)
    if option in ("-D", "-U"):
        return macros_in(value)
    return paths_in(value) if option in _NAMES_PATHS else list_items(value)


def _values(
    words: Sequence[str], folder: Path, is_nvcc: bool, problems: list[str] | None, nesting: int
) -> Iterator[tuple[str, str]]:
    """Opens lists, options files and the host compiler's flags. As in nvcc, nested files are relative to `folder`."""
    for_host: list[str] = []
    own: list[tuple[str, str]] = []
    for option, value, written in _options(words):
        if is_nvcc and written[0] in _SWITCHES:
            own.append(_SWITCHES[written[0]])
        for item in _items(option, value) if is_nvcc else [value]:
            if option == "-Xcompiler":
                for_host += _split_or_refuse(item, f"the value of -Xcompiler {value}")
            elif option == "-optf":
                own += _values(
                    _options_file(folder / item, is_nvcc, problems, nesting), folder, is_nvcc, problems, nesting + 1
                )
            elif option and item:
                own.append((option, item))
    if for_host:
        yield from _values(for_host, folder, False, problems, nesting + 1)
    yield from own


def _split_or_refuse(text: str, what: str) -> list[str]:
    try:
        return split_command(text)
    except ValueError as error:
        raise UserError(f"{what} has a quote that is not closed") from error


def _options_file(path: Path, is_nvcc: bool, problems: list[str] | None, nesting: int) -> list[str]:
    if nesting >= _MAX_NESTING:
        raise UserError(f"the options file {path} includes itself")
    try:
        text = os.fsdecode(SourceFile.read(str(path)).text.encode("latin-1")).removeprefix("\ufeff")
        return options_file_words(text) if is_nvcc else _split_or_refuse(text, "it")
    except UserError as error:
        message = f"the options file {path}: {error}"
        if problems is None:
            raise UserError(message) from error
        problems.append(message)
        return []


def _forced_include(name: str, folder: Path) -> str:
    """A name that is not in `folder` is one for the include path."""
    return os.path.normpath(folder / name) if os.path.exists(folder / name) else name  # noqa: PTH110 - never raises


def _standard(value: str) -> str | None:
    match = re.fullmatch(r"(?:c|gnu)\+\+(\w\w)", value)
    return f"c++{_DRAFT_YEARS.get(match[1], match[1])}" if match else None


@lru_cache(maxsize=4096)
def _is_toolkit(folder: str) -> bool:
    """CUDA's own `include`, or the `include/cccl` in it."""
    top = folder.removesuffix(os.sep + "cccl")
    return all(os.path.isfile(f"{top}/{name}") for name in ("cuda_runtime.h", "driver_types.h"))  # noqa: PTH113
