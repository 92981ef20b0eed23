"""The files in which a function's name can mean that function. Parsing all that spell it would be too slow."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from cuda_refactor.model.code import Function
from cuda_refactor.project.disk import header_name
from cuda_refactor.project.flags import ParseFlags
from cuda_refactor.project.folders import (
    CUDA_SUFFIXES,
    FOREIGN_SUFFIXES,
    HOST_SUFFIXES,
    SCRIPT_SUFFIXES,
    distance,
    nearer_than,
)
from cuda_refactor.project.skim import words_in
from cuda_refactor.project.source import SourceFile
from cuda_refactor.project.tokens import Token, TokenKind

from .launches import read_launch
from .linker import Linker
from .names import TYPE_WORDS
from .spellings import follows_a_type, function_mentions, opens_a_body

FlagsOf = Callable[[str], ParseFlags]
_MANY_FILES = 4
_LIBRARIES_PASTING = ("BOOST_PP_CAT", "C10_CONCATENATE", "THRUST_PP_CAT2", "__CONCAT")
_PASTED = re.compile(r"\b\w+(?:[\s\\]*##[\s\\]*\w+)+")
_FILE_NAME = re.compile(r"(?<![\w.+-])[\w.+-]*\.[A-Za-z]\w*")


class _IncludedNames(NamedTuple):
    """File names in lower case. "" stands for one that a macro gives."""

    written: set[str]
    unresolved: set[str]
    macros: str
    """The text of its definitions."""


def _last_parts(names: set[str]) -> set[str]:
    return {name.rpartition("/")[2].lower() for name in names}


def _file_names(text: str) -> set[str]:
    return set(_FILE_NAME.findall(text.lower()))


class ReferenceScope:
    def __init__(self, linker: Linker, flags_of: FlagsOf) -> None:
        self._linker, self._flags_of = linker, flags_of
        self._tree = linker.tree
        self._names: dict[str, _IncludedNames] = {}
        self._naming: dict[str, set[str]] = {}

    def roots(self, function: Function, path: str) -> list[str]:
        """The files to parse, besides the function's own, to see what its name means in `path`."""
        compilers = self.compilers(path) if path in function.unit.sources else self._tree.units_of(path)
        roots = [root for root in compilers if root != function.unit.path]
        found = [
            root for root in roots if self.may_include(root, function.source.path) or self._may_link(function, root)
        ]
        if roots and not found and path not in function.unit.sources:
            # A source file that a test or a unity build includes may be compiled alone too.
            inner = [file for file in self._tree.includers_at_any_depth(path) if file not in roots]
            compiled = [file for file in inner if file.lower().endswith(CUDA_SUFFIXES + HOST_SUFFIXES)]
            found = [file for file in compiled if self._may_link(function, file, needs_prototype=True)]
        return found

    def distinct_roots(self, function: Function, path: str) -> list[str]:
        """One of each kind, where several of `roots` read all that can name the function in the same way."""
        roots = self.roots(function, path)
        if len(roots) <= _MANY_FILES:
            return roots
        naming = self._files_that_can_name(function)

        def kind(root: str) -> object:
            contexts = self._tree.include_contexts(root)
            files = naming if root == path or self._may_have_bodies(root) else naming - {root}
            own = frozenset(item for item in contexts.items() if item[0] in files)
            return (self._flags_of(root), own) if function.source.path in contexts and path in contexts else root

        kinds = {kind(root): root for root in reversed([function.unit.path, *roots])}
        return sorted(set(kinds.values()) - {function.unit.path})

    def _may_have_bodies(self, root: str) -> bool:
        """False for a file that only includes and instantiates."""
        tree = self._tree
        parts = [tree.source(root).skim.code if tree.text(root) else "{"]
        if "{" in parts[0]:
            return True
        macros = [macro for path in tree.closure(root) if tree.text(path) for macro in tree.source(path).skim.macros]
        words: set[str] = set()
        for part in parts:
            fresh = words_in(part) - words
            words |= fresh
            parts += [body for name, body in macros if name in fresh]
        return any("{" in part for part in parts)

    def _files_that_can_name(self, function: Function) -> set[str]:
        """Also through macros, and by pasting tokens."""
        if function.name not in self._naming:
            tree, files = self._tree, set()
            pasting = (macro for path in tree.containing("##") for macro in tree.source(path).skim.macros)
            words = [function.name, *(name for name, rest in pasting if _may_paste(function.name, rest))]
            words += [
                name for name, body in self._flags_of(function.unit.path).macro_bodies.items() if words[0] in body
            ]
            for word in words:
                for path in tree.containing(word):
                    files.add(path)
                    macros = tree.source(path).macro_words
                    words += [name for name, body in macros if word in body and name not in words]
            self._naming[function.name] = files.union(*map(tree.containing, _LIBRARIES_PASTING))
        return self._naming[function.name] | {function.source.path}

    def is_large(self, function: Function) -> bool:
        tree = self._tree
        paths = [path for path in tree.containing(function.name) if not path.lower().endswith(FOREIGN_SUFFIXES)]
        roots = {root for path in paths for root in self.roots(function, path)}
        # A call in another file is resolved by parsing every definition that lies as near to it.
        near = {
            path for root in roots for path in paths if distance(root, path) <= distance(root, function.source.path)
        }
        return len(roots) > _MANY_FILES or sum(self._linker.defines(path, function.name) for path in near) > _MANY_FILES

    def pasting(self, function: Function) -> list[str]:
        """The roots that may declare the function under a name made with `##`, and so never spell it."""
        paths = [] if function.is_internal else self._tree.containing("##")
        found = (
            root
            for path in paths
            if any(_may_declare(function.name, body) for _, body in self._tree.source(path).skim.macros)
            for root in self._tree.units_of(path)
        )
        own = function.unit.path
        return [
            root for root in dict.fromkeys(found) if root != own and not self._linker.are_separate_programs(own, root)
        ]

    def compilers(self, path: str) -> list[str]:
        """The roots that may compile `path`."""
        tree, names = self._tree, [Path(file).name for file in self._tree.includers_at_any_depth(path)]
        naming = [file for name in names for file in tree.naming_in_includes(name)] + tree.naming_in_includes("")
        candidates = {root for file in (path, *naming) for root in tree.units_of(file)}
        candidates -= {root for root in candidates if root.lower().endswith(SCRIPT_SUFFIXES)}
        return [root for root in sorted(candidates) if self.may_include(root, path)]

    def may_include(self, root: str, path: str) -> bool:
        """Also where a flag or a macro decides which file an include line means."""
        tree, flags = self._tree, self._flags_of(root)
        if any(path in tree.closure(file) for file in (root, *flags.forced_includes)):
            return True
        names = {Path(file).name.lower() for file in tree.includers_at_any_depth(path)}
        own = [self._included_names(file) for file in tree.closure(root)]
        if any(names & (each.written if flags.include_dirs else each.unresolved) for each in own):
            return True
        in_macros = map(_file_names, [" ".join(flags.macros), *(each.macros for each in own)])
        return any("" in each.written for each in own) and any(names & each for each in in_macros)

    def _included_names(self, path: str) -> _IncludedNames:
        if path not in self._names:
            source = self._tree.source(path) if self._tree.text(path) else SourceFile(path, "")
            written = {header_name(line.rest) for line in source.skim.lines if line.keyword == "include"}
            unresolved = written - self._tree.includes(path).keys()
            macros = " ".join(
                source.text[line.start : line.end] for line in source.skim.lines if line.keyword == "define"
            )
            self._names[path] = _IncludedNames(_last_parts(written), _last_parts(unresolved), macros)
        return self._names[path]

    def _may_link(self, function: Function, root: str, needs_prototype: bool = False) -> bool:
        if function.is_internal or self._linker.are_separate_programs(function.unit.path, root):
            return False
        if self._has_nearer_twin(function, root):
            return False
        tree = self._tree
        sources = [tree.source(path) for path in tree.closure(root) if function.name in tree.text(path)]
        found = [(source, token) for source in sources for token in function_mentions(source, function.name)]
        own = _parameter_count(function.source, function.source.tokens.at(function.name_span.start))
        heads = [(source, name) for source, name in found if source.tokens.after(name).text in ("(", "<", ")")]
        alike = [head for head in heads if own is None or _parameter_count(*head) in (own, None)]
        defined = sum(opens_a_body(*head) for head in alike)
        if sum(follows_a_type(*head) for head in alike) > defined:
            return True
        if defined or needs_prototype:
            return False
        if any(read_launch(*mention) for mention in found):
            return True
        # Prototypes come in more forms than tokens tell, and from headers that a build generates.
        could_call = any(_could_call(function, *mention) for mention in found)
        return could_call and not self._linker.has_nearer_definition(function, root)

    def _has_nearer_twin(self, function: Function, root: str) -> bool:
        """Whether a copy of the program lies nearer to `root`: it defines the function in the very same words."""
        tree, own = self._tree, distance(root, function.source.path)
        head = function.source.skim.code[function.span.start : function.span.end].partition("{")[0] + "{"
        name = Path(function.source.path).name
        return any(
            Path(path).name == name
            and head in tree.source(path).skim.code
            and not any(self._linker.are_separate_programs(root, other) for other in tree.units_of(path))
            for path in nearer_than(own, root, tree.containing(function.name))
        )


