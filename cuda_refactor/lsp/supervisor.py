"""Keeps a worker process, and replaces it when it crashes, hangs or has grown too large."""

import asyncio
import contextlib
import pickle
import sys
from collections.abc import Callable
from typing import cast

from cuda_refactor.project.errors import UserError

from .messages import LENGTH, Answer, Event, Reply, Request, frame

_SHORTEST_LIFE = 100
"""A worker that outgrows its memory in fewer answers than this needs it: a new one would do no better."""
_GRACE_SECONDS = 2


class _Lost(Exception):
    """The worker has gone, perhaps through no fault of this request."""


class _Process:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self.process = process
        self.answers = 0
        self._replies: asyncio.Queue[Reply | None] = asyncio.Queue()
        self._reader = asyncio.create_task(self._read())

    async def _read(self) -> None:
        """In a task of its own, so that a cancelled request never leaves half a message behind."""
        assert self.process.stdout
        with contextlib.suppress(asyncio.IncompleteReadError):
            while True:
                (size,) = LENGTH.unpack(await self.process.stdout.readexactly(LENGTH.size))
                self._replies.put_nowait(pickle.loads(await self.process.stdout.readexactly(size)))
        self._replies.put_nowait(None)

    def send(self, number: int, request: object) -> None:
        """Any message interrupts the work in hand."""
        if self.process.stdin and not self.process.stdin.is_closing():
            self.process.stdin.write(frame((number, request)))

    async def reply_to(self, number: int) -> Reply:
        while reply := await self._replies.get():
            if reply.number == number:
                return reply
        raise _Lost

    async def end(self) -> None:
        """Closing its input lets a worker end the compilers and programs that it has started."""
        assert self.process.stdin
        self.process.stdin.close()
        try:
            await asyncio.wait_for(self.process.wait(), _GRACE_SECONDS)
        except TimeoutError:
            with contextlib.suppress(ProcessLookupError):
                self.process.kill()
            await self.process.wait()


class Supervisor:
    """`patience` is how long abandoned work may hold up a request, and `limit` how long that may then take."""

    def __init__(self, patience: float = 20, limit: float | None = 120, memory_bytes: int = 1 << 30) -> None:
        self._patience, self._limit, self._memory_bytes = patience, limit, memory_bytes
        self._worker: _Process | None = None
        self._turn = asyncio.Lock()
        self._number = 0
        self._ending: set[asyncio.Task[None]] = set()
        self._starting: asyncio.Task[None] | None = None

    async def ask(self, request: Request[Answer], progress: Callable[[str], None] | None = None) -> Answer:
        """Raises `UserError` if there is no answer. Cancelling the call interrupts the work."""
        async with self._turn:
            for _ in range(2):
                try:
                    return cast(Answer, await self._exchange(await self.started(), request, progress))
                except _Lost:
                    self._retire()
            raise UserError("the analysis crashed on this text")

    async def started(self) -> _Process:
        while self._worker is None:
            if self._starting is None or self._starting.done():
                self._starting = asyncio.create_task(self._start())
            await asyncio.shield(self._starting)
        return self._worker

    async def _start(self) -> None:
        # -P keeps the working directory, which is the analysed project, off the import path.
        command = [sys.executable, "-P", "-m", f"{__package__}.worker"]
        try:
            pipe = asyncio.subprocess.PIPE
            self._worker = _Process(await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe))
        except OSError as error:
            raise UserError(f"cannot start the analysis: {error}") from error

    async def _exchange(self, worker: _Process, request: object, progress: Callable[[str], None] | None) -> object:
        self._number += 1
        worker.send(self._number, request)
        try:
            await self._taken_up(worker)
            async with asyncio.timeout(self._limit):
                while (reply := await worker.reply_to(self._number)).event is Event.PROGRESS:
                    if progress:
                        progress(str(reply.value))
        except asyncio.CancelledError:
            worker.send(self._number, None)
            raise
        except TimeoutError:
            self._retire()
            raise UserError(f"the analysis did not end within {self._limit:g} seconds") from None
        self._weigh(worker, reply.peak_bytes)
        if reply.event is Event.FAILED:
            raise UserError(reply.value)
        return reply.value

    async def _taken_up(self, worker: _Process) -> None:
        try:
            async with asyncio.timeout(self._patience):
                await worker.reply_to(self._number)
        except TimeoutError:
            self._patience *= 2  # or a project that is merely slow would never get an answer
            raise _Lost from None

    def _weigh(self, worker: _Process, peak_bytes: int) -> None:
        worker.answers += 1
        if peak_bytes > self._memory_bytes and worker.answers < _SHORTEST_LIFE:
            self._memory_bytes = 2 * peak_bytes
        elif peak_bytes > self._memory_bytes:
            self._retire()

    def _retire(self) -> None:
        if self._worker:
            ending = asyncio.create_task(self._worker.end())
            self._ending.add(ending)
            ending.add_done_callback(self._ending.discard)
        self._worker = None

    async def close(self) -> None:
        if self._starting:
            await asyncio.wait([self._starting])
        self._retire()
        await asyncio.gather(*self._ending)
