"""Asks the driver for a GPU."""

from cuda_refactor.runtime.runner.machine import find_gpu


def gpu_name() -> str | None:
    gpu = find_gpu()
    return gpu.name if gpu else None