def _could_call(function: Function, source: SourceFile, name: Token) -> bool:
    """Leaves host functions to `outsiders`, and methods to their class, which must declare them."""
    if not function.on_device or function.is_method or source.tokens.after(name, -1).text in (".", "->"):
        return False
    is_cuda = source.path.lower().endswith(CUDA_SUFFIXES) or "__device__" in source.text or "__global__" in source.text
    return function.is_kernel or (is_cuda and source.tokens.after(name).text in ("(", "<"))


def _may_paste(name: str, definition: str) -> bool:
    """`definition` is what follows a macro's name."""
    parameters = {"__VA_ARGS__", *re.findall(r"\w+", definition.partition(")")[0])}
    chains = (re.findall(r"\w+", chain) for chain in _PASTED.findall(definition)) if "##" in definition else ()
    return any(re.fullmatch("".join(".*" if part in parameters else part for part in chain), name) for chain in chains)


def _may_declare(name: str, macro_body: str) -> bool:
    if "##" not in macro_body or not ("__global__" in macro_body or "__device__" in macro_body):
        return False
    starts, ends = re.findall(r"(\w+)\s*##", macro_body), re.findall(r"##\s*(\w+)", macro_body)
    return any(name.startswith(start) for start in starts) or any(name.endswith(end) for end in ends)


def _parameter_count(source: SourceFile, name: Token) -> int | None:
    """In `name(…)` taken as a declaration. None where a macro or a template could change it."""
    tokens = source.tokens
    opener = tokens.after(name)
    inside = tokens.between(opener.end, tokens.partner(opener).start) if opener.text == "(" else None
    if inside is None or any(each.text in ("<", "(", "#", "{") or each.text[1:].isupper() for each in inside):
        return None
    for word in (each for each in inside if each.kind is TokenKind.WORD and each.text not in TYPE_WORDS):
        if tokens.after(word, -1).text in ("(", ",") and tokens.after(word).text in (")", ","):
            return None
    return 1 + sum(token.text == "," for token in inside)
