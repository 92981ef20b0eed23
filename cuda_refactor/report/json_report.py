"""Findings for programs. docs/configuration.md describes the format."""

import json
from typing import Any, TypedDict

from cuda_refactor.engine.result import Result
from cuda_refactor.findings.finding import Finding
from cuda_refactor.project.source import Span, readable

FORMAT_VERSION = 1
Fields = dict[str, Any]


class Location(TypedDict):
    path: str
    line: int
    column: int


def as_json(report: Fields) -> str:
    return json.dumps(report, indent=2)


def location(result: Result, span: Span) -> Location:
    """The path is relative to the working directory. Lines and columns count from 1, columns in characters."""
    source = result.tree.source(span.path)
    return {
        "path": result.relative(span.path),
        "line": source.line_number(span.start),
        "column": source.column(span.start),
    }


def finding_fields(result: Result, finding: Finding) -> Fields:
    fields: Fields = {"rule": finding.rule, "status": finding.status.value, **location(result, finding.span)}
    fields |= {"function": readable(finding.function), "message": readable(finding.message)}
    fields |= {name: readable(text) for name, text in (("reason", finding.reason), ("help", finding.remedy)) if text}
    if finding.obstacle:
        fields["obstacle"] = location(result, finding.obstacle)
    return fields


def findings_report(result: Result) -> Fields:
    files = [
        {"path": result.relative(file.path), "state": file.state.value, "problems": list(file.problems)}
        for file in result.files
    ]
    findings = [finding_fields(result, finding) for finding in result.findings]
    return {"version": FORMAT_VERSION, "findings": findings, "files": files}
