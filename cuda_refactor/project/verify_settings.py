"""What the user can choose about verification."""

from dataclasses import dataclass


@dataclass(frozen=True)
class VerifySettings:
    timeout: float = 120
    """Seconds that one run of a program may take."""
