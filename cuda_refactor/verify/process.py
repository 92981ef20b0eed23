"""Runs a command that may hang."""

import contextlib
import os
import signal
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from cuda_refactor.project.errors import UserError


@dataclass(frozen=True)
class Outcome:
    status: int | None
    """None if it ran out of time."""
    stdout: bytes
    stderr: bytes


def run(command: list[str], folder: Path, seconds: float) -> Outcome:
    """With stdin closed. The command's children end with it."""
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        try:
            process = subprocess.Popen(
                command, cwd=folder, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, start_new_session=True
            )
        except OSError as error:
            raise UserError(f"cannot run {command[0]}: {error.strerror}") from error
        try:
            status: int | None = process.wait(seconds)
        except subprocess.TimeoutExpired:
            status = None
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        stdout.seek(0)
        stderr.seek(0)
        return Outcome(status, stdout.read(), stderr.read())
