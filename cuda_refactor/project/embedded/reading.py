"""What a Python file or a notebook holds. Each text is read once."""

from pathlib import PurePosixPath
from weakref import WeakKeyDictionary

from cuda_refactor.project.skim import has_kernel
from cuda_refactor.project.source import SourceFile

from .compilers import LOADER_WORDS
from .model import Contents
from .notebook import read_notebook
from .paths import virtual_path
from .python import ScriptReader
from .script import Script

_known: WeakKeyDictionary[SourceFile, Contents] = WeakKeyDictionary()


def may_hold_cuda(text: str) -> bool:
    if "__global__" in text or ("%%" in text and ("<<<" in text or "__device__" in text)):
        return True
    return ".cu" in text and ".read" in text and bool(LOADER_WORDS.search(text))


def contents_of(host: SourceFile) -> Contents:
    if host not in _known:
        try:
            _known[host] = _read(host)
        except RecursionError:
            _known[host] = Contents(skipped=("its kernels were skipped, because its code is nested too deeply",))
    return _known[host]


def _read(host: SourceFile) -> Contents:
    if not may_hold_cuda(host.text):
        return Contents()
    if host.path.lower().endswith(".ipynb"):
        return read_notebook(host)
    try:
        script = Script(host.text, host.lexable)
    except SyntaxError as error:
        reason = f"its kernels were skipped, because Python cannot parse its line {error.lineno}: {error.msg}"
        return Contents(skipped=(reason,) if has_kernel(host.text) else ())
    reader = ScriptReader(script, host.with_text(host.text))  # a reference to `host` would keep it in `_known`
    files = reader.files(lambda number: virtual_path(host.path, number, f"{PurePosixPath(host.path).name}.cu"))
    skipped = [f"line {host.line_number(offset)}: {reason}" for offset, reason in reader.skipped]
    return Contents(
        {each.path: each for each in files}, tuple(dict.fromkeys(skipped)), python=reader.without_programs(files)
    )
