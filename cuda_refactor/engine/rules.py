"""Finds the installed rules."""

import inspect
import os
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path

from cuda_refactor.findings.finding import Rule
from cuda_refactor.project.errors import UserError
from cuda_refactor.project.settings import Settings


@cache
def _entry_points() -> list[EntryPoint]:
    return list(entry_points(group="cuda_refactor.transforms"))


def rule_modules() -> list[str]:
    """Without importing them."""
    return [point.module for point in _entry_points()]


def _loaded(point: EntryPoint) -> Rule:
    """Names the package at fault, as one that is broken stops every command."""
    origin = f"the rule {point.name!r} ({point.value})"
    remedy = f"mend or uninstall the package {point.dist.name if point.dist else point.module}"
    try:
        rule = point.load()
    except Exception as error:
        if os.environ.get("CUDA_REFACTOR_DEBUG"):
            raise
        raise UserError(f"{origin} does not load: {error!r}; {remedy}. CUDA_REFACTOR_DEBUG=1 shows where") from error
    if not isinstance(rule, Rule):
        raise UserError(f"{origin} is a {type(rule).__name__}, and must be a Rule; {remedy}")
    return rule


@cache
def installed_rules() -> dict[str, Rule]:
    rules = list(map(_loaded, _entry_points()))
    if not rules:
        raise UserError("no rules are installed: install the package with pip instead of running it from its folder")
    return {rule.name: rule for rule in sorted(rules, key=lambda rule: (rule.rank, rule.name))}


def rule_named(name: str) -> Rule:
    if name not in installed_rules():
        raise UserError(f"there is no rule {name!r}; the rules are {', '.join(sorted(installed_rules()))}")
    return installed_rules()[name]


def selected_rules(settings: Settings) -> list[Rule]:
    selected, ignored = list(map(rule_named, settings.select)), list(map(rule_named, settings.ignore))
    selected = selected or [rule for rule in installed_rules().values() if rule.is_default]
    return [rule for rule in installed_rules().values() if rule in selected and rule not in ignored]


def rule_page(rule: Rule) -> str:
    page = Path(inspect.getfile(rule.check)).with_name("README.md")
    return page.read_text(encoding="utf-8") if page.is_file() else f"# {rule.name}\n\n{rule.summary}\n"
