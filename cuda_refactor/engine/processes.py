"""A pool of processes in which a crash or a hang costs one task. The standard library's pools lose them all."""

import faulthandler
import gc
import multiprocessing
import signal
import traceback
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar, cast

from cuda_refactor.project.resources import peak_bytes

Task = TypeVar("Task")
Output = TypeVar("Output")
_MAX_GROWTH_BYTES = 400 << 20
"""A worker that has grown more is replaced: neither Clang nor Python gives much memory back."""


@dataclass(frozen=True)
class Lost:
    """In place of the result of a task whose process died."""

    timed_out: bool
    subject: str | None
    """What the task last said that it was `working_on`."""


class _InWorker:
    connection: Connection | None = None
    time_limit: float = 0
    subject: str | None = None


def _announce(subject: str | None, seconds: float) -> float:
    _InWorker.subject = subject
    if _InWorker.connection is None:
        return 0
    _InWorker.connection.send(("subject", subject, False))
    return _set_alarm(seconds)


def _set_alarm(seconds: float) -> float:
    """Returns what was left. The signal ends the process, also inside libclang and after the parent is gone."""
    return signal.setitimer(signal.ITIMER_REAL, min(seconds, 1e8))[0] if hasattr(signal, "setitimer") else 0


@contextmanager
def working_on(subject: str) -> Iterator[None]:
    """Names what is to blame if the process dies now. It has a time limit of its own, while the outer one's waits."""
    outer = _InWorker.subject
    left = _announce(subject, _InWorker.time_limit)
    try:
        yield
    finally:
        _announce(outer, left)


def _serve(connection: Connection, inherited: list[Connection]) -> None:
    for other in inherited:  # else no worker would notice that the parent has died
        other.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    signal.signal(signal.SIGTERM, _leave)
    if hasattr(signal, "SIGALRM"):
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
    faulthandler.disable()  # the parent reports a crash in its own words
    collect_rarely()
    _InWorker.connection = connection
    function: Callable[[object], object] = repr
    limit = peak_bytes() + _MAX_GROWTH_BYTES
    with suppress(EOFError, BrokenPipeError, ConnectionResetError):
        while True:
            new_function, task, _InWorker.time_limit = connection.recv()
            function = new_function or function
            _set_alarm(_InWorker.time_limit)
            try:
                reply = "result", function(task)
            except Exception as error:
                error.add_note(f"In a worker: {traceback.format_exc()}")  # pickling drops the traceback
                reply = "error", error
            _set_alarm(0)
            connection.send((*reply, peak_bytes() > limit))


def collect_rarely() -> None:
    gc.freeze()
    gc.set_threshold(200_000, 10, 10)  # by default a third of the time goes to scanning tokens and nodes


def _leave(*_: object) -> None:
    raise SystemExit(1)  # lets a task end the programs that it started


class _Worker:
    def __init__(self, method: str, others: list[Connection]) -> None:
        context: Any = multiprocessing.get_context(method)
        self.connection, theirs = context.Pipe()
        inherited = [*others, self.connection] if method == "fork" else []
        self.process = context.Process(target=_serve, args=(theirs, inherited), daemon=True)
        self.process.start()
        theirs.close()
        self.function: object = None
        self.task: int | None = None
        self.subject: str | None = None


class ProcessPool:
    def __init__(self, size: int, method: str | None = None) -> None:
        self._size = size
        # Forking spares callers of the Python API the `__main__` guard that spawning needs.
        self._method = method or ("fork" if "fork" in multiprocessing.get_all_start_methods() else "spawn")
        self._workers: dict[Connection, _Worker] = {}

    def run(
        self,
        function: Callable[[Task], Output],
        tasks: Sequence[Task],
        time_limit: float | None = None,
        needs_gpu: bool = False,
    ) -> Iterator[tuple[int, Output | Lost]]:
        waiting = deque(range(len(tasks)))
        size = 1 if needs_gpu else self._size  # programs that share a GPU spoil each other's times
        while True:
            while waiting and len(self._busy()) < size:
                self._assign(function, waiting[0], tasks[waiting.popleft()], time_limit)
            if not self._busy():
                return
            for connection in wait(self._busy()):
                yield from self._receive(self._workers[cast(Connection, connection)])

    def _busy(self) -> list[Connection]:
        return [connection for connection, worker in self._workers.items() if worker.task is not None]

    def _assign(self, function: object, index: int, task: object, time_limit: float | None) -> None:
        worker = next((worker for worker in self._workers.values() if worker.task is None), None)
        if worker is None:
            worker = _Worker(self._method, list(self._workers))
            self._workers[worker.connection] = worker
        with suppress(OSError):  # a worker that has died shows as such when it is read
            worker.connection.send((None if worker.function is function else function, task, time_limit or 0))
        worker.function, worker.task, worker.subject = function, index, None

    def _receive(self, worker: _Worker) -> Iterator[tuple[int, Any]]:
        try:
            kind, value, is_spent = worker.connection.recv()
        except (EOFError, OSError):
            worker.process.join()
            timed_out = -worker.process.exitcode == getattr(signal, "SIGALRM", None)
            kind, value, is_spent = "result", Lost(timed_out, worker.subject), True
        if kind == "subject":
            worker.subject = value
            return
        if is_spent:
            self._end(worker)
        index, worker.task = cast(int, worker.task), None
        if kind == "error":
            raise value
        yield index, value

    def _end(self, worker: _Worker) -> None:
        worker.process.kill()
        worker.process.join()
        worker.connection.close()
        del self._workers[worker.connection]

    def close(self) -> None:
        busy = [self._workers[connection].process for connection in self._busy()]
        for process in busy:
            process.terminate()
        for process in busy:
            process.join(2)
        for worker in list(self._workers.values()):
            self._end(worker)
