"""Adds statements before a launch, such as variables for its expressions where one with effects is needed twice."""

import re

from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.findings.edit import Edit, insert
from cuda_refactor.program.launches import LaunchSyntax
from cuda_refactor.project.source import Span
from cuda_refactor.project.tokens import NO_TOKEN, Token, TokenKind

_CHECKS_A_STATUS = re.compile(r"check|chk|call|try|assert|err|throw", re.IGNORECASE)


def checked_statement(syntax: LaunchSyntax) -> Span:
    """The launch with what takes its status, as in `CHECK(…)`, `cudaError_t status = …` or `return …`."""
    source, tokens = syntax.source, syntax.source.tokens
    first, after = tokens.before(syntax.whole.start), tokens.at(syntax.whole.end)
    if (
        syntax.config
        and first.text == "("
        and after.text == ")"
        and _CHECKS_A_STATUS.search(tokens.after(first, -1).text)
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
    elif before.text in (";", "{", "}") and before.directive < 0 and not (needs_scope or _can_be_jumped_over(syntax)):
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


def _is_statement(syntax: LaunchSyntax) -> bool:
    tokens, body = syntax.source.tokens, syntax.macro.body if syntax.macro else ()
    before, after = tokens.before(syntax.whole.start), tokens.at(syntax.whole.end)
    is_whole_macro = bool(body) and (body[0].start, body[-1].end) == syntax.whole[1:]
    starts = before.text in (";", "{", "}", ")", ":", "else") or before.directive >= 0
    return is_whole_macro or (after.text == ";" and starts)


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
