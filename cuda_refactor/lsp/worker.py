"""The child process that analyses. It may crash or hang, and the server then starts another."""

import os
import pickle
import queue
import signal
import sys
import threading
import traceback
from typing import BinaryIO

from cuda_refactor.engine.processes import collect_rarely
from cuda_refactor.engine.session.sessions import Sessions
from cuda_refactor.project.errors import UserError
from cuda_refactor.project.resources import peak_bytes

from .messages import LENGTH, Event, FixRequest, InspectRequest, Reply, Request, VerifyRequest, frame

_LAST_SECONDS = 1.5
"""To clean up once the server has gone. Within libclang no signal handler runs, so it may never happen."""


class _Interrupted(BaseException):
    """Not an `Exception`, which the engine would take for a fault in a rule."""


class _Worker:
    def __init__(self, replies: BinaryIO) -> None:
        self._replies = replies
        self._inbox: queue.Queue[tuple[int, Request[object] | None]] = queue.Queue()
        self._sessions = Sessions(self._checkpoint)
        self._number, self._has_said_so = 0, False

    def listen(self, requests: BinaryIO) -> None:
        while len(head := requests.read(LENGTH.size)) == LENGTH.size:
            (size,) = LENGTH.unpack(head)
            if len(body := requests.read(size)) == size:
                self._inbox.put(pickle.loads(body))
        last_resort = threading.Timer(_LAST_SECONDS, os._exit, [1])
        last_resort.daemon = True
        last_resort.start()
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)

    def _checkpoint(self, is_indexing: bool = False) -> None:
        if not self._inbox.empty():
            raise _Interrupted
        if is_indexing and not self._has_said_so:
            self._has_said_so = True
            self._reply(Event.PROGRESS, "indexing")

    def serve(self) -> None:
        while True:
            number, request = self._inbox.get()
            if request and self._inbox.empty():
                self._take(number, request)

    def _reply(self, event: Event, value: object = None) -> None:
        self._replies.write(frame(Reply(self._number, event, value, peak_bytes())))
        self._replies.flush()

    def _take(self, number: int, request: Request[object]) -> None:
        self._number, self._has_said_so = number, False
        self._reply(Event.STARTED)
        try:
            self._reply(Event.ANSWERED, self._answer(request))
        except _Interrupted:
            pass
        except UserError as error:
            self._reply(Event.FAILED, str(error))
        except Exception as error:  # one text must not end the analysis of the next
            traceback.print_exc()
            self._sessions = Sessions(self._checkpoint)
            self._reply(Event.FAILED, f"internal error: {error!r}")

    def _answer(self, request: Request[object]) -> object:
        context = request.context
        self._sessions.update(context.buffers, context.folders, context.disk_revision)
        if isinstance(request, InspectRequest):
            return self._sessions.inspect(request.path, request.must_settle)
        if isinstance(request, FixRequest):
            return self._sessions.of(request.path).rewrites(request.path, request.sites)
        assert isinstance(request, VerifyRequest)
        from cuda_refactor.verify.verifier import verify_result  # most workers never need it

        self._reply(Event.PROGRESS, "making the fix")
        result = self._sessions.of(request.path).result(request.path, request.sites)
        return verify_result(result, progress=lambda stage: self._reply(Event.PROGRESS, stage))


def main() -> None:
    # Whatever a library or a child prints or reads must stay off the channel.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    collect_rarely()
    worker = _Worker(replies)
    threading.Thread(target=worker.listen, args=[requests], daemon=True).start()
    try:
        worker.serve()
    except BrokenPipeError:
        os._exit(0)


if __name__ == "__main__":
    main()
