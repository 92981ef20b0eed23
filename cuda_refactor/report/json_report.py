"""Findings for programs. docs/usage.md describes the format."""

import json
from typing import Any

from cuda_refactor.engine.analyse import Result
from cuda_refactor.findings.finding import Finding
from cuda_refactor.project.source import Span, readable

FORMAT_VERSION = 1


def location(result: Result, span: Span) -> dict[str, Any]:
    source = result.tree.source(span.path)
    return {
        "path": result.relative(span.path),
        "line": source.line_number(span.start),
        "column": source.column(span.start),
    }


def _finding(result: Result, finding: Finding) -> dict[str, Any]:
    fields = {"rule": finding.rule, "status": finding.status.value, **location(result, finding.span)}
    fields |= {"function": readable(finding.function), "message": readable(finding.message)}
    fields |= {name: readable(text) for name, text in (("reason", finding.reason), ("help", finding.remedy)) if text}
    if finding.obstacle:
        fields["obstacle"] = location(result, finding.obstacle)
    return fields


def findings_as_json(result: Result) -> str:
    files = [
        {"path": result.relative(file.path), "state": file.state.value, "problems": list(file.problems)}
        for file in result.files
    ]
    findings = [_finding(result, finding) for finding in result.findings]
    return json.dumps({"version": FORMAT_VERSION, "findings": findings, "files": files}, indent=2)
