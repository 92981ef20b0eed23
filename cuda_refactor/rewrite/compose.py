"""Turns a set of fixes into the edits that make all of them."""

from collections.abc import Callable, Iterable

from cuda_refactor.analysis.heap.forwarding import needs_overload
from cuda_refactor.analysis.heap.registers import (
    UNADORNED_BYTES,
    arrays_need_bounds,
    doubt_about_registers,
    gains_from_bounds,
    launch_bound,
    regions_need_bounds,
)
from cuda_refactor.analysis.obstacles import Doubt, Obstacle
from cuda_refactor.analysis.source.render import RUNTIME
from cuda_refactor.analysis.values.sizes import local_array_bytes
from cuda_refactor.findings.declarations import pointer_to, remove_declarators
from cuda_refactor.findings.edit import Edit, surround
from cuda_refactor.findings.finding import Fix
from cuda_refactor.findings.naming import scratch_name
from cuda_refactor.findings.requests import (
    ArrayRequest,
    BytesRequest,
    Option,
    ParameterRequest,
    RegistersRequest,
    RemovalRequest,
    ScratchRequest,
    StaticRequest,
)
from cuda_refactor.model.code import Function, Node
from cuda_refactor.program.launches import Launch
from cuda_refactor.program.program import Program
from cuda_refactor.project.source import Span

from .array_slices import array_edits
from .kernel_memory import KernelMemory
from .launch_editor import edited
from .loose_macros import with_macros_parenthesised
from .phases import phase_starts
from .signatures import Signatures
from .specialization import specialization_edits

_NO_SCRATCH = f"{RUNTIME}Scratch()"


def compose(program: Program, fixes: Iterable[Fix]) -> list[Edit]:
    """Raises `Obstacle` if they cannot all be made."""
    composer = _Composer(program)
    for fix in fixes:
        composer.add(fix)
    return with_macros_parenthesised(program, composer.finish())


