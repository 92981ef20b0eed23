"""What the probe logged in one run."""

import json
from collections import Counter
from pathlib import Path
from typing import Any, Callable, Dict, Iterator, List, NamedTuple, Optional, Tuple


class Buffer(NamedTuple):
    id: int
    kind: str
    name: str
    address: int
    size: int
    offsets: List[int]
    after: List[str]
    """The hash of the chunk at each offset; none if it could not be read."""
    before: List[str] = []  # noqa: RUF012 - never changed
    history: int = 0
    """A checksum of what it held after the launches at which it was not read whole."""
    is_freed: int = 0

    @property
    def is_written(self) -> bool:
        return self.before != self.after

    @property
    def is_sampled(self) -> bool:
        return self.size > len(self.offsets) << 20


class LaunchKey(NamedTuple):
    process: str
    kernel: str
    number: int


class Launch(NamedTuple):
    key: LaunchKey
    signature: str
    status: str
    """The driver's name for its error, if it failed."""
    follows_fault: bool
    shared_bytes: int
    argument_bytes: List[bytes]
    buffers: Optional[List[Buffer]]
    """None unless it was recorded."""
    address_bounds: List[int]
    """Where each range of valid addresses starts and ends."""
    stream: str = ""

    @property
    def arguments(self) -> List[int]:
        """Each that could be a pointer, and 0 for the others."""
        return [int.from_bytes(data, "little") if len(data) == 8 else 0 for data in self.argument_bytes]


class Call(NamedTuple):
    text: str
    stream: str = ""
    """Of work that the host does not wait for."""

    def __str__(self) -> str:
        return f"{self.text} in {self.stream}" if self.stream else self.text


class Time(NamedTuple):
    nanoseconds: int
    grid: List[int]
    block: List[int]


class Watch(NamedTuple):
    """What an instrumented build had noted after a launch, or at the end."""

    allocates: int
    fell_back: int
    """The support header put a buffer on the heap."""
    planned: int
    """The storage that it chose for the launch, counted from 1."""
    live_blocks: int
    overrun_line: int
    blocks: Optional[List[int]]
    """A checksum of each live block of the device heap, if they were listed."""
    misplaced_line: int = 0
    """Of a thread's slice or row that is not where it should be."""


class Trace:
    def __init__(self) -> None:
        self.is_attached = False
        self.refusal = ""
        self.launches: Dict[LaunchKey, Launch] = {}
        self.totals: Dict[Tuple[str, str], int] = {}
        """Launches by process and kernel, recorded or not."""
        self.last: Dict[str, Dict[int, Buffer]] = {}
        """By process, each buffer at the end of its life."""
        self.fault = ""
        self.times: Dict[str, List[Time]] = {}
        self.kernels: Dict[str, List[Dict[str, Any]]] = {}
        """The driver's figures for each instance of a kernel."""
        self.shared_bytes: Dict[str, int] = {}
        self.visits: Counter[int] = Counter()
        self.watches: Dict[LaunchKey, Watch] = {}
        """At the end, the key has no kernel."""
        self.calls: Dict[str, List[Call]] = {}
        """By process, the launches, copies and waits."""
        self.blind_spots: List[str] = []
        self.untracked: List[str] = []
        """Allocations whose contents were not read."""
        self.is_cut_short = False
        """A process ended before the probe could log the checksums of its launches."""

    def total(self, kernel: str) -> int:
        return sum(count for (_, name), count in self.totals.items() if name == kernel)

    def recorded(self, kernel: str) -> int:
        return sum(key.kernel == kernel and launch.buffers is not None for key, launch in self.launches.items())

    def ran(self, kernel: str) -> int:
        """Launches in graphs show only among the times."""
        return max(self.total(kernel), len(self.times.get(kernel, [])))

    def read_process(self, process: str, events: List[Dict[str, Any]]) -> None:
        bounds: List[int] = []
        tables, is_incomplete = {}, False
        times: Dict[str, List[List[int]]] = {}
        for event in events:
            kind, kernel = event["event"], event.get("kernel", "")
            if kind == "launch":
                self._add_launch(LaunchKey(process, kernel, event["number"]), event, bounds)
            if kind in ("launch", "total"):
                count = event["number" if kind == "launch" else "launches"]
                self.totals[process, kernel] = max(count, self.totals.get((process, kernel), 0))
                self.shared_bytes[kernel] = max(event["shared_bytes"], self.shared_bytes.get(kernel, 0))
            elif kind == "addresses":
                bounds = event["bounds"]
            elif kind == "last":
                self.last.setdefault(process, {})[event["buffer"]["id"]] = Buffer(**{"after": [], **event["buffer"]})
            elif kind == "fault":
                self.fault = event["status"]
            elif kind == "times":
                times.setdefault(kernel, []).extend(event["launches"])
            elif kind == "kernel":
                self.kernels.setdefault(kernel, []).append(event)
            elif kind == "visits":
                tables[event["table"]] = event["counts"]
            elif kind == "watch":
                self.watches[LaunchKey(process, kernel, event["number"])] = Watch._make(map(event.get, Watch._fields))
            elif kind == "call":
                self.calls.setdefault(process, []).append(Call(event["text"], event["stream"]))
            elif kind in ("blind", "untracked"):
                (self.blind_spots if kind == "blind" else self.untracked).append(event["text"])
            elif kind in ("incomplete", "complete"):
                is_incomplete = kind == "incomplete"
        self.is_cut_short |= is_incomplete
        for kernel, rows in times.items():
            self.times.setdefault(kernel, []).extend(Time(row[1], row[2:5], row[5:8]) for row in sorted(rows))
        for counts in tables.values():
            for site, count in enumerate(counts):
                self.visits[site] += count

    def _add_launch(self, key: LaunchKey, event: Dict[str, Any], bounds: List[int]) -> None:
        buffers = sorted(Buffer(**buffer) for buffer in event["buffers"]) if "buffers" in event else None
        facts = event["signature"], event["status"], bool(event["follows_fault"]), event["shared_bytes"]
        arguments = [bytes.fromhex(text) for text in event.get("arguments", [])]
        self.launches[key] = Launch(key, *facts, arguments, buffers, bounds, event.get("stream", ""))


def read_trace(folder: Path, anonymous: Callable[[bytes], bytes] = bytes) -> Trace:
    """Processes are named by their command, so that those of two runs pair up whatever order they started in."""
    trace, processes = Trace(), []
    for path in sorted(folder.glob("*.log")):
        events = list(_events(anonymous(path.read_bytes())))
        first = events[0] if events else {"event": ""}
        trace.is_attached |= first["event"] == "process"
        if first["event"] == "refused":
            trace.refusal = first["text"]
        elif any(event["event"] in ("launch", "last", "visits", "blind") for event in events):
            processes.append((first["command"], events))
    seen: Dict[str, int] = Counter()
    for command, events in sorted(processes, key=lambda process: process[0]):
        name = Path(command.split(" ")[0]).name
        seen[name] += 1
        trace.read_process(f"{name} #{seen[name]}", events)
    return trace


def _events(log: bytes) -> Iterator[Dict[str, Any]]:
    for line in log.split(b"\n")[:-1]:  # a process that was killed leaves its last line unfinished
        yield json.loads(line.decode(errors="replace"))
