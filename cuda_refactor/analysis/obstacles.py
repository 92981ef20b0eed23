"""Why an analysis or a rewrite cannot go on."""

from cuda_refactor.model.code import Node
from cuda_refactor.project.source import Span


class Obstacle(Exception):
    def __init__(self, reason: str, where: Node | Span | None = None, remedy: str = "") -> None:
        super().__init__(reason)
        self.reason = reason
        self.span = where.span if isinstance(where, Node) else where
        self.remedy = remedy


class Inapplicable(Obstacle):
    """The site is one for another rule, whose reason matters more if that declines too."""


class Doubt(Obstacle):
    """It makes a fix `review`. The reason is what that fix then assumes."""
