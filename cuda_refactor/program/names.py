"""What the names at file scope mean, in this build and in others."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from cuda_refactor.model.code import Function, Kind, Unit
from cuda_refactor.project.directives import Macro
from cuda_refactor.project.skim import words_in, words_leading_to
from cuda_refactor.project.source import SourceFile, Span
from cuda_refactor.project.tokens import TokenKind, Tokens

from .calls import reachable
from .outline import Outlines

TYPE_WORDS = frozenset(
    {"bool", "char", "short", "int", "long", "float", "double", "signed", "unsigned", "void", "const", "volatile"}
    | {"struct", "class", "typename", "sizeof", "size_t", "ptrdiff_t"}
)
_DECLARERS = frozenset({"typedef", "using", "struct", "class", "union", "enum", "namespace"})
_SPECIALISATION = re.compile(r">\s*(?:struct|class)\s+(\w+)\s*<")
_DECLARER = re.compile(rf"\b(?:{'|'.join(sorted(_DECLARERS))})\b")


def words(text: str) -> list[str]:
    return [token.text for token in Tokens(text).all if token.kind is TokenKind.WORD]


def free_words(text: str) -> list[str]:
    """Without the members of templates, like `type` in `Trait<T>::type`, which no other declaration can hide."""
    tokens = Tokens(text)
    found = (token for token in tokens.all if token.kind is TokenKind.WORD)
    return [each.text for each in found if (tokens.after(each, -2).text, tokens.after(each, -1).text) != (">", "::")]


def substitute(text: str, replacements: dict[str, str]) -> str:
    """Replaces whole words, except members."""
    tokens = Tokens(text)
    for token in reversed(tokens.all):
        if token.text in replacements and tokens.after(token, -1).text not in (".", "->", "::"):
            text = text[: token.start] + replacements[token.text] + text[token.end :]
    return text


def declares_type(function: Function, word: str) -> bool:
    """As a template parameter, or in a declaration that may define a type, an alias or an enumerator."""
    if word in function.template_parameters:
        return True
    code = function.source.skim.code[function.span.start : function.span.end]
    if word in TYPE_WORDS or not any(
        word in _statement_from(code, found.start()) for found in _DECLARER.finditer(code)
    ):
        return False
    statements = (node for node in function.nodes if node.kind is Kind.DECLARATION)
    heads = [[token.text for token in node.tokens] for node in statements if not node.children or "{" in node.text]
    return any(word in head and not _DECLARERS.isdisjoint(head) and not _is_only_aliased(word, head) for head in heads)


def _statement_from(code: str, start: int) -> str:
    """Up to the next semicolon. After a brace or a directive that may not be its end, so all the rest counts."""
    statement = code[start:].partition(";")[0]
    return code[start:] if "{" in statement or "#" in statement else statement


def _is_only_aliased(word: str, statement: list[str]) -> bool:
    """As `Real` is in `typedef Real Sum;` and `using Sum = Real;`."""
    if statement[0] == "using" and statement[2:3] == ["="]:
        return statement[1] != word
    return statement[0] == "typedef" and {"{", "(", "[", ","}.isdisjoint(statement) and statement[-2] != word


def _is_in_its_typedef(name: str, span: Span, named: set[tuple[str, Span]]) -> bool:
    """`typedef struct {…} Point;` declares one thing twice."""
    return any(other == name and around != span and around.covers(span) for other, around in named)


def is_constexpr(function: Function) -> bool:
    return "constexpr" in function.source.skim.code[function.span.start : function.name_span.start].lower()


class _Macros(Mapping[str, list[tuple[SourceFile, Macro]]]):
    """Lexes a header only when one of its macros is looked up."""

    def __init__(self, sources: Iterable[SourceFile]) -> None:
        self._homes: dict[str, list[SourceFile]] = {}
        for source in sources:
            for name in dict(source.skim.macros):
                self._homes.setdefault(name, []).append(source)

    def __getitem__(self, name: str) -> list[tuple[SourceFile, Macro]]:
        return [(source, macro) for source in self._homes[name] for macro in source.directives.by_name.get(name, ())]

    def __contains__(self, name: object) -> bool:
        return name in self._homes

    def __iter__(self) -> Iterator[str]:
        return iter(self._homes)

    def __len__(self) -> int:
        return len(self._homes)


class Names:
    def __init__(self, unit: Unit) -> None:
        self.unit = unit
        self.outlines = Outlines(unit)
        self._known_meanings: dict[str, set[object]] = {}

    @cached_property
    def macros(self) -> Mapping[str, list[tuple[SourceFile, Macro]]]:
        """Every definition of each macro, active or not."""
        return _Macros(self.unit.sources.values())

    @cached_property
    def macro_bodies(self) -> dict[str, list[str]]:
        """Also of those that the command line defines."""
        bodies = {
            name: [" ".join(token.text for token in macro.body) for _, macro in definitions]
            for name, definitions in self.macros.items()
        }
        return bodies | {name: [*bodies.get(name, ()), body] for name, body in self.unit.command_line_macros.items()}

    def expanded_words(self, text: str) -> list[str]:
        """Its words, and those of the macros that it uses."""
        return reachable(words(text), self._words_in_macro)

    def _words_in_macro(self, name: str) -> list[str]:
        tokens = (token for _, macro in self.macros.get(name, ()) for token in macro.body)
        own = [token.text for token in tokens if token.kind is TokenKind.WORD]
        return own + words(self.unit.command_line_macros.get(name, ""))

    @cached_property
    def qualified(self) -> dict[str, str]:
        """The full name of each type and variable whose last part is unique."""
        return {short: named[0][0] for short, named in self._named.items() if len(dict(named)) == 1}

    @cached_property
    def _named(self) -> dict[str, list[tuple[str, Span]]]:
        """The unit's named values, by the last part of their names."""
        found: dict[str, list[tuple[str, Span]]] = {}
        for name, span in self.unit.named_values:
            found.setdefault(name.rpartition("::")[2], []).append((name, span))
        return found

    @cached_property
    def _configurable(self) -> set[str]:
        names = set(self.unit.command_line_macros)
        mentions: dict[str, set[str]] = {}
        for name, definitions in self.macros.items():
            for source, macro in definitions:
                mentions.setdefault(name, set()).update(token.text for token in macro.free_words)
                if len(definitions) > 1 or source.directives.branch_at(macro.name.start) >= 0:
                    names.add(name)
        for full_name, span in self.unit.named_values:
            if home := self.unit.sources.get(span.path):
                name = full_name.rpartition("::")[2]
                mentions.setdefault(name, set()).update(t.text for t in home.tokens.between(span.start, span.end))
                if home.directives.branch_at(span.start) >= 0 or home.directives.branches_within(span.start, span.end):
                    names.add(name)
        for function in filter(is_constexpr, self.unit.functions):
            source, span = function.source, function.span
            mentions.setdefault(function.name, set()).update(words_in(source.skim.code[span.start : span.end]))
            if source.directives.branch_at(span.start) >= 0 or source.directives.branches_within(span.start, span.end):
                names.add(function.name)
        for source, span in ((self.unit.sources[each.path], each) for each in self.unit.inactive):
            names.update(_SPECIALISATION.findall(source.skim.code, span.start, span.end))
        return words_leading_to(names, mentions.items())

    @cached_property
    def _broken(self) -> set[str]:
        """Types and constants whose declarations have an error. Clang makes up their sizes and values."""
        problems = [problem.span for problem in self.unit.problems]
        if not any(span.path for span in problems):
            return set()
        bodies = [function.span for function in self.unit.functions]
        problems = [span for span in problems if span.path and not any(body.covers(span) for body in bodies)]
        names, mentions = set(), {name: set(words(" ".join(own))) for name, own in self.macro_bodies.items()}
        for full_name, span in self.unit.named_values if problems else ():
            if home := self.unit.sources.get(span.path):
                name, code = full_name.rpartition("::")[2], home.skim.code
                mentions.setdefault(name, set()).update(words_in(code[span.start : span.end]))
                start = max(code.rfind(end, 0, span.start) for end in ";{}")  # an enumerator counts on from the last
                statement = span._replace(start=start + 1, end=max(span.end, code.find(";", span.end)))
                names.update([name] if any(map(statement.covers, problems)) else [])
        for span in problems:
            code = self.unit.sources[span.path].skim.code
            names.update(_SPECIALISATION.findall(code, code.rfind(";", 0, span.start) + 1, span.start))
        return words_leading_to(names, mentions.items())

    def is_broken(self, text: str) -> bool:
        return bool(self._broken) and not self._broken.isdisjoint(words(text))

    def is_configurable(self, text: str) -> bool:
        """Whether another `-D`, or a header that is missing, can change what `text` means."""
        return not self._configurable.isdisjoint(words(text)) or self.is_broken(text)

    def _meanings(self, word: str) -> set[object]:
        """Everything in the unit that the word names somewhere."""
        if word not in self._known_meanings:
            named = set(self._named.get(word, ()))
            named -= {(name, span) for name, span in named if _is_in_its_typedef(name, span, named)}
            # A template and its specialisations are one thing.
            found: set[object] = {frozenset(span for other, span in named if other == name) for name, _ in named}
            users = self.outlines.spelling(word)
            if any(word in each.survey.inner_names or (found and declares_type(each, word)) for each in users):
                found.add("inner")
            found.update(source.span(macro.name) for source, macro in self.macros.get(word, ()))
            self._known_meanings[word] = found | ({"undefined"} if self.is_redefined(word) else set())
        return self._known_meanings[word]

    def is_ambiguous(self, word: str) -> bool:
        """Whether the word can mean something else in another function."""
        return len(self._meanings(word)) > 1

    def is_redefined(self, macro: str) -> bool:
        homes = [source.tokens for source, _ in self.macros.get(macro, ())]
        return any(tokens.after(token, -1).text == "undef" for tokens in homes for token in tokens.spelling(macro))

    def means_the_same_in(self, other: "Names", text: str) -> bool:
        """Whether the macros and constants of `text` are the same declarations wherever the other unit writes it."""
        pending = free_words(text)
        for word in pending:
            own, theirs = self._meanings(word), other._meanings(word)
            if text.startswith("::"):
                own, theirs = own - {"inner"}, theirs - {"inner"}
            if self.is_declared(word) and (own != theirs or (len(own) > 1 and not text.startswith("::"))):
                return False
            bodies = (token.text for _, macro in self.macros.get(word, []) for token in macro.free_words)
            pending += [inner for inner in dict.fromkeys(bodies) if inner not in pending]
        return True

    def is_macro(self, word: str) -> bool:
        return word in self.macros or word in self.unit.command_line_macros

    def knows(self, word: str) -> bool:
        return word in TYPE_WORDS or word in self.qualified or self.is_macro(word)

    def is_declared(self, word: str) -> bool:
        """Unlike `knows`, also if several scopes declare it."""
        return self.knows(word) or word in self._named

    def is_declared_twice(self, word: str) -> bool:
        return word in self._named and word not in self.qualified

    def is_taken(self, word: str) -> bool:
        """Whether a new local of this name would clash with a macro or hide something."""
        return self.is_declared(word) or any(function.name == word for function in self.unit.functions)


def without_local_aliases(function: Function, text: str) -> str:
    """A type's text with the function's own `typedef` and `using` names written out, where each has one meaning."""
    aliases = []
    for statement in function.type_declarations:
        tokens = statement.tokens if statement.exact else []
        texts = [token.text for token in tokens]
        if texts[:1] == ["typedef"] and texts[-2].isidentifier() and "*" not in texts:
            aliases.append((texts[-2], function.source.text[tokens[1].start : tokens[-3].end]))
        elif texts[:1] == ["using"] and texts[2:3] == ["="] and "*" not in texts:
            aliases.append((texts[1], function.source.text[tokens[3].start : tokens[-2].end]))
    names = [name for name, _ in aliases]
    for name, meaning in reversed(aliases):
        text = substitute(text, {name: meaning}) if names.count(name) == 1 else text
    return text
