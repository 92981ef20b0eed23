"""Parses files on demand, in worker processes, so that a crash in libclang costs one file."""

import multiprocessing
import os
from collections.abc import Iterable, Mapping
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

from cuda_refactor.frontend.parser import parse, parse_errors
from cuda_refactor.model.code import Problem, Unit
from cuda_refactor.project.errors import UserError
from cuda_refactor.project.flags import ParseFlags, parse_flags, read_database
from cuda_refactor.project.settings import Settings
from cuda_refactor.project.source import SourceFile
from cuda_refactor.project.tree import Tree

_tree: Tree
"""In a worker: the tree of the run that started it."""


def _start_worker(tree: Tree) -> None:
    global _tree
    _tree = tree


def _parse(path: str, flags: ParseFlags, use_cache: bool) -> Unit:
    return parse(path, flags, _tree, use_cache)


def _errors(path: str, flags: ParseFlags, use_cache: bool, overlay: Mapping[str, SourceFile]) -> list[Problem]:
    return parse_errors(path, flags, _tree.with_overlay(overlay), use_cache)


class Units:
    def __init__(self, tree: Tree, settings: Settings, working_dir: Path) -> None:
        self.tree = tree
        self.settings = settings
        self.failures: dict[str, str] = {}
        self._flags = parse_flags(settings.nvcc_flags, working_dir)
        self._database = read_database(str(working_dir / settings.build_dir)) if settings.build_dir else {}
        self._units: dict[str, Unit | None] = {}
        self._queued: dict[str, Future[Unit]] = {}
        self._pool: ProcessPoolExecutor | None = None

    def flags(self, path: str) -> ParseFlags:
        return self._database.get(path, ParseFlags()) + self._flags

    def _workers(self) -> ProcessPoolExecutor:
        if self._pool is None:
            # Forking spares callers of the Python API the `__main__` guard that spawning needs.
            method = "fork" if "fork" in multiprocessing.get_all_start_methods() else None
            jobs = self.settings.jobs or min(os.cpu_count() or 1, 8)
            self._pool = ProcessPoolExecutor(jobs, multiprocessing.get_context(method), _start_worker, (self.tree,))
        return self._pool

    def close(self) -> None:
        if self._pool is not None:
            self._pool.shutdown(cancel_futures=True)
        self._pool = None
        self._queued.clear()

    def prefetch(self, paths: Iterable[str]) -> None:
        for path in paths:
            if path not in self._units and path not in self._queued:
                try:
                    self._queued[path] = self._workers().submit(_parse, path, self.flags(path), self.settings.use_cache)
                except BrokenProcessPool:
                    self.close()

    def load(self, path: str) -> Unit | None:
        if path not in self._units:
            self._units[path] = self._load(path)
        return self._units[path]

    def _load(self, path: str) -> Unit | None:
        for _ in range(3):  # a crash also breaks the work on other files, so this one gets tries on its own
            self.prefetch([path])
            try:
                if path in self._queued:
                    return self._require_same_text(self._queued.pop(path).result())
            except UserError as error:
                self.failures[path] = str(error)
                return None
            except BrokenProcessPool:
                self.close()
            except Exception as error:  # one file must not stop the others
                self.failures[path] = f"internal error while reading the file: {error!r}"
                return None
        self.failures[path] = "libclang crashed on this file"
        return None

    def _require_same_text(self, unit: Unit) -> Unit:
        for path, source in unit.sources.items():
            if self.tree.source(path).text != source.text:
                raise UserError(f"{path} changed while it was being analysed")
        return unit

    def errors_with(self, paths: list[str], overlay: Mapping[str, SourceFile]) -> list[list[Problem]]:
        """The errors in each file once `overlay` has replaced part of the tree."""
        try:
            arguments = [(path, self.flags(path), self.settings.use_cache, overlay) for path in paths]
            return [job.result() for job in [self._workers().submit(_errors, *each) for each in arguments]]
        except BrokenProcessPool as error:
            self.close()
            raise UserError("libclang crashed on the patched text") from error
