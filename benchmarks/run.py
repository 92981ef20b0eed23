"""Times each benchmark kernel as written, as patched by cuda-refactor, and as tuned by hand. Needs nvcc and a GPU."""

import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

from cuda_refactor.engine.analyse import analyse
from cuda_refactor.patch.write import write_changes
from cuda_refactor.project.toolkit import find_nvcc
from cuda_refactor.verify.gpu import gpu_name

HERE = Path(__file__).resolve().parent
PROVEN_SIZES = (8, 16, 24)
RUN_TIME_SIZES = (8, 24, 64, 128)
WORKSPACE_SIZES = {"sieve": (1000, 3000)}
REDUCTION_SIZES = {"unrolled_min": (16,), "counted_argmin": (64, 256), "heap_max": (64, 256)}
Times = dict[tuple[str, int], float]


@dataclass(frozen=True)
class Variant:
    kernel: Path
    name: str
    sizes: tuple[int, ...]

    def source(self) -> str:
        head = f'#include "timing.cuh"\n{self.kernel.read_text()}\n'
        if self.name == "hand":
            calls = [f"measure_hand_tuned<{n}>();" for n in self.sizes]
            head += '#include "hand_tuned.cuh"\n'
        else:
            scale = " * argc" if self.name == "fallback" else ""  # hides the size from the tool
            launches = {n: f"kernel<<<BLOCKS, THREADS>>>(in, out, {n}{scale});" for n in self.sizes}
            calls = [f'measure("{self.name}", {n}, [=] {{ {launch} }});' for n, launch in launches.items()]
        return head + "int main(int argc, char **) {\n    set_up();\n    " + "\n    ".join(calls) + "\n}\n"

    def prepare(self, scratch: Path) -> Path:
        folder = scratch / f"{self.kernel.stem}-{self.name}"
        folder.mkdir()
        for header in HERE.glob("*.cuh"):
            shutil.copy(header, folder)
        (folder / "main.cu").write_text(self.source())
        if self.name not in ("original", "hand"):
            write_changes(analyse(["main.cu"], working_dir=folder).changes)
            sign = {"proven": "known_to_fit", "fallback": "slices.fit", "workspace": "workspace.fit"}
            if sign.get(self.name, "value") not in (folder / "main.cu").read_text():
                raise SystemExit(f"{folder.name} was not rewritten to the form that it is meant to measure")
        return folder


def build(folder: Path) -> None:
    subprocess.run([*find_nvcc(), "-w", "-arch=native", "main.cu", "-o", "main"], cwd=folder, check=True)


def measure(variants: list[Variant], scratch: Path) -> dict[str, Times]:
    folders = [variant.prepare(scratch) for variant in variants]
    with ThreadPoolExecutor() as pool:
        list(pool.map(build, folders))
    times: dict[str, Times] = {}
    digests: dict[tuple[str, int], str] = {}
    for variant, folder in zip(variants, folders, strict=True):
        for line in subprocess.check_output([folder / "main"], text=True).splitlines():
            name, size, milliseconds, digest = line.split()
            times.setdefault(variant.kernel.stem, {})[name, int(size)] = float(milliseconds)
            if digests.setdefault((variant.kernel.stem, int(size)), digest) != digest:
                raise SystemExit(f"{variant.kernel.stem} at {size}: {name} gives other results than the original")
    return times


def heap_table(times: dict[str, Times]) -> None:
    forms = ("proven", "fallback", "workspace")
    ratios: dict[str, list[float]] = {form: [] for form in forms}
    print("| kernel | n | original | proven fit | with fallback | workspace | hand-tuned | its layout | local array |")
    print("|---|--:|--:|--:|--:|--:|--:|---|--:|")
    for kernel, own in times.items():
        for size in sorted({size for _, size in own}):
            by_hand = {name: time for (name, n), time in own.items() if n == size and name not in ("original", *forms)}
            layout = min(by_hand, key=by_hand.__getitem__)
            cells = [f"{own[name, size]:.3g}" if (name, size) in own else "" for name in ("original", *forms)]
            cells += [f"{by_hand[layout]:.3g}", layout, f"{by_hand['local']:.3g}"]
            print(f"| {kernel} | {size} | {' | '.join(cells)} |")
            for form in (form for form in forms if (form, size) in own):
                ratios[form].append(own[form, size] / by_hand[layout])
    for form, found in ratios.items():
        gains = [own["original", n] / time for own in times.values() for (name, n), time in own.items() if name == form]
        print(f"{form}: {geometric_mean(found):.2f} times hand-tuned, at worst {max(found):.2f};", end=" ")
        print(f"{min(gains):.1f} to {max(gains):.0f} times faster than the original")


def reduction_table(times: dict[str, Times]) -> None:
    print("| kernel | n | original | patched | speed-up |\n|---|--:|--:|--:|--:|")
    for kernel, own in times.items():
        for size in REDUCTION_SIZES[kernel]:
            before, after = own["original", size], own["patched", size]
            print(f"| {kernel} | {size} | {before:.3g} | {after:.3g} | {before / after:.1f} |")


def main() -> None:
    if not gpu_name():
        raise SystemExit("the benchmark needs a GPU")
    heap, reductions = [], []
    for kernel in sorted(HERE.glob("heap/*.cu")):
        large = WORKSPACE_SIZES.get(kernel.stem, ())
        every = tuple(sorted({*PROVEN_SIZES, *RUN_TIME_SIZES, *large}))
        sizes = {"original": every, "hand": every, "proven": PROVEN_SIZES, "fallback": RUN_TIME_SIZES}
        heap += [Variant(kernel, name, own) for name, own in (sizes | {"workspace": large}).items() if own]
    for kernel in sorted(HERE.glob("reductions/*.cu")):
        reductions += [Variant(kernel, name, REDUCTION_SIZES[kernel.stem]) for name in ("original", "patched")]
    print(f"{gpu_name()}, milliseconds a launch")
    with tempfile.TemporaryDirectory() as scratch:
        heap_table(measure(heap, Path(scratch)))
        reduction_table(measure(reductions, Path(scratch)))
        shutil.copy(HERE / "local_arrays.cu", Path(scratch, "main.cu"))
        build(Path(scratch))
        print(subprocess.check_output([Path(scratch, "main")], text=True))


if __name__ == "__main__":
    main()
