"""The command "verify this fix". It has a worker of its own, so that diagnostics go on meanwhile."""

import asyncio
import contextlib
import uuid
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any

from lsprotocol import types
from pygls.capabilities import get_capability
from pygls.lsp.server import LanguageServer

from cuda_refactor.project.errors import UserError
from cuda_refactor.verify.judgement import Judgement, Verdict, overall

from .messages import VerifyRequest
from .supervisor import Supervisor

_LEVELS = {Verdict.DIFFERENT: types.MessageType.Error, Verdict.INCONCLUSIVE: types.MessageType.Warning}


async def verify_fix(server: LanguageServer, request: VerifyRequest, token: types.ProgressToken | None) -> Any:
    """Shows the verdicts to the user, and returns them as `verify --format json` has them."""
    worker = Supervisor(limit=None)  # builds and runs have limits of their own
    try:
        async with _progress(server, token) as report:
            judgements = await worker.ask(request, report)
    except UserError as error:
        judgements = [Judgement(Path(request.path).name, Verdict.INCONCLUSIVE, str(error))]
    finally:
        await worker.close()
    verdict = overall(judgements)
    message = "\n".join(map(_summary, judgements)) or f"{verdict}: no program uses this fix"
    server.window_show_message(types.ShowMessageParams(_LEVELS.get(verdict, types.MessageType.Info), message))
    return {"version": 1, "verdict": verdict.value, "programs": [each.as_json() for each in judgements]}


def _summary(judgement: Judgement) -> str:
    speeds = [f"{each.kernel} runs at {each.speedup:.3g}x its old speed" for each in judgement.kernels if each.speedup]
    warnings = [warning for each in judgement.kernels for warning in each.warnings]
    return "; ".join([f"{judgement.program}: {judgement.verdict}: {judgement.cause}", *speeds, *warnings])


@contextlib.asynccontextmanager
async def _progress(server: LanguageServer, token: types.ProgressToken | None) -> AsyncIterator[Callable[[str], None]]:
    """Its cancel button cancels the task that it is used in."""
    progress, task = server.work_done_progress, asyncio.current_task()
    if token is None and get_capability(server.client_capabilities, "window.work_done_progress"):
        token = str(uuid.uuid4())
        await progress.create_async(token)
    if token is None or task is None:
        yield lambda _: None
        return
    progress.begin(token, types.WorkDoneProgressBegin("Verifying the fix", cancellable=True))
    progress.tokens[token].add_done_callback(lambda _: task.cancel())
    try:
        yield lambda text: progress.report(token, types.WorkDoneProgressReport(message=text))
    finally:
        del progress.tokens[token]
        progress.end(token, types.WorkDoneProgressEnd())
