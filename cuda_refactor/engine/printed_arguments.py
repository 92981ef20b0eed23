"""Withdraws a fix that edits an argument of which a macro makes a string, as the program would print other text."""

import re
from collections.abc import Iterable, Sequence

from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.findings.edit import Edit
from cuda_refactor.project.tree import Tree

_MACRO_TOKEN = re.compile(r"\w+|##|[#?]")
_IS_A_CHECK = re.compile("assert|check|safe|err", re.IGNORECASE)
_REPORTS_A_FAILURE = re.compile("success|err|fail|exit|abort|throw|trap|assert", re.IGNORECASE)


def require_no_printed_argument(tree: Tree, files: Iterable[str], edits: Sequence[Edit]) -> None:
    """`files` are those of one unit."""
    files = [path for path in files if tree.text(path)]
    macros = _printing_macros(tree, files)
    for edit in (edit for edit in edits if edit.span.path in files):
        source = tree.source(edit.span.path)
        for name in (name for macro in sorted(macros) for name in source.tokens.spelling(macro)):
            is_use = source.tokens.after(name, -1).text != "define"
            if is_use and name.start < edit.span.start < source.tokens.partner(source.tokens.after(name)).end:
                raise Obstacle(f"the fix would change the text that `{name.text}` prints", source.span(name))


def _printing_macros(tree: Tree, files: list[str]) -> set[str]:
    """Without the checks, which print an argument only once the program has failed."""
    macros = (macro for path in files for macro in tree.source(path).skim.macros)
    split = ((name, *rest.partition(")")) for name, rest in macros if rest.startswith("("))
    texts = {name: body for name, head, _, body in split if head.strip("( \t") and not _IS_A_CHECK.search(name)}
    bodies = {name: set(_MACRO_TOKEN.findall(text)) for name, text in texts.items()}
    found = {
        name
        for name, body in bodies.items()
        if "#" in body and (body.isdisjoint(("if", "?")) or not _REPORTS_A_FAILURE.search(texts[name]))
    }
    return found | {name for name, body in bodies.items() if not found.isdisjoint(body)}
