"""Tells from its text that no rule can find anything in a file, so that it need not be parsed."""

from cuda_refactor.frontend.switches import is_all_conditional
from cuda_refactor.program.file_outline import FileOutline, items_of
from cuda_refactor.project.bodies import Item
from cuda_refactor.project.disk import header_name
from cuda_refactor.project.embedded.paths import is_virtual
from cuda_refactor.project.preamble import is_costly_header
from cuda_refactor.project.source import SourceFile

from .analyser import Analyser
from .outcome import Outcome
from .result import FileReport, FileState
from .scope import Part

_QUICK_BYTES = 100_000


def outcome_without_parsing(analyser: Analyser, part: Part) -> Outcome | None:
    """None if the file must be parsed. That includes one with a missing header, which could hide a site in a macro."""
    tree = analyser.program.tree
    if part.is_named or is_virtual(part.root):
        return None
    sources = [tree.source(path) for path in tree.closure(part.root) if tree.text(path)]
    owned = list(map(tree.source, part.owned))
    if _is_quick_to_parse(sources) or any(map(_may_get_a_note, owned)):
        return None
    checked = [(source, item) for source in owned for item in items_of(source)]
    shared = map(tree.source, part.shared)
    checked += [(source, item) for source in shared for item in items_of(source) if _is_conditional(source, item)]
    outline = FileOutline(checked, part.root, tree, analyser.units.flags_of(part.root).macro_bodies)
    if any(rule.concerns_file(outline) for rule in analyser.rules):
        return None
    read = analyser.units.files_read(part.root)
    if read is None or not read.issuperset(part.owned):
        return None
    return Outcome(reports=tuple(FileReport(path, FileState.OK) for path in part.owned), reached=frozenset(read))


def _is_quick_to_parse(sources: list[SourceFile]) -> bool:
    """Then parsing costs no more than this look, and also reports the file's errors."""
    names = (header_name(line.rest) for source in sources for line in source.skim.includes)
    return sum(len(source.text) for source in sources) < _QUICK_BYTES and not any(map(is_costly_header, names))


def _may_get_a_note(source: SourceFile) -> bool:
    """About a comment for the tool, or about an `#if` that leaves out all the device code."""
    return "cuda-refactor" in source.text or is_all_conditional(source)


def _is_conditional(source: SourceFile, item: Item) -> bool:
    lines = source.skim.lines_between(item.start, item.end)
    return (
        source.skim.is_conditional(item.start)
        or any(line.is_conditional for line in lines)
        or source.skim.is_conditional(item.end - 1)
    )