class _Composer:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.edits: list[Edit] = []
        self.assumptions: set[str] = set()
        self.signatures = Signatures(program)
        self.kernels: dict[Span, KernelMemory] = {}
        self.scratch_requests: list[ScratchRequest] = []
        self.removed: list[Node] = []
        self.constant_buffers: list[tuple[Function, int]] = []
        self.budgets: dict[Span, list[int | None]] = {}
        self.local_bytes: dict[Span, tuple[Function, int]] = {}

    def memory(self, kernel: Function) -> KernelMemory:
        return self.kernels.setdefault(kernel.name_span, KernelMemory(self.program, kernel))

    def add(self, fix: Fix) -> None:
        self.edits += fix.edits
        self.assumptions |= fix.assumptions
        for request in fix.requests:
            if isinstance(request, ScratchRequest):
                self.scratch_requests.append(request)
                for memory in self._memories(request):
                    memory.requests.append(request)
                    self.constant_buffers.append((memory.kernel, request.constant_bytes))
            elif isinstance(request, BytesRequest):
                if self.memory(request.kernel).own:
                    raise Obstacle(
                        "another fix changes this kernel's byte count", None, "apply that one, then run again"
                    )
                self.memory(request.kernel).own = request
            elif isinstance(request, ParameterRequest):
                self.signatures.add_parameter(request.function, request.declaration, request.is_optional)
                for call, text in request.arguments.items():
                    self.signatures.add_argument(request.function, call, request.declaration, text)
            elif isinstance(request, StaticRequest):
                self.memory(request.kernel).add_static(request.size)
            elif isinstance(request, ArrayRequest):
                for kernel in request.types:
                    self.memory(kernel).arrays.append(request)
            elif isinstance(request, RemovalRequest):
                self.removed += request.declarations
            elif isinstance(request, RegistersRequest):
                _, before = self.local_bytes.get(request.kernel.name_span, (request.kernel, 0))
                self.local_bytes[request.kernel.name_span] = (request.kernel, before + request.size)
                self.constant_buffers.append((request.kernel, request.size))
                self.budgets.setdefault(request.kernel.name_span, []).append(request.budget)

    def _memories(self, request: ScratchRequest) -> list[KernelMemory]:
        return [
            self.memory(kernel) for kernel in {need.kernel.name_span: need.kernel for need in request.needs}.values()
        ]

    def finish(self) -> list[Edit]:
        self._require_room_on_stacks()
        self._place_buffers()
        self.edits += array_edits([each.arrays for each in self.kernels.values()])
        launches: dict[Span, tuple[Launch, list[KernelMemory]]] = {}
        for memory in self.kernels.values():
            self.edits[:0] = memory.kernel_edits(self.signatures)  # before other fixes' first lines, which can use them
            for launch in memory.launches_to_edit():
                launches.setdefault(launch.span, (launch, []))[1].append(memory)
        names: dict[Span, set[str]] = {}
        for _, (launch, memories) in sorted(launches.items(), key=lambda item: item[0]):
            self.edits += edited(self.program, launch, {each.kernel: each.edit_launch for each in memories}, names)
        self._bound_registers()
        return self.edits + remove_declarators(self.removed) + self.signatures.edits()

    def _agreeing(self, allows: Callable[[KernelMemory], object]) -> set[Span]:
        """The kernels that allow a form, as do all others with which they share an allocation."""
        found = {span for span, memory in self.kernels.items() if memory.requests and allows(memory)}
        groups = [{need.kernel.name_span for need in request.needs} for request in self.scratch_requests]
        while divided := next((group for group in groups if group & found and group - found), None):
            found -= divided
        return found

    def _place_buffers(self) -> None:
        strided = self._agreeing(lambda memory: memory.can_stride)
        plain = {span: each.as_plain_slices(False) for span, each in self.kernels.items() if each.requests}
        alternating = strided & self._agreeing(lambda each: (own := plain[each.kernel.name_span]) and own.axes == 1)
        for span in self._agreeing(lambda memory: plain[memory.kernel.name_span]):
            memory = self.kernels[span]
            memory.plain = memory.as_plain_slices(True) if span in alternating else plain[span]
        for memory in self.kernels.values():
            if memory.requests and not memory.plain:
                memory.choose_arena_form()
        guarded: dict[Function, list[ScratchRequest]] = {}
        for request in self.scratch_requests:
            memory = self._memories(request)[0]
            if memory.plain:
                self._use_slices(request, memory)
            else:
                self._use_scratch(request, memory.kernel.name_span in strided)
                guarded.setdefault(request.function, []).append(request)
        for function, requests in guarded.items():
            is_uniform = function.is_kernel and function.name_span not in strided
            is_uniform = is_uniform and all(each.is_uniform for each in self.memory(function).requests)
            pointers = [pointer for request in requests for pointer in request.pointers]
            is_strided = any(self._memories(each)[0].kernel.name_span in strided for each in requests)
            for opening, closing in specialization_edits(self.program, pointers, is_uniform, is_strided):
                self.edits = [closing, *self.edits, opening]  # what other edits declare at its ends stays outside
            for statement in phase_starts(self.program, function, self._memories(requests[0])[0].requests):
                self.edits += surround(statement, before=[f"{scratch_name(self.program, function)}.release();"])

    def _use_slices(self, request: ScratchRequest, memory: KernelMemory) -> None:
        assert memory.plain is not None
        for each in request.slices:
            self.edits += each.edits(memory.pointer_to(each), memory.plain.is_interleaved)
            declaration = pointer_to(each.needs[0].element_text, each.name)
            for function in self._callees_above(request.function):
                self._pass_down(function, declaration, dict.fromkeys(self.program.uses(function).calls, each.name))

    def _use_scratch(self, request: ScratchRequest, is_strided: bool) -> None:
        program, is_per_block = self.program, Option.PerBlock in request.options
        self.edits += request.edits(is_strided)
        for function in self._callees_above(request.function):
            arguments = {
                call: scratch_name(program, call.function, is_per_block) if call.function.on_device else _NO_SCRATCH
                for call in program.uses(function).calls
            }
            if needs_overload(program, function):
                self.signatures.keep_as_overload(function, _NO_SCRATCH)
            self._pass_down(function, f"{RUNTIME}Scratch {scratch_name(program, function, is_per_block)}", arguments)

    def _callees_above(self, function: Function) -> list[Function]:
        return [each for each in self.program.callers(function) if each.on_device and not each.is_kernel]

    def _pass_down(self, function: Function, declaration: str, arguments: dict[Node, str]) -> None:
        self.signatures.add_parameter(function, declaration)
        for call, text in arguments.items():
            self.signatures.add_argument(function, call, declaration, text)

    def _require_room_on_stacks(self) -> None:
        """The driver keeps the largest frame for every thread that the device can hold."""
        for span, (kernel, added) in self.local_bytes.items():
            budget = min(each or self.program.settings.max_local_bytes for each in self.budgets[span])
            if added > UNADORNED_BYTES and (size := added + local_array_bytes(self.program, kernel)) > budget:
                reason = f"the local arrays of `{kernel.name}` would take {size} bytes, and they may have {budget}"
                raise Obstacle(reason, kernel.name_span, "raise --max-local-bytes")

    def _bound_registers(self) -> None:
        program = self.program
        at_risk = [kernel for kernel, size in self.local_bytes.values() if arrays_need_bounds(program, kernel, size)]
        for kernel in (kernel for kernel in at_risk if launch_bound(program, kernel) is None):
            if (doubt := doubt_about_registers(kernel)) not in self.assumptions:
                raise Doubt(doubt, kernel.name_span)
        with_buffers = [each.kernel for each in self.kernels.values() if each.requests or each.arrays]
        at_risk += [kernel for kernel in with_buffers if regions_need_bounds(program, kernel)]
        at_risk += [kernel for kernel, size in self.constant_buffers if gains_from_bounds(program, kernel, size)]
        for kernel in {kernel.name_span: kernel for kernel in at_risk}.values():
            # Without the 1, ptxas spills to make room for a second block.
            if bound := launch_bound(program, kernel, has_slices=bool(self.memory(kernel).requests)):
                self.signatures.add_attribute(kernel, f"__launch_bounds__({bound}, 1)")
