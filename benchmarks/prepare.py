"""Writes each benchmark kernel into a folder as written, as patched with the default settings, and as tuned by hand.

Usage: prepare.py FOLDER. It needs no GPU; run.py then measures the folder.
"""

import json
import re
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from itertools import count, repeat
from pathlib import Path
from tempfile import TemporaryDirectory

from cuda_refactor.engine.analyse import analyse
from cuda_refactor.patch.write import write_changes

HERE = Path(__file__).resolve().parent
BYTES = (8, 32, 128, 512, 1024, 2048, 4096, 16384)
THREADS = 131072
LAUNCHES = [(THREADS, block) for block in (64, 128, 256, 512)]
SMALL_LAUNCH = (2048, 64)
REDUCTION_SIZES = {"unrolled_min": (16,), "counted_argmin": (64, 256), "heap_max": (64, 256)}
LARGE_HEAP = "cudaDeviceSetLimit(cudaLimitMallocHeapSize, 8ull << 30);"
ALLOCATION = re.compile(r"Cell \*(\w+) = new Cell\[(.*?)\];")


def program(code: str, statements: list[str]) -> str:
    body = "".join(f"    {statement}\n" for statement in ["set_up();", *statements])
    return f'#include "timing.cuh"\n{code}\nint main(int argc, char **) {{\n{body}}}\n'


def measurement(variant: str, n: int, launch: tuple[int, int], size: str, kernel: str = "kernel") -> str:
    threads, block = launch
    ending = ", true" * (variant == "original")
    launch_text = f"{kernel}<<<{threads // block}, {block}>>>(in, out, {size});"
    return f'measure("{variant}", {n}, {threads}, {block}, [=] {{\n        {launch_text}\n    }}{ending});'


@dataclass(frozen=True)
class Kernel:
    text: str

    @property
    def spare(self) -> int:
        return int("n + 1" in ALLOCATION.findall(self.text)[0][1])

    @property
    def sizes(self) -> dict[int, int]:
        """The bytes of a thread's buffers for each n."""
        most = int(re.findall(r"Sizes up to (\d+) bytes", self.text)[0])
        row = len(ALLOCATION.findall(self.text)) * (8 if "typedef double" in self.text else 4)
        return {n: (n + self.spare) * row for size in BYTES if size <= most and (n := size // row - self.spare) > 0}

    def original(self) -> str:
        launches = [(THREADS, 256), SMALL_LAUNCH]
        calls = [measurement("original", n, launch, str(n)) for n in self.sizes for launch in launches]
        warm_up = "kernel<<<1, 32>>>(in, out, 2);"
        return program(self.text, [LARGE_HEAP, warm_up, *calls])

    def with_run_time_sizes(self) -> str:
        launches = [*LAUNCHES, SMALL_LAUNCH]
        return program(
            self.text, [measurement("patched", n, each, f"{n} * argc") for each in launches[::-1] for n in self.sizes]
        )

    def with_constant_sizes(self) -> str:
        """Each launch has a copy of the kernel to itself."""
        start = self.text.index("__global__")
        code, calls = self.text[:start], []
        for n in self.sizes:
            for launch in LAUNCHES:
                name = f"kernel_{n}_{launch[1]}"
                code += self.text[start:].replace("kernel", name)
                calls.append(measurement("patched", n, launch, str(n), name))
        return program(code, calls)

    def hand_tuned(self, is_constant: bool) -> str:
        numbers = count()
        code = ALLOCATION.sub(
            lambda found: "Cell {0}_local[Layout::CAPACITY]; auto {0} = layout.buffer({0}_local, {2}, {1});".format(
                *found.groups(), next(numbers)
            ),
            self.text,
        )
        code = re.sub(r" *delete\[\].*\n", "", code).replace("Cell *", "auto ")
        code = code.replace("__global__ void", "template <typename Layout> __global__ void")
        code = code.replace(
            "int n) {\n    const", "int n, Layout layout) {\n    if (Layout::N) n = Layout::N;\n    const"
        )
        header = f'const int BUFFERS = {next(numbers)}, SPARE = {self.spare};\n#include "hand_tuned.cuh"\n'
        code = re.sub(r"typedef \w+ Cell;\n", lambda found: found[0] + header, code)
        launches = LAUNCHES if is_constant else [*LAUNCHES, SMALL_LAUNCH]
        calls = [f"measure_hand_tuned<{n}, {n * is_constant}>{launch};" for n in self.sizes for launch in launches]
        return program(code, calls)


def write(folder: Path, text: str, is_patched: bool = False) -> None:
    folder.mkdir(parents=True)
    for header in (each for each in HERE.glob("*.cuh") if each.name in text):
        shutil.copy(header, folder)
    (folder / "main.cu").write_text(text)
    if is_patched:
        with TemporaryDirectory() as alone:  # in a repository, all its files would count as parts of the program
            shutil.copytree(folder, alone, dirs_exist_ok=True)
            result = analyse(["main.cu"], working_dir=Path(alone))
            if left := [each for each in result.findings if each.status != "safe"]:
                raise SystemExit(f"{folder} is not patched by default: {left[0].reason}")
            write_changes(result.changes)
            for change in result.changes:
                shutil.copy(change.path, folder)


def write_kernel(path: Path, root: Path) -> None:
    kernel, folder = Kernel(path.read_text()), root / "heap" / path.stem
    write(folder / "original", kernel.original())
    write(folder / "run-time", kernel.with_run_time_sizes(), is_patched=True)
    write(folder / "constant", kernel.with_constant_sizes(), is_patched=True)
    write(folder / "run-time-expert", kernel.hand_tuned(is_constant=False))
    write(folder / "constant-expert", kernel.hand_tuned(is_constant=True))
    (folder / "bytes.json").write_text(json.dumps(kernel.sizes))


def main(root: Path) -> None:
    with ProcessPoolExecutor() as pool:
        list(pool.map(write_kernel, sorted(HERE.glob("heap/*.cu")), repeat(root)))
    for name, sizes in REDUCTION_SIZES.items():
        calls = [measurement("as-is", n, (THREADS, 128), str(n)) for n in sizes]
        text = program((HERE / "reductions" / f"{name}.cu").read_text(), calls)
        write(root / "reductions" / name / "original", text.replace("set_up();", f"set_up(); {LARGE_HEAP}"))
        write(root / "reductions" / name / "patched", text, is_patched=True)
    write(root / "local-arrays" / "costs" / "original", (HERE / "local_arrays.cu").read_text())


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) == 2 and not sys.argv[1].startswith("-") else sys.exit(__doc__))
