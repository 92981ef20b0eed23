"""Slices as a person writes them: an `extern __shared__` array, a pointer for each buffer, and a launch's bytes."""

from dataclasses import dataclass
from functools import cached_property

from cuda_refactor.analysis.bounds.constant_launches import exact_at_launch
from cuda_refactor.analysis.flow.contexts import under_launches
from cuda_refactor.analysis.flow.thread_local_code import calls_unknown_library
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.shared import shared_memory
from cuda_refactor.analysis.source.render import parenthesised, render
from cuda_refactor.analysis.values.sizes import element_size
from cuda_refactor.analysis.values.symbolic import BLOCK_THREADS, Poly, builtin, operation, total
from cuda_refactor.findings.declarations import declare, pointer_to
from cuda_refactor.findings.requests import Need, Slice
from cuda_refactor.model.code import Function
from cuda_refactor.program.names import TYPE_WORDS, words
from cuda_refactor.program.program import Program

from .launch_editor import LaunchEditor

_THREADS = ("blockDim.x", "blockDim.x * blockDim.y", "blockDim.x * blockDim.y * blockDim.z")
_THREAD = (
    "threadIdx.x",
    "(threadIdx.y * blockDim.x + threadIdx.x)",
    "((threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x)",
)


@dataclass
class PlainSlices:
    """A thread's buffers of one type lie together. The types follow each other, the widest first."""

    program: Program
    kernel: Function
    buffers: list[tuple[Slice, Need]]
    is_interleaved: bool = False

    @cached_property
    def _by_type(self) -> dict[str, list[tuple[Slice, Need]]]:
        found: dict[str, list[tuple[Slice, Need]]] = {}
        for each in sorted(self.buffers, key=lambda each: -(each[1].element.alignment or 0)):
            found.setdefault(each[1].element_text, []).append(each)
        return found

    @property
    def can_be_laid_out(self) -> bool:
        """Several types need an order of alignments that holds in every build."""
        names = self.program.names(self.kernel.unit)
        is_fixed = (need.element.alignment and not names.is_configurable(need.element_text) for _, need in self.buffers)
        return len(self._by_type) == 1 or all(is_fixed)

    def _stride(self, text: str) -> Poly:
        """An odd one puts neighbouring threads in different banks."""
        count = total(need.count for _, need in self._by_type[text])
        return count if self.is_interleaved else operation("|", [count, Poly(1)])

    def fits(self, added_static: int) -> bool:
        """At every launch, on every device and in every build."""
        program, kernel = self.program, self.kernel
        launches, static = under_launches(program, kernel), shared_memory.static_bytes(program, kernel)
        if launches is None or static is None or calls_unknown_library(program, kernel):
            return False
        room = shared_memory.room_without_opt_in(program, kernel) - added_static
        for launch in launches:
            sizes = [(self._stride(text), own[0][1]) for text, own in self._by_type.items()]
            size = total(stride * element_size(launch, need.element_text, need.element) for stride, need in sizes)
            needed = exact_at_launch(launch, size * BLOCK_THREADS)
            counts = [exact_at_launch(launch, need.count) for _, need in self.buffers]
            if needed is None or needed > room or not all(counts):
                return False
        return True

    @cached_property
    def axes(self) -> int:
        """How many of x, y and z a block can have."""
        launches = under_launches(self.program, self.kernel)
        for count, axis in ((3, "z"), (2, "y")):
            if not launches or any(each.builtin(f"blockDim.{axis}").folded().constant != 1 for each in launches):
                return count
        return 1

    def pointers(self) -> tuple[list[str], dict[Slice, str]]:
        """The kernel's first lines, and each buffer's pointer."""
        declaration, area = self._array()
        lines, values = [declaration], {}
        is_in_place = len(self._by_type) == 1 and all(each.variable for each, _ in self.buffers)
        threads, thread = _THREADS[self.axes - 1], _THREAD[self.axes - 1]
        for position, (text, buffers) in enumerate(self._by_type.items()):
            stride = parenthesised(render(self._stride(text), constant=True))
            area = f"({pointer_to(text)}){parenthesised(area)}" if position or "char" in declaration.split() else area
            value = f"{area} + {thread}" + f" * {stride}" * (not self.is_interleaved)
            for each, need in buffers:
                values[each] = value if is_in_place else each.name
                lines += [] if is_in_place else [f"{pointer_to(text, each.name)} = {value};"]
                count = parenthesised(render(need.count, constant=True))
                value = (
                    f"{each.variable if is_in_place else each.name} + {count}" + f" * {threads}" * self.is_interleaved
                )
            area = f"{area} + {threads} * {stride}"
        return lines, values

    def _array(self) -> tuple[str, str]:
        """One file cannot declare a name with two types, so the name says the type, or else the array is of bytes."""
        text = next(iter(self._by_type))
        is_builtin = TYPE_WORDS.issuperset(words(text)) and "char" not in text and text.replace(" ", "").isidentifier()
        name = "_".join(words(text)) + "_slices" if is_builtin else "byte_slices"
        sources = self.kernel.unit.sources.values()
        while any(name in source.text for source in sources) or self.program.names(self.kernel.unit).is_macro(name):
            name += "_"
        return f"extern __shared__ {declare(text if is_builtin else '__align__(16) char', name)}[];", name

    def launch_bytes(self, editor: LaunchEditor) -> str:
        terms = []
        for text, buffers in self._by_type.items():
            element = buffers[0][1].element
            name = editor.names.in_host_terms(text, element)
            is_fixed = element.is_arithmetic and not self.program.names(self.kernel.unit).is_configurable(text)
            if not (is_fixed or editor.names.is_visible(text)):
                raise Obstacle(f"`{text}` cannot be named at the launch", editor.launch.span, "move it to a header")
            stride = editor.text_of(self._stride(text), exact=True, constant=True)
            terms.append(f"{parenthesised(stride)} * sizeof({name})")
        threads = editor.text_of(BLOCK_THREADS if self.axes > 1 else builtin("blockDim.x"), exact=True)
        is_product = all(parenthesised(factor) == factor and "(" not in factor for factor in threads.split(" * "))
        threads = threads if is_product else parenthesised(threads)
        return f"{threads} * {terms[0] if len(terms) == 1 else parenthesised(' + '.join(terms))}"
