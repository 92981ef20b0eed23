"""Spreads a run over workers. Each root is analysed alone, and those whose fixes meet in a file again together."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import cast

from cuda_refactor.frontend.parser import Precompiling
from cuda_refactor.project.errors import UserError
from cuda_refactor.project.preamble import Layering, preamble_of
from cuda_refactor.project.settings import Settings
from cuda_refactor.project.shared_headers import SharedHeaders

from .executors import Executor, executor_for
from .grouping import connected
from .headstart import HeaderFolder
from .outcome import AnalysisTask, Outcome
from .processes import Lost
from .result_cache import Answers, ResultCache
from .scope import Part, Scope
from .task_runner import TaskRunner, trees

Progress = Callable[[int, int], None]


class Batch:
    def __init__(
        self,
        scope: Scope,
        settings: Settings,
        working_dir: Path,
        cache: ResultCache,
        headers: HeaderFolder,
        progress: Progress | None,
    ) -> None:
        self._headers = headers
        self.scope, self.settings, self.working_dir = scope, settings, working_dir
        self.cache = cache
        self.answers: list[Answers] = []
        self.is_complete = True
        self._parts = scope.parts(cache.flags.of)
        self._progress = progress or (lambda done, total: None)
        self._done = self._total = 0
        self._resources = ExitStack()

    def run(self) -> list[Outcome]:
        with self._resources:
            outcomes = self._analyse([(part,) for part in self._parts])
            outcomes |= self._analyse([(part,) for part in self._unreached(outcomes)])
            while meeting := _meeting(outcomes):
                for parts in (parts for group in meeting for parts in group):
                    del outcomes[parts]
                outcomes |= self._analyse([sum(group, ()) for group in meeting])
        return list(outcomes.values())

    def _unreached(self, outcomes: dict[tuple[Part, ...], Outcome]) -> list[Part]:
        """Finds other roots for the files whose own root failed, or includes them only in an inactive branch."""
        readers: dict[str, str] = {}
        for (part,), outcome in reversed(outcomes.items()):
            readers.update(dict.fromkeys(outcome.reached, part.root))
        moved: dict[str, list[str]] = {}
        for (part,), outcome in outcomes.items():
            missed = [path for path in part.owned if path not in outcome.reached]
            for path in missed:
                if path in readers or path in self.scope.files:
                    moved.setdefault(readers.get(path, path), []).append(path)
        return [Part(root, tuple(paths)) for root, paths in moved.items()]

    def _analyse(self, groups: list[tuple[Part, ...]]) -> dict[tuple[Part, ...], Outcome]:
        self._total += len(groups)
        outcomes = {}
        for parts, outcome, answers in self._results(groups):
            outcomes[parts] = outcome
            self.answers.append(answers)
            self.is_complete &= outcome.is_complete
            self._done += 1
            self._progress(self._done, self._total)
        return {parts: outcomes[parts] for parts in groups}

    def _results(self, groups: list[tuple[Part, ...]]) -> Iterator[tuple[tuple[Part, ...], Outcome, Answers]]:
        pending = []
        for parts in groups:
            if entry := self.cache.load(parts):
                yield parts, cast(Outcome, entry[0]), entry[1]
            else:
                pending.append(AnalysisTask(parts))
        pending.sort(key=self._size, reverse=True)  # so that no long task is left to run alone at the end
        while pending:
            tasks, pending = pending, []
            for index, output in self._executor.run(self._runner, tasks, self.settings.max_file_seconds):
                task = tasks[index]
                if not isinstance(output, Lost):
                    self._accept(task, *output)
                    yield task.parts, *output
                elif retry := self._without_culprit(task, output):
                    pending.append(retry)
                else:
                    yield task.parts, Outcome.failed(task.parts, self._reason(output)), Answers({}, {})

    def _size(self, task: AnalysisTask) -> int:
        return sum(len(self.scope.tree.text(path)) for part in task.parts for path in part.owned)

    def _accept(self, task: AnalysisTask, outcome: Outcome, answers: Answers) -> None:
        for (kind, path), digest in answers.tree.items():
            if kind == "digest" and digest != self.scope.tree.digest(path):
                where = "is not the same for the Dask workers" if self.settings.scheduler else "changed during the run"
                raise UserError(f"{path} {where}")
        if outcome.is_complete:
            self.cache.store(task.parts, outcome, answers)

    def _without_culprit(self, task: AnalysisTask, lost: Lost) -> AnalysisTask | None:
        known = dict(task.broken)
        roots = (part.root for part in task.parts if part.root not in known)
        culprit = lost.subject if lost.subject and lost.subject not in known else next(roots, None)
        if culprit is None:
            return None
        return replace(task, broken=(*task.broken, (culprit, self._reason(lost))))

    def _reason(self, lost: Lost) -> str:
        if lost.timed_out:
            return f"it took more than {self.settings.max_file_seconds:g} s, which is the limit (max-file-seconds)"
        return "libclang crashed on this file, or ran out of memory"

    @cached_property
    def _executor(self) -> Executor:
        return self._resources.enter_context(executor_for(self.settings))

    @cached_property
    def _runner(self) -> TaskRunner:
        tree, name = self.scope.tree, uuid.uuid4().hex
        trees[name] = tree
        self._resources.callback(trees.pop, name, None)
        roots = [(part.root, self.cache.flags.of(part.root)) for part in self._parts]
        layering = Layering(preamble_of(root, flags, tree).headers for root, flags in roots)
        shared_headers = SharedHeaders.among(roots, tree)
        precompiling = Precompiling(self._headers.ready(), layering, shared_headers)
        return TaskRunner(name, tree.roots, tree.overlay, self.settings, self.working_dir, precompiling)


def _meeting(outcomes: dict[tuple[Part, ...], Outcome]) -> list[list[tuple[Part, ...]]]:
    """The tasks that edit, or have findings in, a file that another edits."""
    edited = {path for outcome in outcomes.values() for path in outcome.edited}

    def files(parts: tuple[Part, ...]) -> set[str]:
        return {*outcomes[parts].edited, *(finding.span.path for finding in outcomes[parts].findings)} & edited

    return [group for group in connected(list(outcomes), files) if len(group) > 1]
