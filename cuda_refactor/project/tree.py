"""The source tree around the given paths. It can note what it is asked, which is all that a result depends on."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, wraps
from pathlib import Path
from typing import Any, TypeVar, cast

from . import cache
from .disk import Disk, header_name, included_names, mentions
from .embedded.model import Contents, EmbeddedFile
from .embedded.paths import can_embed, host_path, is_virtual
from .embedded.reading import contents_of
from .errors import UserError
from .folders import CUDA_SUFFIXES, HEADER_SUFFIXES, HOST_SUFFIXES, stamp
from .gitignore import GitIgnore
from .include_contexts import include_contexts
from .source import SourceFile, Span

Question = tuple[str, str]
"""The name of a method of `Tree`, and its argument."""
Answer = TypeVar("Answer")
_MAIN = re.compile(r"main\b(?<!\wmain)\s*\([^;{}]{0,500}\)\s*(?:try\s*)?\{")
_RENAMES_MAIN = re.compile(r"define\s+main\b")


def _question(method: "Callable[[Tree, str], Answer]") -> "Callable[[Tree, str], Answer]":
    """Remembers the answer, and notes the question unless it only serves another."""

    @wraps(method)
    def ask(tree: "Tree", argument: str) -> Answer:
        question = method.__name__, argument
        if tree._asked is not None:
            tree._asked.add(question)
        if question not in tree._answers:
            asked, tree._asked = tree._asked, None
            try:
                tree._answers[question] = method(tree, argument)
            finally:
                tree._asked = asked
        return cast(Answer, tree._answers[question])

    return ask


class Tree:
    """Reads each file once. `overlay` replaces or adds files without touching the disk."""

    def __init__(
        self, roots: tuple[Path, ...], overlay: Mapping[str, SourceFile] | None = None, use_cache: bool = False
    ) -> None:
        """With `use_cache`, the index of names is kept in the cache folder."""
        self.roots = roots
        self.overlay = dict(overlay or {})
        self._disk = Disk(roots, use_cache)
        self._gitignore = GitIgnore(roots)
        self._answers: dict[Question, Any] = {}
        self._asked: set[Question] | None = None

    def with_overlay(self, overlay: Mapping[str, SourceFile]) -> "Tree":
        """Shares what is known of the disk, so it costs only as much as the overlay."""
        tree = Tree(self.roots, {**self.overlay, **overlay})
        tree._disk, tree._gitignore = self._disk, self._gitignore
        return tree

    @contextmanager
    def noting(self, earlier: set[Question] | None = None) -> Iterator[set[Question]]:
        self._asked = set() if earlier is None else earlier
        try:
            yield self._asked
        finally:
            self._disk.forget_tokens({path for kind, path in self._asked if kind == "digest"})
            self._asked = None

    def answer(self, question: Question) -> object:
        return getattr(self, question[0])(question[1])

    def source(self, path: str) -> SourceFile:
        if self._asked is not None:
            self._asked.add(("digest", path))
        if is_virtual(path) and path not in self.overlay and (file := self.embedded(path)):
            return file.source
        return self.overlay.get(path) or self._disk.source(path)

    def contents(self, path: str) -> Contents:
        """The CUDA that a Python file or a notebook holds."""
        return contents_of(self.source(path)) if can_embed(path) and self.text(path) else Contents()

    def embedded(self, path: str) -> EmbeddedFile | None:
        return self.contents(host_path(path)).files.get(path) if is_virtual(path) else None

    def host_span(self, span: Span) -> Span:
        """Where a span is in the file on disk."""
        file = self.embedded(span.path)
        return file.host_span(span.start, span.end) if file else span

    def is_python_launch(self, span: Span) -> bool:
        file = self.embedded(span.path)
        return file is not None and file.is_in_a_stub(span.start)

    def is_standalone(self, path: str) -> bool:
        """A string or a cell that is compiled alone, and linked with nothing."""
        file = self.embedded(path)
        return file is not None and not file.written_name

    @cached_property
    def _unsaved(self) -> dict[str, SourceFile]:
        """The files that the disk's indexes do not know: virtual ones, and those of the overlay."""
        hosts = {*self._disk.hosts, *filter(can_embed, self.overlay)}
        found = (file for host in sorted(hosts) for file in self.contents(host).files.values())
        return {file.path: file.source for file in found} | self.overlay

    def text(self, path: str) -> str:
        try:
            return self.source(path).text
        except UserError:
            return ""

    def digest(self, path: str) -> str:
        try:
            return self.source(path).digest
        except UserError as error:
            return str(error)

    @cached_property
    def files(self) -> list[str]:
        return sorted({*self._disk.files, *map(host_path, self.overlay)})

    def whole_digest(self, _: str) -> str:
        return cache.digest([(path, self.digest(path), self._disk.links_to(path)) for path in self.files])

    @_question
    def is_ignored(self, path: str) -> bool:
        """By a `.gitignore`."""
        return self._gitignore.lists(host_path(path))

    @_question
    def stamp(self, path: str) -> tuple[int, int] | None:
        """Size and time of a file that is not the user's, such as a system header. None if there is none."""
        return stamp(path)

    @_question
    def containing(self, word: str) -> list[str]:
        saved = [path for path in self._disk.containing(word) if path not in self.overlay]
        return sorted(saved + [path for path, source in self._unsaved.items() if mentions(source.text, word)])

    @_question
    def defines_main(self, path: str) -> bool:
        return bool(self._mains(path))

    @_question
    def mains(self, _: str) -> list[str]:
        """The files that define `main`."""
        compiled = (path for path in self.containing("main") if path.lower().endswith(CUDA_SUFFIXES + HOST_SUFFIXES))
        return [path for path in compiled if self.defines_main(path) and not self.is_standalone(path)]

    @_question
    def is_in_repository(self, path: str) -> bool:
        return any(Path(path).is_relative_to(root) and (root / ".git").exists() for root in self.roots)

    @_question
    def always_defines_main(self, path: str) -> bool:
        """A file whose `main` stands under `#if` can be part of another program."""
        return not all(map(self.source(path).skim.is_conditional, self._mains(path))) if self.text(path) else False

    def _mains(self, path: str) -> list[int]:
        code = self.source(path).skim.code if "main" in self.text(path) else ""
        starts = [] if _RENAMES_MAIN.search(code) else [match.start() for match in _MAIN.finditer(code)]
        at_file_scope = (start for start in starts if code.count("{", 0, start) <= code.count("}", 0, start))
        return [start for start in at_file_scope if not code[:start].rstrip().endswith("::")]

    @_question
    def includes(self, path: str) -> dict[str, str]:
        """Each include line's name, with the nearest file of the tree that it can mean."""
        if self.embedded(path):
            source, contents = self.source(path), self.contents(host_path(path))
            cells = {
                name: contents.written_as(name, path) for name in (header_name(i.rest) for i in source.skim.includes)
            }
            on_disk = self._disk.resolve_includes(SourceFile(host_path(path), source.text), self.overlay)
            return on_disk | {name: cell for name, cell in cells.items() if cell}
        if path in self.overlay or (self._has_new_files and self.text(path)):
            return self._disk.resolve_includes(self.source(path), self.overlay)
        return self._disk.includes(path)

    @cached_property
    def _has_new_files(self) -> bool:
        return not all(self._disk.text(host_path(path)) for path in self.overlay)

    @_question
    def closure(self, path: str) -> list[str]:
        """`path` and every file of the tree that it includes, in any `#if` branch."""
        return _reachable(path, lambda file: list(self.includes(file).values()))

    @_question
    def include_contexts(self, root: str) -> dict[str, str]:
        """By header. Roots with the same flags and the same context for a header parse it alike."""
        return include_contexts(self, root)

    @_question
    def include_dirs(self, path: str) -> tuple[str, ...]:
        """The folders that a build of `path` must have on its include path."""
        folders = {
            included[: -len(name) - 1]: None
            for file in self.closure(path)
            for name, included in self.includes(file).items()
            if included.lower().endswith("/" + name.lower()) and not name.startswith("/")
        }
        return (*folders, str(Path(host_path(path)).parent)) if is_virtual(path) else tuple(folders)

    @_question
    def includers(self, path: str) -> list[str]:
        saved = [file for file in self._disk.includers(path) if file not in self.overlay]
        return sorted(saved + [file for file in self._unsaved if path in self.includes(file).values()])

    @_question
    def includers_at_any_depth(self, path: str) -> list[str]:
        """`path` comes first."""
        return _reachable(path, self.includers)

    @_question
    def naming_in_includes(self, name: str) -> list[str]:
        """The files with an include line that ends in this file name; for "", those in which a macro gives it."""
        saved = (path for path in self._disk.naming(name.lower()) if path not in self.overlay)
        unsaved = (path for path, source in self._unsaved.items() if name.lower() in included_names(source))
        return sorted({*saved, *unsaved})

    @_question
    def links_to(self, path: str) -> list[str]:
        """Its other names in the tree: symbolic links, and hard links."""
        return self._disk.links_to(path)

    @_question
    def units_of(self, path: str) -> list[str]:
        """The files to parse in order to see `path` as the compiler does."""
        outermost = [file for file in self.includers_at_any_depth(path) if not self.includers(file)]
        compiled = sorted(file for file in outermost if file.lower().endswith(CUDA_SUFFIXES + HOST_SUFFIXES))
        # Even a header that nothing compiles may rely on what the header around it has declared.
        return compiled or [file for file in outermost if file.lower().endswith(HEADER_SUFFIXES)][:1] or [path]


def _reachable(start: str, neighbours: Callable[[str], list[str]]) -> list[str]:
    found, seen = [start], {start}
    for current in found:
        fresh = [file for file in dict.fromkeys(neighbours(current)) if file not in seen]
        seen.update(fresh)
        found += fresh
    return found
