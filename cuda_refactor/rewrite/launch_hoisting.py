"""Adds statements before a launch, such as variables for its expressions where one with effects is needed twice."""

from itertools import takewhile

from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.findings.edit import Edit, insert
from cuda_refactor.program.launches import LaunchSyntax
from cuda_refactor.program.names import Names
from cuda_refactor.project.directives import Macro
from cuda_refactor.project.source import Span
from cuda_refactor.project.tokens import NO_TOKEN, Token, TokenKind, Tokens

_BEFORE_A_STATUS = {"do", "{", "(", "if", "switch", "=", "==", "!=", "::"}
_NO_LOOP = (["while", "(", "0", ")"], ["while", "(", "false", ")"])


def checked_statement(syntax: LaunchSyntax, names: Names) -> Span:
    """The launch with what takes its status, as in `CHECK(…)`, `cudaError_t status = …` or `return …`."""
    source, tokens = syntax.source, syntax.source.tokens
    first, after = tokens.before(syntax.whole.start), tokens.at(syntax.whole.end)
    if (
        syntax.config
        and (first.text, after.text) == ("(", ")")
        and _starts_with_argument(names, tokens.after(first, -1).text)
    ):
        return source.span(tokens.after(first, -1), after)
    if not syntax.config or first.text not in ("=", "return"):
        return syntax.whole
    while (
        (word := tokens.after(first, -1)).kind is TokenKind.WORD
        and word.text not in ("else", "do")
        and word.directive < 0
    ):
        first = word
    is_in_parentheses = tokens.enclosing(first).text == "("
    return syntax.whole if is_in_parentheses or first.text == "=" else syntax.whole._replace(start=first.start)


def _starts_with_argument(names: Names, name: str) -> bool:
    """Whether `name(x)` evaluates `x` before it does anything else, and only once."""
    macros = [macro for _, macro in names.macros.get(name, ())]
    return all(_expands_once_and_first(names, each) for each in macros) if macros else name in names.unit.function_names


def _expands_once_and_first(names: Names, macro: Macro) -> bool:
    words = [token.text for token in macro.body]
    evaluated = [at for at, word in enumerate(words) if (word,) == macro.parameters and words[at - 1 : at] != ["#"]]
    if len(evaluated) != 1 or {"for", "goto"} & set(words) or ("while" in words and words[-4:] not in _NO_LOOP):
        return False
    return all(
        word in _BEFORE_A_STATUS or (word.isidentifier() and word != "while" and not names.is_macro(word))
        for word in words[: evaluated[0]]
    )


def edits_before(syntax: LaunchSyntax, lines: list[str], needs_scope: bool) -> list[Edit]:
    """With `needs_scope`, what `lines` declare must end with the launch."""
    source, tokens = syntax.source, syntax.source.tokens
    before, after = tokens.before(syntax.whole.start), tokens.at(syntax.whole.end)
    body = syntax.macro.body if syntax.macro else ()
    if body and (body[0].start, body[-1].end) == syntax.whole[1:]:
        opening, closing, end = f"do {{ {' '.join(lines)} ", "; } while (0)", syntax.whole.end
    elif not _is_statement(syntax):
        remedy = "compute its arguments into variables first, and launch in a statement of its own"
        raise Obstacle("the launch needs a statement before it, but is part of an expression", syntax.kernel, remedy)
    elif _declares(syntax) or (
        before.text in (";", "{", "}") and before.directive < 0 and not (needs_scope or _can_be_jumped_over(syntax))
    ):
        space = "\n" + source.indentation(syntax.whole.start) if source.starts_line(syntax.whole.start) else " "
        return [insert(source.path, syntax.whole.start, "".join(line + space for line in lines))]
    elif syntax.macro or source.text[after.end : source.line_end(after.end)].strip():
        opening, closing, end = f"{{ {' '.join(lines)} ", " }", after.end
        if body and after is body[-1]:
            opening, closing = f"do {opening}", " } while (0);"
    else:
        is_controlled = before.text in (")", "else") and before.directive < 0
        gap = Span(source.path, before.end, syntax.whole.start)
        indent = source.indentation(_controlling(syntax).start if is_controlled else syntax.whole.start)
        inner = "\n" + indent + ("\t" if "\t" in indent else "    ")
        opening, closing, end = "{" + inner + inner.join(lines) + inner, f"\n{indent}}}", after.end
        if is_controlled and not source.slice(gap).strip():
            return [Edit(gap, f" {opening}"), insert(source.path, end, closing)]
    return [insert(source.path, syntax.whole.start, opening), insert(source.path, end, closing)]


def _controlling(syntax: LaunchSyntax) -> Token:
    """The `else`, or the parenthesis after the `if` or the loop's keyword, whose body the launch is."""
    before = syntax.source.tokens.before(syntax.whole.start)
    return syntax.source.tokens.partner(before) if before.text == ")" else before


def _declares(syntax: LaunchSyntax) -> bool:
    """As in `cudaError_t status = …`, whose variable braces would hide."""
    tokens = syntax.source.tokens.between(syntax.whole.start, syntax.whole.end)
    words = list(takewhile(lambda token: token.kind is TokenKind.WORD, tokens))
    return len(words) > 1 and tokens[len(words)].text == "="


def _is_statement(syntax: LaunchSyntax) -> bool:
    """By tokens, as nothing parses the edit of a launch in an inactive branch."""
    tokens = syntax.source.tokens
    first, after = tokens.at(syntax.whole.start), tokens.at(syntax.whole.end)
    return after.text == ";" and _ends_before_statement(tokens, tokens.preceding(first))


def _ends_before_statement(tokens: Tokens, last: Token) -> bool:
    if last.text == ")":  # of an `if`, a loop or a macro for one, unlike `(void)`
        head = tokens.preceding(tokens.partner(last))
        return head.kind is TokenKind.WORD and head.text not in ("else", "do", "return")
    if last.text == ":":  # of a label, unlike `?:`
        while (last := tokens.preceding(last)).text not in ("?", ";", "{", "}", ""):
            pass
        return last.text != "?"
    return last.text in (";", "{", "}", "else", "do") or tokens.after(last, -1).text == "define"


def _can_be_jumped_over(syntax: LaunchSyntax) -> bool:
    """No jump may pass a declaration, so one must not be followed by a label in its block."""
    tokens = syntax.source.tokens
    token = tokens.at(syntax.whole.end)
    while token is not NO_TOKEN and token.text != "}":
        is_label = tokens.after(token).text == ":" and tokens.after(token, -1).text in (";", "}")
        if is_label or token.text == "case":
            return True
        token = tokens.after(tokens.partner(token) if token.text == "{" else token)
    return False
