"""Runs tasks on Dask distributed. Each still gets a process that may crash, so that Dask's worker does not."""

import logging
import multiprocessing
import pickle
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import Any

from cuda_refactor.project.errors import UserError
from cuda_refactor.version import VERSION

from .processes import Lost, Output, ProcessPool, Task

_SECONDS_TO_CONNECT = 10
_SECONDS_FOR_A_WORKER = 60
_thread = threading.local()


@dataclass(frozen=True)
class _Call:
    payload: bytes
    """The function and its task. Pickled here, so that only the isolated process imports what they need."""
    time_limit: float | None
    version: str = VERSION

    def run(self) -> object:
        if self.version != VERSION:
            raise UserError(f"a Dask worker has cuda-refactor {VERSION}, and this is {self.version}")
        if not hasattr(_thread, "pool"):
            multiprocessing.current_process().daemon = False  # Dask's workers are daemons, which may have no children
            _thread.pool = ProcessPool(1, "spawn")  # forking a process that has threads is not safe
        [(_, output)] = _thread.pool.run(_unpack_and_run, [self.payload], self.time_limit)
        return output


def _unpack_and_run(payload: bytes) -> object:
    function, task = pickle.loads(payload)
    return function(task)


class Cluster:
    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError as error:
            raise UserError("--scheduler needs Dask: install cuda-refactor with its `dask` extra") from error
        logging.getLogger("distributed").setLevel(logging.CRITICAL)
        self._dask: Any = distributed
        self._address = address
        try:
            # A client that fails on the address itself takes 20 s to be destroyed.
            distributed.comm.addressing.get_address_host_port(address)
            self._client = self._dask.Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
        except (OSError, ValueError, NotImplementedError) as error:
            raise UserError(f"cannot reach the Dask scheduler at {address}: {error}") from error

    def run(
        self,
        function: Callable[[Task], Output],
        tasks: Sequence[Task],
        time_limit: float | None = None,
        needs_gpu: bool = False,
    ) -> Iterator[tuple[int, Output | Lost]]:
        if not tasks:
            return
        self._require_workers(needs_gpu)
        options = {"pure": False, "resources": {"GPU": 1} if needs_gpu else None}
        calls = [_Call(pickle.dumps((function, task)), time_limit) for task in tasks]
        futures = {future: index for index, future in enumerate(self._client.map(_Call.run, calls, **options))}
        for future in self._dask.as_completed(futures, loop=self._client.loop):
            try:
                yield futures[future], future.result()
            except self._dask.KilledWorker:
                yield futures[future], Lost(False, None)
            except (ImportError, CancelledError, OSError) as error:
                raise UserError(f"the Dask cluster at {self._address} could not run a task: {error!r}") from error
            future.release()

    def _require_workers(self, needs_gpu: bool) -> None:
        try:
            self._client.wait_for_workers(1, timeout=_SECONDS_FOR_A_WORKER)
        except OSError as error:
            raise UserError(f"the Dask scheduler at {self._address} has no workers") from error
        workers = self._client.scheduler_info(n_workers=-1)["workers"].values()
        if needs_gpu and not any(worker["resources"].get("GPU") for worker in workers):
            raise UserError("no Dask worker has a GPU: start one with --resources GPU=1")

    def close(self) -> None:
        self._client.close()
