"""Builds one version of a program in a copy of its tree."""

import os
import re
import shlex
import shutil
from pathlib import Path
from typing import Dict, List, Optional

from .job import PROGRAM, ROOT, Job, Options, Source
from .machine import Machine
from .process import Outcome

_ARCHITECTURE_FLAG = re.compile(r"--?(arch|gpu-architecture|gencode|generate-code|code|gpu-code)(=|$)")
_RELOCATABLE = ("-rdc=true", "--relocatable-device-code=true", "-rdc", "--relocatable-device-code")
_NEEDS_RELOCATABLE = re.compile("Unresolved extern|separate compilation|__cudaRegisterLinkedBinary")
_LIBRARIES = {
    "cublas": "-lcublas",
    "cublasLt": "-lcublasLt",
    "cufft": "-lcufft",
    "curand": "-lcurand",
    "cusolver": "-lcusolver",
    "cusparse": "-lcusparse",
    "nvrtc": "-lnvrtc",
    "cu[A-Z]": "-lcuda",
    "omp_|GOMP_": "-lgomp",
}
_USAGE = {
    "registers": r"Used (\d+) registers",
    "stack_bytes": r"(\d+) bytes (?:cumulative )?stack",
    "shared_bytes": r"(\d+) bytes smem",
}


class Version:
    """A copy in which builds and programs can write what they like."""

    def __init__(self, name: str, job: Job, options: Options, machine: Machine, scratch: Path) -> None:
        self.job = job
        self.options = options
        self.machine = machine
        self.root = scratch / name / "tree"
        self.start = self.root / job.start
        self.program = scratch / name / "program"
        self.log = ""
        own = machine.bundle / job.folder / name
        self.origins = {path: machine.bundle / "tree" / path for path in job.files}
        self.origins.update({str(path.relative_to(own)): path for path in own.rglob("*") if path.is_file()})

    def create(self) -> None:
        """A file keeps its age, so that generated files stay up to date, unless it is code: that must be rebuilt."""
        self.start.mkdir(parents=True, exist_ok=True)
        for name, origin in self.origins.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(str(origin), str(path))
            if path.suffix in (".cu", ".c", ".cc", ".cpp", ".cxx") or name in self.job.changed:
                path.touch()

    def command(self) -> List[str]:
        if self.job.run is None:
            return [str(self.program)]
        return ["sh", "-c", self.job.run.replace(ROOT, str(self.root)).replace(PROGRAM, shlex.quote(str(self.program)))]

    def anonymous(self, text: bytes) -> bytes:
        """Without the names of the copy, which differ between versions."""
        text = text.replace(bytes(self.root) + b"/", b"").replace(bytes(self.root), b".")
        return text.replace(bytes(self.root.parent), b".")

    def build(self) -> Outcome:
        if self.job.build is not None:
            # nvcc reads these after its command line, so any build reports the resources of its kernels.
            added = {"NVCC_APPEND_FLAGS": os.environ.get("NVCC_APPEND_FLAGS", "") + " -Xptxas=-v"}
            return self._run(["sh", "-c", self.job.build.replace(ROOT, str(self.root))], added)
        return self._build_with_nvcc() if self.job.sources else Outcome(0, b"", b"")

    def _run(self, command: List[str], added: Optional[Dict[str, str]] = None) -> Outcome:
        added = {"TMPDIR": str(self.root.parent), **(added or {})}  # a killed nvcc leaves its files behind
        outcome = self.machine.run(command, self.start, self.options.build_timeout, added)
        self.log += outcome.text
        return outcome._replace(stdout=self.anonymous(outcome.stdout), stderr=self.anonymous(outcome.stderr))

    def _build_with_nvcc(self) -> Outcome:
        """Starts with the fewest files, and adds whatever the errors ask for."""
        is_relocatable = any(flag in _RELOCATABLE for source in self.job.sources for flag in source.flags)
        extra, with_companions = ["-rdc=true"] if is_relocatable else [], False
        libraries: List[str] = []
        objects: Dict[str, Path] = {}
        while True:
            outcome = self._compile_and_link(with_companions, extra, libraries, objects)
            if outcome.status in (0, None):
                return outcome
            missing = re.findall(r"undefined reference to .(\w+)", outcome.text, re.IGNORECASE)
            wanted = [flag for sign, flag in _LIBRARIES.items() if any(re.match(sign, name) for name in missing)]
            if set(wanted) - set(libraries):
                libraries += [flag for flag in wanted if flag not in libraries]
            elif _NEEDS_RELOCATABLE.search(outcome.text) and not extra:
                extra, objects = ["-rdc=true"], {}
            elif missing and self.job.companions and not with_companions:
                with_companions = True
            else:
                return outcome

    def _compile_and_link(
        self, with_companions: bool, extra: List[str], libraries: List[str], objects: Dict[str, Path]
    ) -> Outcome:
        for source in self.job.sources:
            failure = self._compile(source, extra, objects)
            if failure is not None:
                return failure
        if self.job.obstacle:
            return Outcome(0, b"", b"")
        inputs = [str(objects[source.path]) for source in self.job.sources]
        usable = [each for each in self.job.companions if with_companions and not self._compile(each, extra, objects)]
        if usable:  # from an archive the linker takes only what it needs, so alternatives do not clash
            inputs.append(str(self.program.with_name(f"companions{len(extra)}.a")))
            self._run([*self.machine.nvcc, "-lib", *(str(objects[each.path]) for each in usable), "-o", inputs[-1]])
        flags = self._flags([*self.job.link_flags, *extra, *libraries])
        return self._run([*self.machine.nvcc, *inputs, *flags, "-o", str(self.program)])

    def _compile(self, source: Source, extra: List[str], objects: Dict[str, Path]) -> Optional[Outcome]:
        """Gives the outcome if it fails."""
        if source.path not in objects:
            product = self.program.with_name(f"{len(objects)}.o")
            flags = [*self._flags([*source.flags, *extra]), "-Xptxas=-v", "-o", str(product)]
            outcome = self._run([*self.machine.nvcc, "-c", str(self.root / source.path), *flags])
            if outcome.status != 0:
                return outcome
            objects[source.path] = product
        return None

    def _flags(self, flags: List[str]) -> List[str]:
        """Code is built for the GPU at hand, whichever the project names."""
        words = [flag.replace(ROOT, str(self.root)) for flag in flags]
        gpu = self.machine.gpu
        if gpu is None or any(re.search(rf"(sm|compute)_{gpu.architecture}(?!\d)", word) for word in words):
            return words
        dropped = {at for at, word in enumerate(words) if _ARCHITECTURE_FLAG.match(word)}
        dropped |= {at + 1 for at in dropped if "=" not in words[at]}
        return [word for at, word in enumerate(words) if at not in dropped] + [f"-arch=sm_{gpu.architecture}"]

    def resources(self, kernel: str) -> Dict[str, int]:
        """From ptxas: the most that any instance of the kernel uses, on this GPU if the build has code for it."""
        entries = re.findall(r"Compiling entry function '(\w+)' for 'sm_(\d+)\w*'(.*?Used .*?)$", self.log, re.S | re.M)
        entries = [entry for entry in entries if entry[0] == kernel or re.search(f"{len(kernel)}{kernel}", entry[0])]
        native = [entry for entry in entries if self.machine.gpu and int(entry[1]) == self.machine.gpu.architecture]
        text = "\n".join(entry[2] for entry in native or entries)
        return {key: max(map(int, re.findall(sign, text)), default=0) for key, sign in _USAGE.items()} if text else {}
