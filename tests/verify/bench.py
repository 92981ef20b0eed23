"""Runs as the probe would log them, made without a GPU."""

import hashlib

from cuda_refactor.runtime.runner.contents import Store
from cuda_refactor.runtime.runner.equality import Equality
from cuda_refactor.runtime.runner.job import Job, Kernel, Options
from cuda_refactor.runtime.runner.memory import Comparer
from cuda_refactor.runtime.runner.output import Output
from cuda_refactor.runtime.runner.process import Outcome
from cuda_refactor.runtime.runner.runs import Run
from cuda_refactor.runtime.runner.trace import Trace

OPTIONS = Options(60, 60, 0, 0, [], True, 1024, 1 << 30)
HIGH, HEAP = 0x7F1200000000, 0x205DFF970
BOUNDS = [0x200000000, 0x300000000, 0x7F0000000000, 0x7FFF00000000]
PADDED = {"Padded": {"size": 8, "fields": [[0, "b"], [4, "f"]]}, "Holder": {"size": 8, "fields": [[0, "P", "Padded"]]}}


class Bench:
    def __init__(self, folder):
        self.store = Store(folder)
        self.problems = []
        self.job = Job(*[None] * len(Job._fields))

    def _kept(self, data):
        name = hashlib.sha256(data).hexdigest()[:16]
        (self.store.folder / name).write_bytes(data)
        return [name]

    def run(self, *buffers, element="int", base=HIGH, status="", kernel="k", stdout=b"", launches=1, history=0):
        """One launch, whose argument is the last buffer. A buffer is its contents after, or before and after."""
        records = []
        for number, contents in enumerate(buffers, 1):
            before, after = contents if isinstance(contents, tuple) else (bytes(len(contents)), contents)
            place = {"id": number, "kind": "plain", "name": "", "address": base + 4096 * number, "size": len(after)}
            records.append({**place, "offsets": [0], "before": self._kept(before), "after": self._kept(after)})
        launch = {"event": "launch", "kernel": kernel, "number": 1, "signature": f"{kernel}({element}*)"}
        launch |= {"status": status, "follows_fault": 0, "shared_bytes": 0, "buffers": records}
        total = {"event": "total", "kernel": kernel, "launches": launches, "shared_bytes": 0}
        ends = [{"event": "last", "buffer": {**record, "before": [], "history": history}} for record in records]
        trace = Trace()
        if buffers:
            launch["arguments"], trace.is_attached = [records[-1]["address"].to_bytes(8, "little").hex()], True
            trace.read_process("program #1", [{"event": "addresses", "bounds": BOUNDS}, launch, total, *ends])
        return Run(Outcome(0, stdout, b""), {"stdout": stdout, "stderr": b""}, trace)

    def verdict(
        self,
        original,
        patched,
        again=None,
        *,
        repeats=(),
        scrubbed=None,
        atomics=False,
        prints=False,
        host=False,
        more=(),
        by_hand=False,
        **options,
    ):
        job = self.job._replace(
            kernels=[Kernel("k", ["out"], False, prints, atomics)],
            records=PADDED,
            variables={},
            changes_host=host,
            defined_kernels=["k", "other"],
            uses_atomics=atomics,
            is_hand_written=by_hand,
        )
        comparer = Comparer(job, OPTIONS._replace(**options), self.store)
        comparer.plain, comparer.scrubbed = original.trace, [scrubbed.trace] if scrubbed else []
        equality = Equality(job, comparer, Output(OPTIONS._replace(**options)), lambda _: "")
        self.problems = equality.problems([original, again or original, *more], patched, repeats)
        return min((problem.verdict for problem in self.problems), default="same")
