"""Where tasks run: in local processes, or on a Dask cluster."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Protocol

from cuda_refactor.project.settings import Settings

from .processes import Lost, Output, ProcessPool, Task

_MAX_DEFAULT_JOBS = 16


class Executor(Protocol):
    def run(
        self,
        function: Callable[[Task], Output],
        tasks: Sequence[Task],
        time_limit: float | None = None,
        needs_gpu: bool = False,
    ) -> Iterator[tuple[int, Output | Lost]]:
        """Each task's position and result, as they finish. Raises what `function` raises. All must pickle."""

    def close(self) -> None: ...


@contextmanager
def executor_for(settings: Settings) -> Iterator[Executor]:
    executor: Executor
    if settings.scheduler:
        from .cluster import Cluster

        executor = Cluster(settings.scheduler)
    else:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        executor = ProcessPool(settings.jobs or min(cores, _MAX_DEFAULT_JOBS))
    with closing(executor):
        yield executor
