"""The three things that a rule makes: findings, their fixes, and the edits in those."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import StrEnum

from cuda_refactor.analysis.obstacles import Inapplicable, Obstacle
from cuda_refactor.model.code import Function, Node
from cuda_refactor.program.file_outline import FileOutline
from cuda_refactor.program.program import Program
from cuda_refactor.project.source import Span

from .edit import Edit
from .requests import Request


class Status(StrEnum):
    SAFE = "safe"
    REPAIR = "repair"
    REVIEW = "review"
    DECLINED = "declined"


@dataclass(frozen=True, eq=False)
class Fix:
    """Applied whole or not at all. Findings that must change together share one."""

    edits: tuple[Edit, ...] = ()
    requests: tuple[Request, ...] = ()
    assumptions: frozenset[str] = frozenset()
    """The doubts that arose when it was composed with other fixes, and that made it `review`."""


@dataclass(frozen=True)
class Finding:
    rule: str
    status: Status
    span: Span
    """Also names the site: of several findings with one span, the best is kept."""
    function: str
    message: str
    reason: str = ""
    obstacle: Span | None = None
    remedy: str = ""
    fix: Fix | None = None
    is_inapplicable: bool = False
    yields_to: str = ""
    """A rule of a higher rank whose fix is better at this site, if it has one."""

    def assuming(self, doubt: str, fix: Fix) -> "Finding":
        return replace(self, status=Status.REVIEW, reason="; ".join(filter(None, [self.reason, doubt])), fix=fix)

    def declined(self, obstacle: Obstacle) -> "Finding":
        return replace(
            self,
            status=Status.DECLINED,
            message=self.message.replace(" can be ", " could be ").partition("; ")[0] if self.fix else self.message,
            fix=None,
            reason=obstacle.reason,
            obstacle=obstacle.span,
            remedy=obstacle.remedy,
            is_inapplicable=isinstance(obstacle, Inapplicable),
        )


@dataclass(frozen=True)
class Rule:
    """The entry-point group `cuda_refactor.transforms` names these. The page is the README.md beside `check`."""

    name: str
    summary: str
    check: Callable[[Program, Function], Iterable[Finding]]
    rank: int = 0
    """Where rules compete for a site, the lowest rank wins."""
    concerns: Callable[[Program, Function], bool] = lambda program, function: True
    """A quick look at the function's text. `check`, which costs the lowering of its body, runs only if it holds."""
    is_default: bool = True
    """If not, only measuring shows whether its fixes help, so it runs only when selected or under `tune`."""
    concerns_file: Callable[[FileOutline], bool] = lambda file: True
    """The same for a file's text. A file that concerns no rule is not parsed."""


def fixable(
    rule: str, at: Node, message: str, fix: Fix, doubts: Iterable[str | None] = (), repairs: str | None = None
) -> Finding:
    """`doubts` are assumptions, which make it `review`. `repairs` says what is wrong with the original."""
    assumptions = [doubt for doubt in dict.fromkeys(doubts) if doubt]
    status = Status.REVIEW if assumptions else Status.REPAIR if repairs else Status.SAFE
    reason = "; ".join(filter(None, [repairs, *assumptions]))
    return Finding(rule, status, at.span, at.function.name, message, reason, fix=fix)


def declined(rule: str, at: Node, message: str, obstacle: Obstacle) -> Finding:
    return Finding(rule, Status.DECLINED, at.span, at.function.name, message).declined(obstacle)
