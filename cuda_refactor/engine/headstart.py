"""Precompiles CUDA's headers while the rules load and the tree is read. No worker could start without them."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from threading import Thread

from cuda_refactor.frontend.precompiled import precompiled
from cuda_refactor.frontend.standards import first_choice
from cuda_refactor.project import cache
from cuda_refactor.project.errors import UserError
from cuda_refactor.project.flags import ParseFlags
from cuda_refactor.project.preamble import Preamble
from cuda_refactor.project.settings import Settings


class HeaderFolder:
    def __init__(self, path: Path | None, flags: ParseFlags | None) -> None:
        self._path = path
        self._thread = Thread(target=self._prepare, args=(flags,))
        self._thread.start()

    def _prepare(self, flags: ParseFlags | None) -> None:
        with suppress(UserError):  # the workers meet it too, and report it for each file
            if flags and self._path:
                precompiled(self._path, first_choice(flags.standard), flags, (), Preamble(), rebuild=False)

    def ready(self) -> Path | None:
        """Call it before forking. None if there is no folder to write to."""
        self._thread.join()
        return self._path


@contextmanager
def header_folder(settings: Settings, flags: ParseFlags | None) -> Iterator[HeaderFolder]:
    """In the cache, or else just for this run. `flags` are those of a file that is about to be parsed."""
    with ExitStack() as stack:
        path = cache.usable_folder("headers") if settings.use_cache else None
        with suppress(OSError):
            path = path or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="cuda-refactor-")))
        folder = HeaderFolder(path, None if settings.scheduler else flags)
        stack.callback(folder.ready)
        yield folder
