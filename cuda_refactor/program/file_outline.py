"""What the text of some files shows before they are parsed. It errs towards seeing too much."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from cuda_refactor.project.bodies import Item, top_level_items
from cuda_refactor.project.skim import words_in, words_leading_to
from cuda_refactor.project.source import SourceFile, per_source
from cuda_refactor.project.tree import Tree

from .outline import Outline, macro_bodies, outline_of

_MAY_MEAN_DEVICE = re.compile(r"__\w+__|[A-Z0-9]*_[A-Z0-9_]+|constexpr")
"""CUDA's qualifiers, and whatever looks like a library's macro for them."""
_NEVER_MEANS_DEVICE = {"__host__", "__restrict__", "__restrict", "__inline__", "__inline", "__forceinline__"}
_LIBRARY_QUALIFIER = re.compile(r"\w*_(?:HOST_?)?DEVICE(?:_FUNC|_INLINE|__)?")
_CALLED = re.compile(r"\b(\w+)\s*(?:<[^()]*>\s*|(?<=operator)[^\w(]+)?\(")
_FUNCTION_HEAD = re.compile(r"\)\s*(?:(?:const|noexcept|override)\s*)*$")
_END_OF_HEAD = 200
_PARENTHESES = re.compile(r"\([^()]*\)")


class FileOutline:
    def __init__(
        self, checked: Sequence[tuple[SourceFile, Item]], root: str, tree: Tree, defined: Mapping[str, str]
    ) -> None:
        """`checked` is what rules would look at in the unit of `root`. `defined` comes from `-D`."""
        self._tree = tree
        sources = [tree.source(path) for path in tree.closure(root) if tree.text(path)]
        self.sources = sources
        self._checked = checked
        self._macros = macro_bodies(sources, defined)
        self._macro_words = [macro for source in sources for macro in source.macro_words]
        self._macro_words += [(name, frozenset(words_in(body))) for name, body in defined.items()]
        for alias in (alias for source in sources for alias in _array_aliases(source)):
            self._macros[alias] = f"{self._macros.get(alias, '')} auto {alias}[]"

    @cached_property
    def code(self) -> Outline:
        """All of it, for host and device."""
        return outline_of("\n".join(item.text(source.skim) for source, item in self._checked), self._macros)

    @cached_property
    def device_functions(self) -> list[Outline]:
        """Each function that may be device code or hold some. A macro's use counts if it can define one."""
        found = []
        for source, item in self._checked:
            head = item.head(source.skim)
            if item.brace == item.end and self._macros.keys().isdisjoint(words_in(head)) and not _may_be_a_macro(head):
                continue
            outline = outline_of(item.text(source.skim), self._macros)
            may_define = "(" in outline.code if "{" in outline.code else bool(_unknown_macros(head, self._macros))
            if may_define and (
                outline.may_spell("__device__", "__global__") or self._may_be_on_device(head or outline.code)
            ):
                found.append(outline)
        return found

    def _may_be_on_device(self, head: str) -> bool:
        outline = outline_of(head, self._macros)
        return self._has_qualifier(outline) or not self._device_prototypes.isdisjoint(outline.words)

    def _has_qualifier(self, head: Outline) -> bool:
        words = head.words - self._macros.keys() - _NEVER_MEANS_DEVICE
        return head.pastes or any(map(_MAY_MEAN_DEVICE.fullmatch, words))

    @property
    def may_call_other_files(self) -> bool:
        """Whether it declares a kernel or a device function that a file outside the unit may define."""
        own = {source.path for source in self.sources}
        return any(not own.issuperset(self._tree.containing(name)) for name in sorted(self._device_prototypes))

    @cached_property
    def _device_prototypes(self) -> set[str]:
        """The names of functions that may be declared for the device without a body."""
        words = {word for source in self.sources for word in _device_words(source)}
        qualifiers = words_leading_to(words - self._macros.keys() | {"__device__", "__global__"}, self._macro_words)
        sources = (source for source in self.sources if not qualifiers.isdisjoint(source.words))
        texts = (text for source in sources for text in _declarations(source)[1])
        on_device = (outline_of(text, self._macros) for text in texts if not qualifiers.isdisjoint(words_in(text)))
        names = {name for outline in on_device for name in _CALLED.findall(outline.code)}
        return {name for name in names if name not in self._macros and not name.endswith("__")}

    @cached_property
    def variables(self) -> set[str]:
        """Among them are the names of all variables outside functions."""
        words = set[str]().union(*(_declarations(source)[0] for source in self.sources))
        return words | outline_of(" ".join(words & self._macros.keys()), self._macros).words


def _unknown_macros(head: str, macros: Mapping[str, str]) -> list[str]:
    return [name for name in _CALLED.findall(head) if name.isupper() and name not in macros]


@per_source
def _device_words(source: SourceFile) -> list[str]:
    """Such as `_CCCL_HOST_DEVICE`, which a library may define."""
    return [word for word in source.words if _LIBRARY_QUALIFIER.fullmatch(word)]


@per_source
def items_of(source: SourceFile) -> list[Item]:
    return top_level_items(source.skim)


@per_source
def _declarations(source: SourceFile) -> tuple[set[str], list[str]]:
    """The words that may name a variable, and the text of what may be a prototype."""
    words: set[str] = set()
    prototypes = []
    for item in items_of(source):
        head = item.head(source.skim)
        if item.brace < item.end and _FUNCTION_HEAD.search(head[-_END_OF_HEAD:]) and not _may_be_a_macro(head):
            continue
        text = head if head.rstrip().endswith("=") else source.skim.without_directives[item.start : item.end]
        if not item.in_class or "static" in text:
            words |= words_in(text if "(*" in text or _may_be_a_macro(text) else _without_parentheses(text))
        if "(" in text:
            prototypes.append(text)
    return words, prototypes


def _may_be_a_macro(text: str) -> bool:
    return any(name.isupper() for name in _CALLED.findall(text))


def _without_parentheses(text: str) -> str:
    count = 1
    while count:
        text, count = _PARENTHESES.subn(" ", text)
    return text


@per_source
def _array_aliases(source: SourceFile) -> list[str]:
    return list(_aliases(source.skim.code))


def _aliases(code: str) -> Iterator[str]:
    for declaration in re.findall(r"(?:typedef(?<!\wtypedef)|using(?<!\wusing))\b[^;{]*;", code):
        if "[" in declaration:
            yield from re.findall(r"(\w+)\s*(?:\)\s*)?[\[=,]", declaration)
