"""SARIF 2.1.0, for code-scanning services and viewers."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from urllib.parse import quote

from cuda_refactor.engine.result import FileState, Patch, Result
from cuda_refactor.engine.rules import installed_rules, rule_page
from cuda_refactor.findings.finding import Finding, Rule, Status
from cuda_refactor.patch.diff import FileChange, LineMatcher, split_lines
from cuda_refactor.project.folders import search_root
from cuda_refactor.project.source import Span, decodes, readable
from cuda_refactor.version import VERSION

from .fingerprints import line_hash
from .json_report import Fields
from .places import obstacle_elsewhere
from .wording import by_rule, explanation, one_line, printable

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_LEVELS = {Status.REPAIR: "error", Status.SAFE: "warning", Status.REVIEW: "warning", Status.DECLINED: "note"}
_FILE_LEVELS = {FileState.FAILED: "error", FileState.PARTIAL: "warning", FileState.OK: "note"}
_BASE = "SRCROOT"


def findings_log(result: Result, properties: Mapping[Span, Fields] | None = None) -> Fields:
    """`properties` adds to those of the finding at each span."""
    fixes = {patch.findings[0].span: _fixes(result, patch) for patch in result.patches if patch.findings}
    alike: Counter[str] = Counter()
    results = []
    for finding in result.findings:
        identity, source = _identity(result, finding), result.tree.source(finding.span.path)
        alike[identity] += 1
        results.append(
            {
                "ruleId": finding.rule,
                "level": _LEVELS[finding.status],
                "message": message(explanation(finding)),
                "locations": [{**_at(result, finding.span), "logicalLocations": [_function(finding)]}],
                **_related(result, finding),
                "partialFingerprints": {
                    "primaryLocationLineHash": line_hash(source, source.line_number(finding.span.start)),
                    "site/v1": f"{identity}:{alike[identity]}",
                },
                **fixes.get(finding.span, {}),
                "properties": {"status": finding.status.value, **(properties or {}).get(finding.span, {})},
            }
        )
    rules = [
        {
            "id": rule.name,
            "shortDescription": {"text": rule.summary},
            "fullDescription": {"text": _description(rule)},
            "help": {"text": f"{rule.summary}\nMore: cuda-refactor explain {rule.name}", "markdown": rule_page(rule)},
        }
        for rule in installed_rules().values()
    ]
    return log(result, rules, results)


def _description(rule: Rule) -> str:
    """The first paragraph of its page. GitHub takes at most 1,024 characters."""
    paragraphs = (text for text in re.split(r"\n\s*\n", rule_page(rule)) if text.strip() and text[0] != "#")
    return " ".join(next(paragraphs, rule.summary).split())[:1024]


def log(result: Result, rules: Iterable[Fields], results: Iterable[Fields]) -> Fields:
    notifications = [
        {
            "level": _FILE_LEVELS[file.state],
            "message": message("\n".join(map(printable, file.problems))),
            "locations": [whole_file(result, file.path)],
        }
        for file in result.files
        if file.problems
    ]
    run = {
        "tool": {"driver": {"name": "cuda-refactor", "version": VERSION, "rules": list(rules)}},
        "originalUriBaseIds": {_BASE: {"uri": _top(result).as_uri().removesuffix("/") + "/"}},
        "columnKind": "unicodeCodePoints",
        "invocations": [{"executionSuccessful": not result.has_failures, "toolExecutionNotifications": notifications}],
        "results": list(results),
    }
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}


def message(text: str) -> Fields:
    """In SARIF's plain text, `{0}` is a placeholder and `[text](target)` a link; quoted code is neither."""
    return {"text": text.replace("{", "{{").replace("}", "}}").replace("](", "] (")}


def whole_file(result: Result, path: str) -> Fields:
    return {"physicalLocation": {"artifactLocation": _artifact(result, path)}}


def _artifact(result: Result, path: str) -> Fields:
    if not Path(path).is_relative_to(_top(result)):
        return {"uri": Path(path).as_uri()}
    return {"uri": quote(os.fsencode(Path(path).relative_to(_top(result)).as_posix())), "uriBaseId": _BASE}


def _top(result: Result) -> Path:
    """Where paths start: at the repository that was analysed, or with several, at that of the working directory."""
    roots = result.tree.roots
    return roots[0] if len(roots) == 1 else search_root(result.working_dir, result.working_dir)


def _at(result: Result, span: Span) -> Fields:
    source = result.tree.source(span.path)
    region = {
        "startLine": source.line_number(span.start),
        "startColumn": source.column(span.start),
        "endLine": source.line_number(span.end),
        "endColumn": source.column(span.end),
    }
    return {"physicalLocation": {"artifactLocation": _artifact(result, span.path), "region": region}}


def _function(finding: Finding) -> Fields:
    return {"name": readable(finding.function), "kind": "function"}


def _related(result: Result, finding: Finding) -> Fields:
    if not (obstacle := obstacle_elsewhere(finding)):
        return {}
    return {"relatedLocations": [{**_at(result, obstacle), "message": message(one_line(finding.reason))}]}


def _identity(result: Result, finding: Finding) -> str:
    """Stays the same when lines are added above the finding, so that a service does not report it anew."""
    line = one_line(result.tree.source(finding.span.path).line(finding.span.start))
    key = (finding.rule, os.path.relpath(finding.span.path, _top(result)), finding.function, line)
    return hashlib.sha256(ascii(key).encode()).hexdigest()[:32]


def _fixes(result: Result, patch: Patch) -> Fields:
    """A fix in SARIF cannot create a file, and its text is Unicode with lines that also end at a lone CR."""
    if result.needs_support(patch) or not all(_is_plain_text(change.before or b"") for change in patch.changes):
        return {}
    changes = [
        {"artifactLocation": _artifact(result, change.path), "replacements": _replacements(change)}
        for change in patch.changes
    ]
    return {"fixes": [{"description": message(f"Fix {by_rule(patch.findings)}"), "artifactChanges": changes}]}


def _is_plain_text(data: bytes) -> bool:
    return decodes(data.decode("latin-1"), "utf-8") and data.count(b"\r") == data.count(b"\r\n")


def _replacements(change: FileChange) -> list[Fields]:
    before, after = (
        [line.decode("utf-8-sig") for line in split_lines(data)] for data in (change.before or b"", change.after)
    )

    def place(line: int) -> tuple[int, int]:
        is_past_open_end = line == len(before) and not before[-1].endswith("\n")
        return (line, len(before[-1]) + 1) if is_past_open_end else (line + 1, 1)

    keys = ("startLine", "startColumn", "endLine", "endColumn")
    return [
        {
            "deletedRegion": dict(zip(keys, (*place(start), *place(end)), strict=True)),
            "insertedContent": {"text": "".join(after[new_start:new_end])},
        }
        for tag, start, end, new_start, new_end in LineMatcher(before, after).get_opcodes()
        if tag != "equal"
    ]
